"""Finds the places where the source of a function or a class reads a name from outside itself."""

from __future__ import annotations

import ast
import functools
from typing import Any, NamedTuple


class Use(NamedTuple):
    """Holds a dotted name, such as `utils.math.exp`, and where it stands."""

    parts: tuple[str, ...]
    start: int  # in the bytes of the source
    ends: tuple[int, ...]  # of each part


class Reading(NamedTuple):
    name: str  # of the function or class
    uses: tuple[Use, ...]  # in the order of the text
    own_names: frozenset[str]  # all that it binds, in any scope
    imported: tuple[str, ...]  # the modules that it imports itself


@functools.lru_cache(maxsize=4096)
def read(source: str) -> Reading:
    """Parse one definition. This is the slow part of describing a launch, so it is done once for each text."""
    definition: Any = ast.parse(source).body[0]
    reader = _Reader(source)
    reader.visit(definition)
    uses = tuple(sorted(reader.uses, key=lambda use: use.start))
    return Reading(definition.name, uses, frozenset(reader.own_names), tuple(reader.imported))


class _Reader(ast.NodeVisitor):
    """Visits in the order of evaluation. As in Triton, a name is global until the function has assigned to it."""

    def __init__(self, source: str) -> None:
        self.uses: list[Use] = []
        self.own_names: set[str] = set()
        self.imported: list[str] = []
        self._local: set[str] = set()
        self._around_class: set[str] | None = None  # in a class's body: the names that its methods can see
        self._depth = 0
        self._line_starts = [0, 0]
        for line in source.encode().splitlines(keepends=True):
            self._line_starts.append(self._line_starts[-1] + len(line))

    def _bind(self, name: str | None) -> None:
        if name and self._depth:
            self._local.add(name)
            self.own_names.add(name)

    def _visit_all(self, *nodes: Any) -> None:
        for node in filter(None, nodes):
            self.visit(node)

    def _visit_scope(self, names: list[str], nodes: list[Any], is_class: bool = False) -> None:
        outer = self._local, self._around_class
        visible = self._local if self._around_class is None else self._around_class
        self._local, self._around_class = set(visible), visible if is_class else None
        self._depth += 1
        for name in names:
            self._bind(name)
        self._visit_all(*nodes)
        self._depth -= 1
        self._local, self._around_class = outer

    def visit_Attribute(self, node: Any) -> None:
        chain = [node]
        while isinstance(chain[0], ast.Attribute):
            chain.insert(0, chain[0].value)
        root = chain[0]
        if not isinstance(root, ast.Name):
            self.visit(root)
        elif not isinstance(root.ctx, ast.Load):
            self._bind(root.id)
        elif root.id not in self._local:
            parts = (root.id, *(each.attr for each in chain[1:]))
            ends = tuple(self._line_starts[each.end_lineno] + each.end_col_offset for each in chain)
            self.uses.append(Use(parts, self._line_starts[root.lineno] + root.col_offset, ends))

    visit_Name = visit_Attribute

    def visit_Assign(self, node: ast.Assign) -> None:
        self._visit_all(node.value, *node.targets)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        self._visit_all(node.annotation, node.value, node.target)

    def visit_For(self, node: ast.For) -> None:
        self._visit_all(node.iter, node.target, *node.body, *node.orelse)

    def visit_FunctionDef(self, node: Any) -> None:
        given = node.args
        parameters = [*given.posonlyargs, *given.args, *given.kwonlyargs, *filter(None, (given.vararg, given.kwarg))]
        self._visit_all(*getattr(node, "decorator_list", ()), *given.defaults, *given.kw_defaults)
        self._visit_all(*(each.annotation for each in parameters), getattr(node, "returns", None))
        self._bind(getattr(node, "name", None))
        self._visit_scope([each.arg for each in parameters], node.body if isinstance(node.body, list) else [node.body])

    visit_Lambda = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._visit_all(*node.decorator_list, *node.bases, *node.keywords)
        self._bind(node.name)
        self._visit_scope([], node.body, is_class=True)

    def visit_ListComp(self, node: Any) -> None:
        loops = [part for loop in node.generators for part in (loop.iter, loop.target, *loop.ifs)]
        self.visit(loops[0])
        self._visit_scope([], [*loops[1:], *(getattr(node, part, None) for part in ("elt", "key", "value"))])

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        self._bind(node.name)
        self.generic_visit(node)

    def visit_Import(self, node: Any) -> None:
        for each in node.names:
            self._bind(each.asname or each.name.partition(".")[0])
            is_from = isinstance(node, ast.ImportFrom)
            self.imported.append("." * node.level + (node.module or "") if is_from else each.name)

    visit_ImportFrom = visit_Import

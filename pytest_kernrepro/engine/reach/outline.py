"""Finds the work in a script: its launches, and its calls into packages outside the standard library.

Names are followed by their spelling alone, through the script and the modules beside it.
"""

from __future__ import annotations

import ast
import builtins
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

from pytest_kernrepro.engine.reach import syntax
from pytest_kernrepro.engine.reach.syntax import Function, first_name, last_name
from pytest_kernrepro.files.parsers import parse_python

#: Stands for the package of a launch, of a compile, and of work that is handed to another process.
LAUNCH = "<launch>"

#: Calls that ask about the machine or set it up.
QUESTIONS = re.compile(
    r"_*(is|has|get|set|current|use|enable|disable|default|supports?)(_\w*)?"
    r"|(\w*_)?(version|available|count|capability|properties|devices?|backend|seed|info|name|arch|target|rng)"
    r"|init|synchronize|empty_cache|update|Config|Generator|PRNGKey|key|cdiv|next_power_of_2|constexpr|[fi]info"
    r"|skip|skipif|importorskip|no_grad|inference_mode|split|startswith|parse|Version"
)
#: Calls that make or move an input.
INPUTS = re.compile(
    r"(new_)?(zeros|ones|empty|full|rand|randn|randint)(_like|_strided)?|tensor|as_tensor|(as)?array|from_numpy|arange"
    r"|eye|linspace|(standard_)?normal|uniform|to|cuda|cpu|npu|half|float|bfloat16|astype|contiguous|clone|device_put"
)
_COMPILES = ("compile", "jit", "pallas_call", "warmup")
_ELSEWHERE = ("Process", "Pool", "ProcessPoolExecutor", "spawn", "start_processes", "run_path", "run_module")
#: These run tests, and are not what is tested.
_FRAMEWORKS = ("pytest", "absl", "pytest_kernrepro")
_CONDITIONAL = (ast.IfExp, ast.BoolOp, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_IMPORTS = (ast.Import, ast.ImportFrom)
#: So many assignments in a row are followed, whatever their order in the source.
MOST_ROUNDS = 8


class Site(NamedTuple):
    """Names a span of lines. With a token, it is only the part of them that loads that name or constant."""

    file: str
    first: int
    last: int
    token: str | int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.first}"


@dataclass(frozen=True)
class Work:
    """Holds an expression that gives a package something to do."""

    node: ast.expr
    packages: frozenset[str]
    token: str


class Outline:
    """Holds the syntax trees of a script and of the modules that it imports from beside it."""

    def __init__(self, script: str, files: Mapping[str, str]) -> None:
        """Raise `SyntaxError` if the host's Python cannot read the script."""
        self.script = script
        self.trees: dict[str, ast.Module] = {}
        self.parents: dict[ast.AST, ast.AST] = {}
        self.files: dict[ast.AST, str] = {}  # of every node, in the order of a walk through each tree
        self.imported: set[str] = set()
        self.required: set[str] = set()  # those imported outside a `try`
        #: The packages that each name comes from, by an import or by assignments.
        self._origins: dict[str, set[str]] = {}
        self._tables: set[str] = set()
        self._read(script, files)
        self._follow_assignments()

    def _read(self, name: str, files: Mapping[str, str]) -> None:
        if (tree := parse_python(files[name])) is None:
            raise SyntaxError(name)
        self.trees[name] = tree
        nodes: list[ast.AST] = [tree]
        for node in nodes:  # every case pays for this, so the tree is walked only once
            children = [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr_context)]
            self.parents.update(dict.fromkeys(children, node))
            nodes += children
        self.files.update(dict.fromkeys(nodes, name))
        for node in [each for each in nodes if isinstance(each, _IMPORTS)]:
            for alias in node.names:
                package = (getattr(node, "module", None) or alias.name).partition(".")[0]
                siblings = [each for each in files if re.fullmatch(rf"{re.escape(package)}(/.*)?\.py", each)]
                for sibling in siblings:
                    if sibling not in self.trees:
                        self._read(sibling, files)
                self.imported.add(package)
                if not isinstance(self.parents[node], syntax.Try):
                    self.required.add(package)
                is_relative = isinstance(node, ast.ImportFrom) and node.level > 0
                if not (is_relative or siblings or package in sys.stdlib_module_names or package in _FRAMEWORKS):
                    self._origins.setdefault(alias.asname or alias.name.partition(".")[0], set()).add(package)

    @cached_property
    def functions(self) -> dict[str, Function]:
        return {node.name: node for node in self.files if isinstance(node, Function)}

    @cached_property
    def assignments(self) -> list[tuple[set[str], ast.AST]]:
        """Return each binding, as the names that it sets and the expression that they get their value from."""
        found: list[tuple[set[str], ast.AST]] = []
        for node in self.files:
            if isinstance(node, ast.Assign):
                found.append(({name for each in node.targets for name in bound_by(each)}, node.value))
            elif isinstance(node, ast.AugAssign | ast.AnnAssign | ast.NamedExpr) and node.value:
                found.append((bound_by(node.target), node.value))
            elif isinstance(node, ast.For | ast.comprehension):
                found.append((bound_by(node.target), node.iter))
            elif isinstance(node, ast.withitem) and node.optional_vars:
                found.append((bound_by(node.optional_vars), node.context_expr))
        return found

    def _follow_assignments(self) -> None:
        self._tables = {
            name
            for names, value in self.assignments
            if isinstance(value, ast.Dict | ast.List | ast.Tuple) or last_name(value) == "dict"
            for name in names
        }
        sources = [(names, syntax.names_in(value)) for names, value in self.assignments]
        for node in self.files:
            if isinstance(node, Function | ast.ClassDef):
                makers = [*node.decorator_list, *getattr(node, "bases", ())]
                sources += [({node.name}, syntax.names_in(maker)) for maker in makers]
        for _ in range(MOST_ROUNDS):
            before = sum(map(len, self._origins.values()))
            for names, used in sources:
                if packages := self._packages_of(used):
                    for name in names:
                        self._origins.setdefault(name, set()).update(packages)
            if before == sum(map(len, self._origins.values())):
                return

    def _packages_of(self, names: set[str]) -> set[str]:
        return {package for name in names for package in self._origins.get(name, ())}

    @cached_property
    def packages(self) -> set[str]:
        return self._packages_of(set(self._origins))

    def is_from_package(self, node: ast.expr) -> bool:
        return first_name(node) in self._origins

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(each for each in (node, *self.ancestors(node)) if isinstance(each, ast.stmt))

    def block_of(self, node: ast.AST) -> list[Any]:
        """Return the node and its siblings, or nothing if it is in no list."""
        fields = ast.iter_fields(self.parents[node])
        return next((value for _, value in fields if isinstance(value, list) and node in value), [])

    def is_compiled(self, node: ast.AST) -> bool:
        """Return whether a package's decorator takes over the node's function, so that Python may not run it."""
        return any(each in self._kernels for each in self.ancestors(node))

    @cached_property
    def _kernels(self) -> set[ast.AST]:
        functions = (node for node in self.files if isinstance(node, Function))
        return {node for node in functions if any(first_name(each) in self._origins for each in node.decorator_list)}

    @cached_property
    def work(self) -> list[Work]:
        candidates = (node for node in self.files if isinstance(node, ast.Call | ast.BinOp))
        found = (self._as_work(node) for node in candidates)
        return [work for work in found if work and not self.is_compiled(work.node)]

    def _as_work(self, node: ast.Call | ast.BinOp) -> Work | None:
        if isinstance(node, ast.BinOp):
            packages = self._packages_of({first_name(node.left), first_name(node.right)})
            is_product = packages and isinstance(node.op, ast.MatMult)
            return Work(node, frozenset(packages), first_name(node.left)) if is_product else None
        name, function = last_name(node), node.func
        if self._is_launch(function) or self._hands_over(node):
            return Work(node, frozenset({LAUNCH}), name)
        if QUESTIONS.fullmatch(name) or INPUTS.fullmatch(name) or self._is_decorator(node):
            return None
        callee = function.args[0] if last_name(function) == "getattr" and isinstance(function, ast.Call) else function
        packages = self._packages_of({first_name(callee)})
        if not packages and first_name(callee) not in self.functions and name not in ("print", "hasattr", "getattr"):
            packages = self._functions_passed(node)  # as to a thread, an executor or `atexit.register`
        if not packages and "*" in self._origins and self._is_undefined(first_name(callee)):
            packages = self._origins["*"]
        if packages and (name in _COMPILES or self.functions.get(name) in self._kernels):
            packages = packages | {LAUNCH}
        return Work(node, frozenset(packages), name) if packages else None

    def _is_launch(self, function: ast.expr) -> bool:
        if not isinstance(function, ast.Subscript) or isinstance(function.value, ast.Dict | ast.List | ast.Tuple):
            return False
        return getattr(function.value, "id", "") not in self._tables and last_name(function) not in ("globals", "vars")

    def _hands_over(self, call: ast.Call) -> bool:
        """Return whether the call starts another Python, in which nothing is traced."""
        if last_name(call) in _ELSEWHERE or (isinstance(call.func, ast.Name) and call.func.id == "exec"):
            return True
        is_start = first_name(call) == "subprocess" or last_name(call) in ("system", "Popen", "execv", "execve", "run")
        return is_start and any(last_name(node) == "executable" or last_name(node) == "__file__" for node in self.files)

    def _functions_passed(self, call: ast.Call) -> set[str]:
        if last_name(call) not in ("Thread", "Timer", "submit", "map", "register", "to_thread", "run_in_executor"):
            return set()
        return self._packages_of({first_name(each) for each in (*call.args, *(word.value for word in call.keywords))})

    def _is_decorator(self, call: ast.Call) -> bool:
        return any(
            each in getattr(self.parents.get(each), "decorator_list", ()) for each in (call, *self.ancestors(call))
        )

    def _is_undefined(self, name: str) -> bool:
        return bool(name) and not hasattr(builtins, name) and name not in sys.stdlib_module_names

    def work_in(self, *nodes: ast.AST) -> list[Work]:
        inside = {part for node in nodes for part in ast.walk(node)}
        return [work for work in self.work if work.node in inside]

    def site_of(self, node: ast.expr | ast.stmt, token: str | int | None = None) -> Site:
        """Return where the node lies. The token is kept only if the node's lines can run without the node."""
        statement = self.statement_of(node)
        outer = self.parents[statement]
        before = takewhile(lambda child: child is not statement, ast.iter_child_nodes(outer))
        shares_line = any(getattr(each, "end_lineno", 0) == statement.lineno for each in before)
        shares_line = shares_line or getattr(outer, "lineno", 0) == statement.lineno
        within = (each for each in self.ancestors(node) if isinstance(each, ast.expr))
        is_needed = shares_line or any(isinstance(each, _CONDITIONAL) for each in within)
        is_needed = is_needed or isinstance(node, ast.Constant)
        span = statement if isinstance(node, ast.Constant) else node
        return Site(
            self.files[node], span.lineno, span.end_lineno or span.lineno, token if is_needed and token else None
        )

    @cached_property
    def only_defines(self) -> bool:
        """Return whether the script is empty, or does nothing with the functions and classes that it defines."""
        body = [node for node in self.trees[self.script].body if not _is_docstring(node)]
        if not any(isinstance(node, Function | ast.ClassDef) for node in syntax.run_at_once(body)):
            return not body
        for node in syntax.run_at_once(body):
            if isinstance(node, ast.Assert | ast.Raise | ast.While | ast.BinOp) and not self._kernels:
                return False
            if isinstance(node, ast.Assert) or (isinstance(node, ast.Call) and self._does_something(node)):
                return False
        return not self.work_in(*(node for node in body if not isinstance(node, Function | ast.ClassDef)))

    def _does_something(self, call: ast.Call) -> bool:
        name = last_name(call)
        is_known = first_name(call) in self._origins or first_name(call) == "os"
        return not (name == "print" or (is_known and (QUESTIONS.fullmatch(name) or INPUTS.fullmatch(name))))


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str)


def bound_by(target: ast.AST) -> set[str]:
    if isinstance(target, ast.Tuple | ast.List):
        return {name for each in target.elts for name in bound_by(each)}
    name = first_name(target.value if isinstance(target, ast.Starred) else target)
    is_part = isinstance(target, ast.Attribute | ast.Subscript)
    return set() if not name or (is_part and name in sys.stdlib_module_names) else {name}

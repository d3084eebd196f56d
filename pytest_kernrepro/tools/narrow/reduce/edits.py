"""Lists the ways to make a script smaller, the boldest first. Each may lose the bug, so each is only a guess."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from pytest_kernrepro.files.parsers import parse_quietly
from pytest_kernrepro.tools.narrow.reduce import functions, syntax
from pytest_kernrepro.tools.narrow.reduce.syntax import DEFINITIONS, IMPORTS, blocks, reads, writes

#: Without these a script may still fail here, but would be wrong on a device, or fail there for another reason.
_KEPT_KEYWORDS = re.compile(r"device|[ar]?tol|equal_nan|flush")
_KEPT_METHODS = ("to", "cuda", "npu", "xpu", "cpu")
#: A simpler expression could aim one of these at another path.
_DESTRUCTIVE = re.compile(r"\b(rmtree|remove|removedirs|rmdir|unlink|rename|system|subprocess|popen)\b")


@dataclass(frozen=True)
class Edit:
    key: tuple[object, ...]  # stays the same while other parts of the script change
    source: str
    change: Callable[..., object]  # takes a tree of its own, and its nodes at `places`
    places: tuple[int, ...]

    def apply(self) -> str:
        tree = parse_quietly(self.source)
        nodes = list(ast.walk(tree))
        self.change(tree, *(nodes[place] for place in self.places))
        return syntax.render(tree)


#: What tells an edit from others, the change, and the nodes that it is made to.
_Candidate = tuple[str, Callable[..., object], tuple[ast.AST, ...]]


def edits(source: str, unbound: Collection[str]) -> Iterator[Edit]:
    """Yield the edits of a script. `unbound` are names that the original script reads without binding them."""
    tree = parse_quietly(source)
    places = {node: place for place, node in enumerate(ast.walk(tree))}
    counts: Counter[str] = Counter()
    for words, change, nodes in _candidates(tree, source, partial(_delete, unbound)):
        counts[words] += 1
        yield Edit((words, counts[words]), source, change, tuple(places[node] for node in nodes))


def _candidates(tree: ast.Module, source: str, delete: Callable[..., object]) -> Iterator[_Candidate]:
    yield source, _drop_unused, ()
    for function in functions.with_unused_parameters(tree):
        yield f"parameters {ast.unparse(function)}", functions.drop_parameters, (function,)
    expressions = [] if _DESTRUCTIVE.search(source) else list(_expressions(tree))
    own = {node.name for node in tree.body if isinstance(node, DEFINITIONS)}
    yield from _deletions(tree, delete, keep_seeds="rand" in source)
    yield from _simplifications(tree, [each for each in expressions if functions.callee(each) in own])
    yield from _unwrappings(tree)
    for function, statement in functions.called_once(tree):
        yield f"inline {function.name}", functions.inline, (function, statement)
    yield from _simplifications(tree, [each for each in expressions if functions.callee(each) not in own])
    for alias in _aliases(tree):
        yield f"substitute {ast.unparse(alias)}", _substitute, (alias,)
    # Last, because a script with other imports needs another warm parent.
    imports = [each for _, block in blocks(tree) for each in block if isinstance(each, IMPORTS)]
    unused = [each for each in imports if not _imported(each) & set(reads(tree))]
    for group in [unused, *([each] for each in unused)] if unused else []:
        yield f"delete {_first_lines(group)}", delete, tuple(group)


def _first_lines(nodes: Collection[ast.AST]) -> str:
    return "; ".join(ast.unparse(node).strip().partition("\n")[0] for node in nodes)


def _imported(node: ast.Import | ast.ImportFrom) -> set[str]:
    return {alias.asname or alias.name.partition(".")[0] for alias in node.names}


def _remove(tree: ast.AST, statements: Collection[ast.AST]) -> None:
    for _, block in list(blocks(tree)):
        block[:] = [each for each in block if each not in statements]


def _drop_unused(tree: ast.Module) -> None:
    """Remove docstrings, and whatever is defined or assigned and never read."""
    while True:
        read = {*reads(tree), *(node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute))}
        dead = {each for _, block in blocks(tree) for each in block if _is_unused(each, read)}
        if not dead:
            return
        _remove(tree, dead)


def _is_unused(statement: ast.stmt, read: set[str]) -> bool:
    if isinstance(statement, DEFINITIONS):
        return statement.name not in read and not re.fullmatch(r"__\w+__|forward|backward", statement.name)
    if isinstance(statement, ast.Assign):
        return not any(reads(target) or read & set(writes(target)) for target in statement.targets)
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant | ast.Name)


def _deletions(tree: ast.Module, delete: Callable[..., object], keep_seeds: bool) -> Iterator[_Candidate]:
    """Yield halves of a block, then quarters, down to statements. Start at the end, where a crash leaves dead code."""
    for _, block in blocks(tree):
        free = [each for each in block if not isinstance(each, (*IMPORTS, ast.Pass))]
        free = [each for each in free if not (keep_seeds and re.match(r"[\w.]*seed\w*\(", _first_lines([each])))]
        size = max(len(free) // 2, 1)
        while size:
            for end in range(len(free), size - 1, -size):
                yield f"delete {_first_lines(free[end - size : end])}", delete, tuple(free[end - size : end])
            size //= 2


def _delete(unbound: Collection[str], tree: ast.Module, *statements: ast.AST) -> None:
    """Remove the statements, and those that then read a name which is gone."""
    dead = set(statements)
    while dead:
        _remove(tree, dead)
        gone = syntax.undefined(syntax.render(tree)) - set(unbound)
        dead = {each for _, block in blocks(tree) for each in block if _reads_any(tree, each, gone)}


def _reads_any(tree: ast.Module, statement: ast.stmt, gone: set[str]) -> bool:
    """Return whether the statement reads a name that is gone, and that is no variable of its own function."""
    parts = (part for part in ast.iter_child_nodes(statement) if not isinstance(part, ast.stmt | ast.excepthandler))
    missing = gone & {name for part in parts for name in reads(part)}
    if missing and isinstance(scope := syntax.scope_of(tree, statement), ast.FunctionDef):
        missing -= {*writes(scope), *(each.arg for each in ast.walk(scope) if isinstance(each, ast.arg))}
    return bool(missing)


def _unwrappings(tree: ast.Module) -> Iterator[_Candidate]:
    for node in ast.walk(tree):
        if isinstance(node, ast.If | ast.For | ast.While | ast.With | ast.Try):
            for field in ("body", "orelse"):
                if getattr(node, field, None):
                    yield f"{field} of {_first_lines([node])}", partial(_unwrap, field), (node,)
        if isinstance(node, DEFINITIONS):
            for decorator in node.decorator_list:
                if not ast.unparse(decorator).endswith("jit"):
                    yield f"undecorate {node.name} {_first_lines([decorator])}", _drop, (node, decorator)


def _unwrap(field: str, tree: ast.Module, statement: Any) -> None:
    for _, block in list(blocks(tree)):
        if statement in block:
            place = block.index(statement)
            block[place : place + 1] = getattr(statement, field)


def _drop(tree: ast.Module, owner: ast.AST, part: ast.AST) -> None:
    for _, value in ast.iter_fields(owner):
        if isinstance(value, list) and part in value:
            value.remove(part)


def _expressions(node: ast.AST) -> Iterator[ast.expr]:
    """Yield the expressions that may be simplified, the outer before the inner."""
    for field, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if not isinstance(child, ast.AST) or field in ("annotation", "returns", "decorator_list", "slice"):
                continue
            if isinstance(child, ast.keyword) and _KEPT_KEYWORDS.fullmatch(child.arg or ""):
                continue
            if isinstance(child, ast.expr) and field not in ("func", "targets", "target"):
                yield child
            yield from _expressions(child)


def _simplifications(tree: ast.Module, expressions: list[ast.expr]) -> Iterator[_Candidate]:
    modules = {name for node in ast.walk(tree) if isinstance(node, IMPORTS) for name in _imported(node)}
    statements = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in expressions:
        text = ast.unparse(node)
        for part in _parts(node, modules):
            if node not in statements or isinstance(part, ast.Call):
                yield f"{text} -> {ast.unparse(part)}", _replace, (node, part)
        optional = [each for each in getattr(node, "keywords", ()) if not _KEPT_KEYWORDS.fullmatch(each.arg or "")]
        # A list of plain numbers is often a shape, and a compiler would not notice a tensor that became too small.
        items = node.elts if isinstance(node, ast.List) and any(isinstance(e, ast.Call) for e in node.elts) else []
        for item in [*optional, *(items if items[1:] else ())]:
            yield f"{text} without {ast.unparse(item)}", _drop, (node, item)


def _parts(node: ast.expr, modules: set[str]) -> list[ast.expr]:
    """Return the parts that may stand for the whole expression."""
    if isinstance(node, ast.BinOp | ast.UnaryOp | ast.BoolOp):
        return [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if not isinstance(node, ast.Call) or re.match(r"os\.(environ|getenv)", ast.unparse(node.func)):
        return []
    parts = [each for each in node.args if not isinstance(each, ast.Starred | ast.Constant | ast.Tuple | ast.List)]
    if not isinstance(node.func, ast.Attribute):
        return parts
    owner = ast.unparse(node.func.value)
    if re.fullmatch(r"[\w.]+", owner) and owner.partition(".")[0] in modules:
        return parts
    return [] if node.func.attr in _KEPT_METHODS else [node.func.value]


def _replace(tree: ast.AST, old: ast.AST, new: ast.AST) -> None:
    for node in list(ast.walk(tree)):
        for field, value in ast.iter_fields(node):
            if value is old:
                setattr(node, field, new)
            elif isinstance(value, list):
                value[:] = [new if each is old else each for each in value]


def _aliases(tree: ast.Module) -> Iterator[ast.Assign]:
    """Yield assignments such as `a = b` and `a = 4`."""
    for node in (each for each in ast.walk(tree) if isinstance(each, ast.Assign) and len(each.targets) == 1):
        if isinstance(node.targets[0], ast.Name) and isinstance(node.value, ast.Name | ast.Constant):
            yield node


def _substitute(tree: ast.Module, alias: ast.Assign) -> None:
    scope = syntax.scope_of(tree, alias)
    _remove(tree, [alias])
    for node in list(ast.walk(scope)):
        is_read = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.lineno > alias.lineno
        if is_read and reads(node) == writes(alias):
            _replace(scope, node, alias.value)

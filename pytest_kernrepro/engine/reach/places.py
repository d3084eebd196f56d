"""Finds the statements that a cured build must still reach, given those at which the failure shows.

A call that crashed must be made again. A `raise` in `if wrong:` must not, so there it is the `if` that counts.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_kernrepro.engine.reach import syntax
from pytest_kernrepro.engine.reach.influence import depends_on_results
from pytest_kernrepro.engine.reach.outline import Outline, Site
from pytest_kernrepro.engine.reach.syntax import Function
from pytest_kernrepro.guest.case.check_syntax import called
from pytest_kernrepro.model import Signature
from pytest_kernrepro.rules import signature

_REPORTS = re.compile(r"print|write|warn|warning|error|critical|exception|info|debug|log|exit|fail")
_COMPARES = ("allclose", "isclose", "equal", "array_equal")


@dataclass(frozen=True)
class Place:
    """Says where a case failed."""

    calls: tuple[tuple[str, int], ...] = ()  # the file and line of each of the script's own frames, outermost first
    callee: str | None = None  # the function outside the script in which it went on to fail, if there was one
    kernel: str = ""  # the kernel that was being compiled or interpreted


def sites_to_pass(outline: Outline, place: Place) -> list[list[Site]]:
    """Return one list for each of the place's calls that must be reached. Any site in a list will do."""
    statements = _statements_of(outline, place)
    if statements and not is_in_a_package(outline, place):
        last = statements[-1]
        is_check = any(syntax.is_check(node) for node in (last, *_own_nodes(last)))
        statements = _up_to_decision(outline, statements, is_conditional=is_check and not syntax.fails([last]))
    return [_sites_of(outline, statement, place.callee) for statement in statements]


def is_in_a_package(outline: Outline, place: Place) -> bool:
    """Return whether the case failed in a call into a package, and not in the script's own check or report."""
    statements = _statements_of(outline, place)
    if not statements or syntax.fails(statements[-1:]):
        return False
    if any(not syntax.is_check(work.node) for work in outline.work_in(*_own_parts(statements[-1]))):
        return True
    nodes = [statements[-1], *_own_nodes(statements[-1])]
    calls_package = any(isinstance(node, ast.Call) and outline.is_from_package(node) for node in nodes)
    return (calls_package or place.callee is not None) and not any(map(syntax.is_check, nodes))


def _statements_of(outline: Outline, place: Place) -> list[ast.stmt]:
    found = (_statement_at(outline, file, line) for file, line in place.calls)
    return [statement for statement in found if statement and not outline.is_compiled(statement)]


def _own_nodes(statement: ast.stmt) -> list[ast.AST]:
    return [node for part in _own_parts(statement) for node in ast.walk(part)]


def _statement_at(outline: Outline, file: str, line: int) -> ast.stmt | None:
    """Return the innermost statement that has this line. Of several, that is the last one that does any work."""
    nodes = ast.walk(outline.trees[file]) if file in outline.trees else ()
    around = [node for node in nodes if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)]
    working = [node for node in around if node.lineno == line and outline.work_in(*_own_parts(node))]
    return (working or around)[-1] if around else None


def _own_parts(statement: ast.stmt) -> list[ast.AST]:
    """Return the expressions that the statement evaluates itself, without those of the blocks in it."""
    if isinstance(statement, ast.Assert):
        return [statement.test]
    return [node for node in ast.iter_child_nodes(statement) if isinstance(node, ast.expr | ast.withitem)]


def _sites_of(outline: Outline, statement: ast.stmt, callee: str | None = None) -> list[Site]:
    if isinstance(statement, syntax.Try):
        return _sites_of(outline, statement.body[0])
    parts = _own_parts(statement)
    work = outline.work_in(*parts)
    if work := [each for each in work if each.token == callee] or work:
        return [outline.site_of(each.node, each.token) for each in work]
    calls = [node for node in _own_nodes(statement) if isinstance(node, ast.Call)]
    if own := [call for call in calls if syntax.last_name(call) in outline.functions]:
        return [outline.site_of(call, syntax.last_name(call)) for call in own]
    site = outline.site_of(statement, syntax.last_name(calls[0]) if calls else None)
    ends = [getattr(node, "end_lineno", 0) for node in _own_nodes(statement)]
    starts = [node.lineno for node in getattr(statement, "decorator_list", ())]
    return [site._replace(first=min([site.first, *starts]), last=max([site.first, *ends]))]


def _up_to_decision(outline: Outline, statements: list[ast.stmt], *, is_conditional: bool) -> list[ast.stmt]:
    """Replace the calls that only report a failure by the statement which decides whether there is one.

    A failure that is not conditional, such as `raise`, is decided by the nearest branch. Any branch further out counts
    as a part of the report if its test depends on results, and does no work before the failure.
    """
    decided = statements if is_conditional else []
    for depth in reversed(range(len(statements))):
        for guard, before in _guards(outline, statements[depth]):
            if decided and any(not syntax.is_check(work.node) for work in outline.work_in(*before)):
                return decided
            test = getattr(guard, "test", None) or getattr(guard, "iter", None) or getattr(guard, "subject", None)
            is_loop = isinstance(guard, ast.For | ast.While)
            if test is None or depends_on_results(outline, test) or not (decided or is_loop):
                decided = [*statements[:depth], guard]
            elif decided and not is_loop:
                return decided
        if decided and outline.work_in(*_function_before(outline, statements[depth])):
            return decided
    return decided


def _guards(outline: Outline, statement: ast.stmt) -> Iterator[tuple[ast.stmt, list[ast.stmt]]]:
    """Yield each statement of the function that can keep this one from running, with those that lie between them."""
    node: ast.AST = statement
    between: list[ast.stmt] = []
    for outer in outline.ancestors(statement):
        block = outline.block_of(node)
        for earlier in reversed(block[: block.index(node)] if isinstance(node, ast.stmt) else []):
            if syntax.leaves(earlier) and not isinstance(earlier, Function):
                yield earlier, between
            between = [*between, earlier]
        if isinstance(outer, Function):
            return
        is_handled = isinstance(outer, syntax.Try) and (node not in outer.body or syntax.expects_failure(outer))
        if is_handled or isinstance(outer, ast.If | ast.For | ast.While | ast.Match):
            assert isinstance(outer, ast.stmt)
            yield outer, [] if is_handled else between
            between = []
        node = outer


def _function_before(outline: Outline, statement: ast.stmt) -> list[ast.stmt]:
    """Return the statements of the function that come before this one and are no checks."""
    function = next((each for each in outline.ancestors(statement) if isinstance(each, Function)), None)
    earlier = (node for node in (function.body if function else ()) if node.lineno <= statement.lineno)
    return [node for node in earlier if not syntax.is_check(getattr(node, "value", node))]


def messages(outline: Outline, signatures: Sequence[Signature]) -> list[ast.Constant]:
    """Return the script's own texts that a signature matches, where the script raises or prints them."""
    patterns = [pattern for each in signatures for pattern in each.match]
    texts = (node for node in outline.files if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return [
        node
        for node in (texts if patterns else ())
        if any(signature.found(pattern, str(node.value)) for pattern in patterns) and _is_reported(outline, node)
    ]


def _is_reported(outline: Outline, text: ast.Constant) -> bool:
    """Return whether the text is a message which the script gives only when it has seen a failure."""
    statement = outline.statement_of(text)
    outer = [node for node in outline.ancestors(text) if isinstance(node, ast.expr)]
    if outline.is_compiled(text) or any(isinstance(node, ast.Compare) for node in outer):
        return False
    if isinstance(statement, ast.Assert):
        return statement.msg in (text, *outer)
    if syntax.fails([statement]):
        return True
    if not isinstance(statement, ast.Expr) or not _REPORTS.fullmatch(syntax.last_name(statement.value)):
        return False
    tests = [node.test for node in outer if isinstance(node, ast.IfExp)]
    branch = outline.parents[statement]
    tests += [branch.test] if isinstance(branch, ast.If) and not outline.work_in(*branch.body, *branch.orelse) else []
    return any(depends_on_results(outline, test) for test in tests)


def place_of(outline: Outline, message: ast.Constant) -> list[Site]:
    """Return the sites, of which one must be reached for the script to have had the chance to give this message."""
    statement = outline.statement_of(message)
    if any(isinstance(node, ast.IfExp) for node in outline.ancestors(message)):
        return _sites_of(outline, statement)
    passed = sites_to_pass(outline, Place(((outline.files[message], statement.lineno),)))
    return passed[-1] if passed else []


def idle_check(outline: Outline, signatures: Sequence[Signature]) -> str:
    """Return a sentence if the signatures are those of the script's own check, and that check cannot fail; or "".

    A library's `assert` has such a signature too, so a script that compares nothing is not doubted.
    """
    if any(
        each.signal or each.hang or not f".{each.raises}".endswith((".None", ".AssertionError")) for each in signatures
    ):
        return ""
    patterns = [pattern for each in signatures for pattern in each.match]
    nodes: list[Any] = [node for node in outline.files if not outline.is_compiled(node)]
    for node in nodes:
        is_tuple = isinstance(node, ast.Assert) and isinstance(node.test, ast.Tuple)
        if is_tuple and (not patterns or any(signature.found(each, ast.unparse(node)) for each in patterns)):
            return f"the `assert` at {outline.site_of(node)} tests a tuple, which is always true: remove the brackets"
    can_fail = any(syntax.is_check(node) or syntax.fails([node, ast.Expr(node)]) for node in nodes)
    if patterns or can_fail or dropped_statuses(outline):
        return ""
    inputs = {part for work in outline.work if called(work.node) not in _COMPARES for part in ast.walk(work.node)}
    given = {part.id for part in inputs if isinstance(part, ast.Name)}
    inputs |= {part for names, value in outline.assignments if names & given for part in ast.walk(value)}
    for node in nodes:
        compares = isinstance(node, ast.Compare) or called(node) in _COMPARES
        if compares and node not in inputs and depends_on_results(outline, node):
            return f"the script compares a result at {outline.site_of(node)}, but cannot fail if it is wrong: assert it"
    return ""


def dropped_statuses(outline: Outline) -> list[ast.Constant]:
    """Return the `1` of each `if wrong: return 1` in a function whose callers all ignore what it returns."""
    calls = [node for node in outline.files if isinstance(node, ast.Call)]
    used = {syntax.last_name(call) for call in calls if not isinstance(outline.parents[call], ast.Expr)}
    ignored = {syntax.last_name(call) for call in calls} - used
    found = []
    for name in sorted(ignored & outline.functions.keys()):
        for node in syntax.run_at_once(outline.functions[name].body):
            for value in ast.walk(node) if isinstance(node, ast.Return) else ():
                if isinstance(value, ast.Constant) and type(value.value) is int and value.value == 1:
                    outer = outline.parents[value]
                    branch = outline.parents[outer] if isinstance(outer, ast.Return) else outer
                    if isinstance(branch, ast.If | ast.IfExp) and depends_on_results(outline, branch.test):
                        found.append(value)
    return found

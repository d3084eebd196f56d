"""Decides what the guest watches in a run, so that a clean exit can be believed."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from pytest_kernrepro.engine.jobs import Hooks
from pytest_kernrepro.engine.reach import handlers, places, syntax
from pytest_kernrepro.engine.reach.influence import branches_on_card, depends_on_results
from pytest_kernrepro.engine.reach.outline import LAUNCH, Outline, Site, Work
from pytest_kernrepro.engine.reach.places import Place
from pytest_kernrepro.guest.case.check_syntax import EXITS, called, exit_arguments
from pytest_kernrepro.guest.wire import canonical
from pytest_kernrepro.model import CORE_PACKAGES, Case, Repro, Signature

#: After so many traced lines the guest gives up. A run that may become `fixed` is worth some seconds of tracing.
_EVENTS, _EVENTS_WHEN_THOROUGH = 20_000, 5_000_000
_REMEDY = "call it on every stack that runs the script, or say with `requires` or exit 77 where it cannot run"
_IMPORT_ERRORS = {"ImportError", "ModuleNotFoundError"}
NOTHING_RUNS = "the script runs nothing, and at most defines things: call the function that holds its work"


@dataclass(frozen=True)
class Goal:
    """Lists sites of which the run must reach one, or else none if they are those of a `skip` or a `failure`."""

    kind: Literal["work", "trigger", "place", "skip", "failure"]
    sites: tuple[Site, ...]
    doubt: str  # the sentence for a run that does otherwise


@dataclass(frozen=True)
class Plan:
    """Says what one run is watched for."""

    goals: tuple[Goal, ...] = ()
    handled: tuple[Site, ...] = ()  # where the script may catch a failure
    #: The work among those at which any exception is a failure, and not only one that has a known signature.
    must_not_raise: tuple[Site, ...] = ()
    place: Place | None = None  # where the case failed before
    only_defines: bool = False
    only_asks_about_card: bool = False  # it branches on what the card is, and has no work
    has_asserts: bool = False
    idle_check: str = ""  # why the script could not have failed as its entry says
    runs_aside: bool = False  # some of its code runs where an exception does not end the script
    is_thorough: bool = False

    @property
    def kernel(self) -> str:
        """Return the kernel that must be launched, or ""."""
        return self.place.kernel if self.place else ""

    def hooks(self) -> Hooks:
        hooks: Hooks = {"lost_failures": {}} if self.is_thorough or self.runs_aside else {}
        if self.goals or self.handled or self.kernel:
            events = _EVENTS_WHEN_THOROUGH if self.is_thorough else _EVENTS
            goals = [goal.sites for goal in self.goals]
            hooks["tracing"] = {"goals": goals, "handled": self.handled, "kernel": self.kernel, "events": events}
        return hooks


@functools.lru_cache(maxsize=4)
def _outline(script: str, files: tuple[tuple[str, str], ...]) -> Outline | None:
    try:
        return Outline(script, dict(files))
    except (SyntaxError, RecursionError):
        return None  # the stack's Python may be newer than ours


def plan(
    repro: Repro,
    case: Case,
    files: Mapping[str, str],
    *,
    signatures: Sequence[Signature] = (),
    may_be_fixed: bool = False,
    place: Place | None = None,
    card_is_made_up: bool = False,
    is_test: bool = False,
) -> Plan:
    """Return the plan for one run. With `signatures` it is thorough, and looks for a failure that gets lost."""
    if is_test and not signatures:  # pytest says that the test ran
        return Plan()
    # A test imports its helpers from its own project, where they count as one more package.
    modules = [repro.path.name] if is_test else [name for name in files if name.endswith(".py")]
    outline = _outline(repro.path.name, tuple((name, files[name]) for name in {repro.path.name, *modules}))
    if outline is None:
        return Plan(place=place, is_thorough=bool(signatures))
    has_asserts = any(isinstance(node, ast.Assert) for node in outline.files)
    runs_aside = not outline.imported.isdisjoint(("threading", "atexit"))
    scope = outline.functions.get(re.sub(r"\[.*", "", case.name, flags=re.S).rpartition("::")[2]) if is_test else None
    goals = _place_goals(outline, place) if place else []
    planned = Plan(tuple(goals), place=place, has_asserts=has_asserts, runs_aside=runs_aside)
    # A call that failed is the trigger itself. Short of that, what the script's text suggests must hold too.
    if not (place and places.is_in_a_package(outline, place)) and (scope or not is_test):
        goals += _work_goals(outline, repro, case, scope, may_be_fixed)
        goals += _message_goals(outline, signatures, scope) if may_be_fixed else []
        is_first_sight = may_be_fixed and not (place and place.calls)
        goals += _skip_goals(outline, _subjects(outline, repro, case)) if is_first_sight else []
        branches = branches_on_card(outline) if card_is_made_up and not is_test else []
        goals += _branch_goals(outline, branches) if may_be_fixed else []
        planned = replace(
            planned,
            goals=tuple(goals),
            idle_check=places.idle_check(outline, signatures) if is_first_sight else "",
            only_defines=may_be_fixed and _is_empty(scope) if scope else outline.only_defines,
            only_asks_about_card=bool(branches) and not outline.work,
        )
    return _watching_failures(planned, outline, signatures) if signatures else planned


def _place_goals(outline: Outline, place: Place) -> list[Goal]:
    return [
        Goal(
            "place",
            tuple(sites),
            f"the run did not reach {sites[0]}, where this case failed before, so the bug may still be there: "
            "see what makes the script go another way on this build",
        )
        for sites in places.sites_to_pass(outline, place)[::-1]
    ]


def _work_goals(outline: Outline, repro: Repro, case: Case, scope: ast.AST | None, may_be_fixed: bool) -> list[Goal]:
    """Some of the work must run. If a part of it is plainly what the script is about, some of that part must."""
    wanted = [work for work in outline.work if not _reports_failure(outline, work.node)]
    if scope:  # other tests' work is not this one's, though it may be done by a helper that they share
        wanted = _done_by(outline, [scope], wanted)
    goals = [_goal("work", outline, wanted, outline.work)]
    if may_be_fixed:
        subjects = _subjects(outline, repro, case)
        part, alternatives = ([each for each in work if each.packages & subjects] for work in (wanted, outline.work))
        goals.append(_goal("trigger", outline, part, alternatives))
    elif len(repro.cases) == 1:
        launches = [work for work in wanted if LAUNCH in work.packages and _is_called(outline, work.node)]
        others = [work for work in outline.work if work.packages - set(CORE_PACKAGES)]
        goals.append(_goal("work", outline, launches, others))
    return [goal for goal in dict.fromkeys(goals) if goal]


def _done_by(outline: Outline, nodes: Sequence[ast.AST], work: list[Work]) -> list[Work]:
    """Return the work in the nodes, and in the functions that they name as helpers or fixtures, however indirectly."""
    found, pending = set(nodes), list(nodes)
    while pending:
        names = {node.arg if isinstance(node, ast.arg) else syntax.last_name(node) for node in ast.walk(pending.pop())}
        more = {outline.functions[name] for name in names & outline.functions.keys()} - found
        found |= more
        pending += more
    return [each for each in work if not found.isdisjoint(outline.ancestors(each.node))]


def _skip_goals(outline: Outline, subjects: set[str]) -> Iterator[Goal]:
    """The run must not take an exit with 0, or an `except ImportError`, that does no work and leaves some undone."""
    work = [each for each in outline.work if each.packages & subjects and not syntax.is_check(each.node)]
    work = [each for each in work if not _reports_failure(outline, each.node)]
    for node, outer in outline.parents.items():
        statuses = exit_arguments(node)
        if isinstance(node, ast.stmt) and statuses is not None and not any(getattr(s, "value", 1) for s in statuses):
            site = outline.site_of(node, syntax.last_name(getattr(node, "exc", None) or getattr(node, "value", None)))
            block, undone = outline.block_of(node), _done_by(outline, list(_cut_off(outline, node)), work)
        elif isinstance(node, ast.ExceptHandler) and node.type and _IMPORT_ERRORS & syntax.names_in(node.type):
            needed = [each for each in work if each.packages & {LAUNCH, *outline.required}]
            site, block = outline.site_of(node.body[0]), node.body
            undone = _done_by(outline, getattr(outer, "body", []), needed)
        else:
            continue
        if undone and not _done_by(outline, block, work):
            where = f"`{undone[0].token}` at {outline.site_of(undone[0].node)}"
            yield Goal("skip", (site,), f"the run went by {site}, and so left out {where}: {_REMEDY}")


def _cut_off(outline: Outline, node: ast.AST, callees: tuple[ast.AST, ...] = ()) -> Iterator[ast.AST]:
    """Yield the statements that an exit here keeps from running, unless they only report a wrong result."""
    for inner, outer in pairwise((node, *outline.ancestors(node))):
        if isinstance(outer, ast.If):
            other_way = outer.orelse if inner in outer.body else outer.body
            if syntax.fails([*other_way, *outline.block_of(outer)]) and depends_on_results(outline, outer.test):
                return
            yield from other_way
        block = outline.block_of(inner) if isinstance(inner, ast.stmt) else [inner]
        yield from (each for each in block[block.index(inner) + 1 :] if not isinstance(each, syntax.Function))
        if isinstance(outer, syntax.Function):
            for call in outline.files if outer not in callees else ():
                if called(call) == outer.name:
                    yield from _cut_off(outline, call, (*callees, outer))
            return


def _is_empty(test: ast.AST) -> bool:
    """Return whether a test has no fixture, and names nothing that it could call or check."""
    return not any(isinstance(node, ast.Name | ast.arg | ast.Import | ast.ImportFrom) for node in ast.walk(test))


def _branch_goals(outline: Outline, branches: list[ast.If]) -> list[Goal]:
    """A made-up card may have chosen the way without the bug, so the work of every way must be reached."""
    blocks = [block for branch in branches for block in (branch.body, branch.orelse)]
    ways = (_done_by(outline, block, outline.work) for block in blocks)
    return [
        Goal(
            "trigger",
            tuple(outline.site_of(work.node, work.token) for work in way),
            f"the run did not reach {outline.site_of(way[0].node)}, which depends on a card's properties, and "
            "this stack makes those up: run it on a device or a compile stack",
        )
        for way in ways
        if way
    ]


def _subjects(outline: Outline, repro: Repro, case: Case) -> set[str]:
    """Return the packages that the bug most likely lies in. Array libraries also make inputs and references."""
    imported = outline.packages - set(CORE_PACKAGES)
    declared = {canonical(re.split(r"[^\w.-]", each)[0]) for each in (*repro.dependencies, *case.dependencies)}
    named = {package for package in imported if canonical(package) in declared}
    are_all_named = declared and len(named) == len(declared - set(CORE_PACKAGES))
    return {LAUNCH, *(named if are_all_named else imported)}


def _goal(kind: Literal["work", "trigger"], outline: Outline, wanted: list[Work], allowed: list[Work]) -> Goal | None:
    if not wanted or any(_is_certain(outline, work) for work in allowed):
        return None
    first = min(wanted, key=lambda work: (outline.files[work.node] != outline.script, work.node.lineno))
    where = outline.site_of(first.node)
    what = "the script's work" if kind == "work" else "any call that could trigger the bug"
    doubt = f"the run exited with 0 without reaching {what}, such as `{first.token}` at {where}: {_REMEDY}"
    return Goal(kind, tuple(outline.site_of(work.node, work.token) for work in allowed), doubt)


def _is_certain(outline: Outline, work: Work) -> bool:
    """Return whether a clean exit cannot come before this work, so that the run need not be traced."""
    body = outline.trees[outline.script].body
    statement = outline.statement_of(work.node)
    is_simple = isinstance(statement, ast.Expr | ast.Assign | ast.Assert)
    if not is_simple or statement not in body or outline.site_of(work.node, work.token or "?").token:
        return False
    names = (syntax.last_name(node) for node in outline.files if isinstance(node, ast.Call | ast.Name))
    return not {*EXITS, "parse_args"}.intersection(names)


def _is_called(outline: Outline, node: ast.AST) -> bool:
    """Return whether something mentions each function in which the node lies."""
    mentioned = {syntax.last_name(each) for each in outline.files if isinstance(each, ast.Name | ast.Attribute)}
    return all(each.name in mentioned for each in outline.ancestors(node) if isinstance(each, syntax.Function))


def _reports_failure(outline: Outline, node: ast.AST) -> bool:
    """Return whether the node runs only once something has gone wrong."""
    for inner, outer in pairwise((node, *outline.ancestors(node))):
        if isinstance(outer, ast.ExceptHandler) or (isinstance(outer, ast.Assert) and inner is outer.msg):
            return True
        if isinstance(outer, ast.If) and any(inner in way and syntax.fails(way) for way in (outer.body, outer.orelse)):
            return depends_on_results(outline, outer.test)
    return False


def _message_goals(outline: Outline, signatures: Sequence[Signature], scope: ast.AST | None) -> list[Goal]:
    """If every signature is a message of the script's own, one of the checks that give them must be made."""
    found = [places.messages(outline, [each]) for each in signatures]
    messages = [message for each in found for message in each]
    passed = [places.place_of(outline, message) for message in messages]
    if not all(found) or not all(passed) or (scope and not any(scope in outline.ancestors(each) for each in messages)):
        return []
    doubt = f"the run did not reach the check at {passed[0][0]}, which reports the known failure: {_REMEDY}"
    return [Goal("place", tuple(site for sites in passed for site in sites), doubt)]


def _watching_failures(planned: Plan, outline: Outline, signatures: Sequence[Signature]) -> Plan:
    alarms = [
        *((node, "gave the known failure's message") for node in places.messages(outline, signatures)),
        *((node, "returned a failing status that nothing uses") for node in places.dropped_statuses(outline)),
    ]
    goals = list(planned.goals)
    for node, what in alarms:
        assert isinstance(node.value, str | int)
        site = outline.site_of(node, node.value)
        if not syntax.fails([outline.statement_of(node)]) and not isinstance(outline.statement_of(node), ast.Assert):
            goals.append(Goal("failure", (site,), f"the script {what} at {site}, and exited with 0: make it raise"))
    triggers = [site for goal in planned.goals if goal.kind == "place" for site in goal.sites]
    return replace(
        planned,
        goals=tuple(goals),
        handled=tuple(handlers.spans(outline)),
        must_not_raise=tuple(handlers.hidden_triggers(outline, triggers)),
        is_thorough=True,
    )

"""Writes one entry for each bug among the tests that fail in a way that no open entry expects."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_kernrepro.logs.derive import derive, derive_broad, is_silent
from pytest_kernrepro.logs.generic import identifies
from pytest_kernrepro.model import Condition, Entry, KernreproError, Observation, Signature
from pytest_kernrepro.rules import conditions
from pytest_kernrepro.rules.signature import describe, matches
from pytest_kernrepro.tools.accept import bounds
from pytest_kernrepro.tools.accept.suite.draft import Draft, RedTest
from pytest_kernrepro.tools.accept.suite.results import SuiteResults

#: So many of a bug's failures are compared to see which parts of their text they share.
_SAMPLE = 30


def accept(draft: Draft, results: SuiteResults, tests: Sequence[RedTest]) -> None:
    bugs: dict[tuple[int | None, str], list[RedTest]] = defaultdict(list)
    entries = draft.file.entries
    for test in tests:
        target = results.target_of(test)
        covering = [n for n, each in enumerate(entries) if each.names(test.name) and bounds.may_apply(each, target)]
        matched = [n for n in covering if matches(entries[n].signature, _failure(results, test))]
        if not any(bounds.may_be_open(entries[n], target) for n in matched):
            signature = test.ref.state.signature or describe(derive_broad(_failure(results, test)))
            bugs[(matched[0], "") if matched else (None, signature)].append(test)
    for (index, _), members in sorted(bugs.items(), key=lambda bug: -len(bug[1])):
        with draft.step(members) as notes:
            notes.append(_add_bug(draft, results, members, None if index is None else entries[index]))


def _failure(results: SuiteResults, test: RedTest) -> Observation:
    """Read a test's failure. None is kept, since a suite's logs need not fit in memory."""
    return results.past.history.result(test.ref).observation or Observation()


def _add_bug(draft: Draft, results: SuiteResults, tests: Sequence[RedTest], fixed_before: Entry | None) -> str:
    signature = fixed_before.signature if fixed_before else _signature(results, tests)
    extended = []
    for when, members in _by_condition(draft, results, tests, fixed_before):
        names, tracks = {test.name for test in members}, {test.ref.batch.track for test in members}
        cases = results.globs_for(names, tracks)
        index = next(_same_bug(draft, results, when, members), None)
        if index is None:
            draft.add_entry(replace(fixed_before or Entry(signature), when=when, cases=tuple(cases), fixed=()))
        else:
            extended.append(draft.file.entries[index])
            draft.set_cases(index, [*extended[-1].cases, *cases])
    if extended:
        return f"more tests of the known bug on line {extended[0].line}"
    if fixed_before:
        return f"the bug is back, {describe(signature)}"
    caution = "; it printed nothing that tells it from other bugs" * is_silent(_failure(results, tests[0]))
    return f"a new failure, {describe(signature)}{caution}"


def _signature(results: SuiteResults, tests: Sequence[RedTest]) -> Signature:
    """Return a signature with all that the failures share, or else the broad one by which they were grouped."""
    runs = results.past.observations(tests[0].ref)
    if not runs:
        raise KernreproError("the results folder does not have the output of this failure; run the tests again")
    runs += [_failure(results, test) for test in tests[1 :: len(tests) // _SAMPLE + 1]]
    varies = any(results.past.history.line(test.ref).get("varies") for test in tests)
    for signature in (derive(*runs, varies=varies), derive_broad(runs[0])):
        if all(matches(signature, _failure(results, test)) for test in tests):
            return signature
    raise KernreproError("no signature could be derived from the output; write the xfail entry by hand")


def _by_condition(
    draft: Draft, results: SuiteResults, tests: Sequence[RedTest], fixed_before: Entry | None
) -> Iterator[tuple[Condition, list[RedTest]]]:
    """Yield the `when` and the results for each entry. Builds on which the very same tests fail share one."""
    builds = [(frozenset(test.name for test in each), each) for each in results.by_build(tests)]
    shared: dict[object, list[tuple[Condition, list[RedTest]]]] = defaultdict(list)
    for names, members in builds:
        apart = [results.target_of(other[0]) for other_names, other in builds if other_names != names]
        when = results.evidence(members, draft.file).when_failing(results.with_whole_files(names), fixed_before, apart)
        versions = frozenset(pair for pair in when.items() if pair[0] not in (*conditions.NAME_KEYS, "arch"))
        shared[names, versions].append((when, members))
    for alike in shared.values():
        stacks = [members[0].ref.batch.stack for _, members in alike]
        yield _union([when for when, _ in alike], stacks), [test for _, members in alike for test in members]


def _union(whens: Sequence[Condition], stacks: Sequence[str]) -> Condition:
    """Return a condition that holds where one of these does. Where no list can say just that, it names the stacks."""
    keys = [key for key in whens[0] if all(key in when for when in whens)]
    union = {key: tuple(dict.fromkeys(value for when in whens for value in when[key])) for key in keys}
    differing = [key for key in keys if any(when[key] != union[key] for when in whens)]
    is_exact = len(differing) <= 1 and all(len(when) == len(keys) for when in whens)
    return union if is_exact else {**union, "stack": tuple(dict.fromkeys(stacks))}


def _same_bug(draft: Draft, results: SuiteResults, when: Condition, tests: Sequence[RedTest]) -> Iterator[int]:
    """Yield each entry that lacks only these tests. A signature that many bugs share cannot show that."""
    for index, entry in enumerate(draft.file.entries):
        may_be = entry.when == when and not (entry.fixed or entry.flaky) and identifies(entry.signature)
        if may_be and all(matches(entry.signature, _failure(results, test)) for test in tests):
            yield index

"""Turns the oracle's decision on a case into the result that pytest reports and stores."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_kernrepro import corpus
from pytest_kernrepro.engine import oracle, sharedtests, upgrades
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.engine.sharing import Turn
from pytest_kernrepro.engine.testbugs import with_bug
from pytest_kernrepro.engine.testverdicts import FileWideEntries, as_test_result
from pytest_kernrepro.files.text import write_atomic
from pytest_kernrepro.guest.common import secrets
from pytest_kernrepro.history.texts import log_name
from pytest_kernrepro.history.writer import now
from pytest_kernrepro.model import EXIT_SKIP, Case, KernreproError, Observation, Repro, Result, digest
from pytest_kernrepro.rules import conditions, signature, verdict


@dataclass(frozen=True)
class InSuite:
    """Holds what a test's result needs beyond a script's."""

    file_wide: FileWideEntries
    script_hash: str  # which takes too long to work out for each test
    turn: Turn | None  # None gives the test processes of its own


def result_of(runner: Runner, repro: Repro, case: Case, suite: InSuite | None = None) -> Result:
    """Run the case as often as its verdict needs, or return an `error`. Only a test has a `suite`."""
    result = upgrades.on_one_build(runner.guest, lambda: _try_case(runner, repro, case, suite))
    if suite is None:
        return result
    result = as_test_result(result, repro)
    at_end = sharedtests.failure_at_end(runner) if suite.turn and not suite.turn.next else None
    if at_end and result.green:
        alone = result_of(runner, repro, case, replace(suite, turn=None))
        if not alone.green:
            return alone
        result = replace(result, verdict="error", observation=at_end[0], reason=at_end[1])
    return with_bug(result, repro, case)


def _try_case(runner: Runner, repro: Repro, case: Case, suite: InSuite | None) -> Result:
    stack = runner.stack
    result = Result(repro.id, case.name, stack.name, None, "error", case.role, configs=stack.configs)
    try:
        known_hash = suite.script_hash if suite else ""
        result = replace(result, script=known_hash or corpus.script_of(repro, corpus.files_of(repro)).hash)
        probed = runner.probed
        result = replace(result, build=probed.build.id)
        if unmet := conditions.unmet(repro, case, probed.build, stack.name):
            result = replace(result, verdict="skip", reason=unmet)
        else:
            expected = verdict.expected_failures(repro, case, probed.build, stack.name)
            has_open_bug = any(not known.fixed for known in expected)
            question = oracle.Question(repro, case, expected, probed=probed, want_ir=has_open_bug)
            turn = suite and suite.turn
            decision = sharedtests.decide(runner, question, turn) if turn else oracle.decide(runner, question)
            decision = suite.file_wide.corrected(runner, question, decision) if suite else decision
            if decision.settled.verdict in ("fixed", "regressed"):
                upgrades.require_same_sources(runner.guest, probed)
            result = _with_decision(result, decision, runner.results)
    except KernreproError as error:
        result = replace(result, reason=str(error))
    return replace(result, time=now(), reason=secrets.redact(result.reason, os.environ) if result.reason else "")


def _with_decision(result: Result, decision: oracle.Decision, results: Path | None) -> Result:
    settled, shown = decision.settled, decision.shown
    known = settled.known
    if known is None and settled.verdict != "pass":
        known = next((judgement.known for judgement in decision.judgements if judgement.known), None)
    has_lines = shown.observation.exit not in (0, EXIT_SKIP) or any(each.failed for each in decision.judgements)
    is_unknown_failure = settled.verdict in ("fail", "changed")
    observations = (run.observation for run in decision.runs)
    fingerprints = (log_name("\n".join((each.message, *_lines(each)))) for each in observations)
    return replace(
        result,
        verdict=settled.verdict,
        reason=settled.reason,
        entry=known.index if known else None,
        expected=signature.describe(known.entry.signature) if known else "",
        declared_flaky=settled.verdict == "flaky" and settled.known is not None,
        runs=len(decision.runs),
        lines=_lines(shown.observation, known.entry.signature.match if known else ()) if has_lines else (),
        varies=is_unknown_failure and len(set(fingerprints)) > 1,
        observation=replace(shown.observation, ir=_store_ir(shown.ir, results) if settled.verdict != "pass" else ""),
    )


def _store_ir(ir: Mapping[str, str], results: Path | None) -> str:
    """Store a run's IR by content in the results folder, and return its own folder."""
    if not ir or results is None:
        return ""
    folder = Path(os.path.abspath(results), "ir", digest(json.dumps(ir, sort_keys=True)))
    try:
        for name, text in ir.items():
            path = Path(os.path.normpath(folder / name))
            if folder in path.parents and not path.exists():
                write_atomic(path, text)
    except (OSError, KernreproError):
        return ""  # the verdict stands without it, and the result file will report a full disk
    return str(folder)


def _lines(failure: Observation, patterns: tuple[str, ...] = ()) -> tuple[str, ...]:
    from pytest_kernrepro.logs.excerpt import identifying_lines

    return identifying_lines(signature.text_of(failure), patterns)

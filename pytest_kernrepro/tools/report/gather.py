"""Gathers what a report says: from a run on the stack, or else from the results folder."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.engine import bug_check, lookup, oracle, testcopies
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.engine.scrub import Scrubber
from pytest_kernrepro.files.text import MIB, read_text, shown_path
from pytest_kernrepro.guest import wire
from pytest_kernrepro.guest.probes import whoami
from pytest_kernrepro.history.display import minute
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.records import CLEAN, FAILING, OBSERVED, ResultRef
from pytest_kernrepro.logs.derive import derive
from pytest_kernrepro.matrix.load import Matrix
from pytest_kernrepro.model import Build, Case, Configs, KernreproError, Observation, Repro, Stack
from pytest_kernrepro.rules import conditions, verdict
from pytest_kernrepro.rules.signature import matches
from pytest_kernrepro.tools.report import standalone
from pytest_kernrepro.tools.report.device import on_device

_FLAKY_TRIES = 5
_ADAPTING_HOOKS = {"redirect", "device", "interpreting"}


class _NoFailure(KernreproError):
    """The script ran cleanly, so there is nothing to report."""


@dataclass(frozen=True)
class ReportData:
    repro: Repro
    case: Case
    stack: str
    build: Build
    failure: Observation
    patterns: tuple[str, ...]  # of the header's signature, if one describes this failure
    ir: Mapping[str, str]
    variables: Mapping[str, str]  # what the stack had set
    endings: Mapping[str, str]  # of the other cases on the same build: "" for a clean run
    scrub: Scrubber
    script: str  # to attach
    self_contained: bool = True  # the script has its settings written in
    recorded: str = ""  # when the failure was recorded; empty if it was seen just now
    clean_on: Build | None = None  # where it ran cleanly just now, after that record
    siblings: Mapping[str, str] = field(default_factory=dict)


def gather(
    repro: Repro,
    case: str | None,
    device: str | None,
    matrix: Matrix,
    history: History,
    tell: Callable[[str], None],
    configs: Configs | None = None,
) -> ReportData:
    """Gather from the named stack, else the one where it last failed, else the default. Prefer a run to a record."""
    if case:
        lookup.named_case(repro, case)
    ref = _last_failure(history, repro, case, device)
    stack = clean_on = None
    try:
        stack = lookup.one_stack(matrix, ref.batch.stack if ref else device, configs)
        ref = ref or _last_failure(history, repro, case, stack.name)
        with Runner(stack, progress=tell) as runner:
            try:
                return _from_a_run(repro, ref.state.case if ref else case, runner, tell)
            except _NoFailure:
                clean_on = runner.build
                raise
    except KernreproError as error:
        if ref is None or isinstance(error, testcopies.NeedsProject):
            raise
        if left := testcopies.project_files(repro, corpus.own_files(repro)):
            tell(f"warning: the test ran with {shown_path(left[0])}, which the post lacks: try it without")
        tell(f"using the failure recorded on {ref.batch.stack} at {minute(ref.batch.time)}, because {error}")
    return replace(_from_the_results(history, repro, ref, stack), clean_on=clean_on)


def _from_a_run(repro: Repro, case_name: str | None, runner: Runner, tell: Callable[[str], None]) -> ReportData:
    """Run the case, the script as it will be attached, and the controls and workarounds."""
    case = lookup.pick_case(repro, case_name, runner)
    entries = lookup.entries_here(repro, case, runner)
    tell(f"running {case.name} on {runner.stack.name}")
    tries = _FLAKY_TRIES if any(entry.flaky for entry in entries) else 1
    until_it_fails = verdict.Policy(
        runs={"fixed": tries, "pass": tries},
        decisive=("error", "skip", "xfail", "changed", "fail"),
        new_interpreters=range(tries),
    )
    question = oracle.Question(repro, case, lookup.as_open(repro, case, runner), until_it_fails, want_ir=True)
    decision = oracle.decide(runner, question)
    bug_check.require_verdict(repro, runner, decision)
    if not decision.settled.failed:
        raise _NoFailure(f"{repro.path}: does not fail on {runner.stack.name}")
    run = decision.shown
    testcopies.require_failure_alone(repro, case, corpus.own_files(repro), run.observation, runner)
    machines = [whoami.private_names(), runner.guest.probes().private_names()]
    data = _report_data(repro, case, runner.stack, runner.build, run.observation, machines)
    data = replace(data, ir=run.ir, endings=_other_cases(repro, case, runner, tell))
    # The reader has none of the hooks that adapt a script to a stack. On a compile stack they stand for the device.
    adapting = () if data.build.mode == "compile" else tuple(_ADAPTING_HOOKS & runner.probed.hooks.keys())
    if data.script == repro.source and not (adapting and (says_cuda(repro) or "interpreting" in adapting)):
        return data
    tell("running the script as it will be attached")
    hooks = cast(wire.Hooks, {name: each for name, each in runner.probed.hooks.items() if name not in adapting})
    question = replace(question, repro=replace(repro, source=data.script), case=replace(case, args=(), env={}))
    attached = oracle.decide(runner, replace(question, probed=replace(runner.probed, hooks=hooks)))
    again = attached.shown
    if attached.settled.failed and _alike(run.observation, again.observation, data):
        return replace(data, failure=again.observation, ir=again.ir)  # its line numbers are the attachment's
    # Some variables, such as LD_PRELOAD, count only if they are set before Python starts.
    tell("warning: the script did not fail in the same way with its settings and device written in and names removed")
    tell("warning: the post gives the settings in the command instead; run that yourself before you post it")
    return replace(data, script=data.scrub(repro.source), self_contained=False)


def vendor_of(build: Build) -> vendors.Vendor:
    """Return the vendor whose device the script's reader uses."""
    return vendors.get(build.vendor if build.mode != "interpret" and build.vendor in vendors.names() else "cpu")


def says_cuda(repro: Repro) -> bool:
    return any(re.search(r"[\"'.]cuda\b", text) for text in corpus.own_files(repro).values())


def _alike(first: Observation, again: Observation, data: ReportData) -> bool:
    """Return whether two failures differ only in what was scrubbed, and in the name of the device."""
    device = re.compile(rf"\b(cuda|{re.escape(vendor_of(data.build).torch_device)})\b(:\d+)?")

    def neutral(text: str) -> str:
        return device.sub("device", data.scrub(text))

    first, again = (replace(each, log=neutral(each.log), message=neutral(each.message)) for each in (first, again))
    return matches(derive(first, again), again)


def _other_cases(repro: Repro, case: Case, runner: Runner, tell: Callable[[str], None]) -> dict[str, str]:
    endings = {}
    for other in repro.cases:
        is_wanted = other != case and other.role != "bug"
        if is_wanted and not conditions.unmet(repro, other, runner.build, runner.stack.name):
            tell(f"running the {other.role} {other.name}")
            # A workaround that prints the bug's own signature has not worked, so those entries count for it too.
            question = oracle.Question(repro, other, lookup.as_open(repro, case, runner), verdict.single_run())
            decision = oracle.decide(runner, question)
            observed = decision.shown.observation
            if decision.settled.failed or observed.clean:
                endings[other.name] = observed.ending if decision.settled.failed else ""
    return endings


def _last_failure(history: History, repro: Repro, case_name: str | None, stack: str | None) -> ResultRef | None:
    """Return the newest recorded failure of this version of the script, and within one run the first such case."""
    script = history.hash_of(corpus.script_of(repro, corpus.files_of(repro)))
    known = lookup.with_recorded_tests(repro, (ref.state.case for ref in history.refs_of(repro.id))).cases
    cases = [case_name] if case_name else [case.name for case in known if case.role == "bug"]
    failures = [
        ref
        for ref in history.refs_of(repro.id)
        if ref.state.verdict in FAILING and ref.state.script == script and ref.state.case in cases
        if stack in (None, ref.batch.stack) and history.build(ref.batch.build)
    ]
    last = failures[-1].batch if failures else None
    newest = [ref for ref in failures if last and (ref.batch.run, ref.batch.stack) == (last.run, last.stack)]
    return min(newest, key=lambda ref: cases.index(ref.state.case), default=None)


def _from_the_results(history: History, repro: Repro, ref: ResultRef, stack: Stack | None) -> ReportData:
    """Read a failure from the results folder, for a stack that is out of reach or has moved on."""
    build, failure = history.build(ref.batch.build), history.result(ref).observation
    if build is None or failure is None:
        raise KernreproError(f"{history.folder / ref.batch.file} lacks the log of {repro.id}: run it again")
    stack = stack or Stack(ref.batch.stack, build.vendor, build.mode)
    case = lookup.named_case(repro, ref.state.case)
    data = _report_data(repro, case, stack, build, failure, [whoami.private_names()])
    endings = {
        other.state.case: "" if other.state.verdict in CLEAN else other.state.ending or other.state.verdict
        for other in history.refs_of(repro.id)
        if other.batch.build == build.id and other.state.script == ref.state.script and other.state.verdict in OBSERVED
    }
    found = sorted(Path(failure.ir).rglob("*")) if failure.ir else []
    files = (path for path in found if path.is_file() and not path.is_symlink())
    ir = {path.relative_to(failure.ir).as_posix(): read_text(path, 64 * MIB) for path in files}
    return replace(data, ir=ir, endings=endings, recorded=minute(ref.batch.time))


def _report_data(
    repro: Repro, case: Case, stack: Stack, build: Build, failure: Observation, machines: list[dict[str, list[str]]]
) -> ReportData:
    files = corpus.own_files(repro)
    environs = [os.environ, stack.env, *(each.env for each in repro.cases)]
    texts = [text for text in files.values() if "\0" not in text]
    scrub = Scrubber(machines, environs, [failure.log, failure.where, *texts, *stack.env.values()])
    vendor = vendor_of(build)
    variables = standalone.settings(build, stack.env, vendor.torch_device, "\n".join(texts))
    source = repro.source
    if vendor.torch_device != "cuda" and build.mode != "compile":
        source = on_device(source, vendor.torch_device, vendor.extension)
    script = scrub(standalone.with_settings(replace(repro, source=source), case, variables))
    known = (entry.signature for entry in repro.entries if entry.covers(case) and matches(entry.signature, failure))
    patterns = next((signature.match for signature in known), ())
    del files[repro.path.name]
    return ReportData(
        repro, case, stack.name, build, failure, patterns, {}, variables, {}, scrub, script, siblings=files
    )

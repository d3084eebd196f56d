"""The one engine under pytest and every command: runs cases on a stack, and judges them."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pytest_kernrepro import corpus
from pytest_kernrepro.corpus import left_behind
from pytest_kernrepro.engine import leasing, oracle, testfiles, upgrades
from pytest_kernrepro.engine.client import Guest, Progress
from pytest_kernrepro.engine.jobs import Hooks, Job, ProbedStack, RunOutput
from pytest_kernrepro.engine.probe import probe
from pytest_kernrepro.engine.reach import past
from pytest_kernrepro.engine.reach.places import Place
from pytest_kernrepro.files.text import write_atomic
from pytest_kernrepro.guest.common import secrets
from pytest_kernrepro.history.texts import log_name
from pytest_kernrepro.history.writer import now
from pytest_kernrepro.model import (
    EXIT_SKIP,
    Build,
    Case,
    Entry,
    KernreproError,
    Observation,
    Repro,
    Result,
    Signature,
    Stack,
    digest,
)
from pytest_kernrepro.rules import conditions, signature, verdict

Isolation = Literal["fork", "process"]

#: A stack that takes longer than this to fail to connect is not waited for again in this run.
_WORTH_RETRYING = 15.0


class Runner:
    """Owns one guest, so each thread needs its own. Runners with one `run_id` set sick devices aside together."""

    def __init__(
        self,
        stack: Stack,
        *,
        run_id: str | None = None,
        isolation: Isolation = "fork",
        ir_folder: Path | None = None,
        results: Path | None = None,
        progress: Progress | None = None,
        profile: ProbedStack | None = None,
    ) -> None:
        self.stack = stack
        self.guest = Guest(stack, progress, profile.snapshot if profile else None)
        self._run_id = run_id or os.urandom(8).hex()
        self._isolation = isolation
        self._ir_folder = ir_folder and Path(os.path.abspath(ir_folder))
        self._results = results
        self.last_profile = profile
        self._given_up: KernreproError | None = None
        #: Set while a result is being settled, since all its runs are filed under one build.
        self._held_profile: ProbedStack | None = None

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def another(self) -> Runner:
        """One more on this stack and in this run, for another thread."""
        return Runner(self.stack, run_id=self._run_id, isolation=self._isolation, profile=self.profile)

    def close(self) -> None:
        """Ends the guest. The runner starts another if it is used again."""
        self.guest.close()

    @property
    def profile(self) -> ProbedStack:
        """Behind a launcher each connection is probed, since it may have reached another node or a new container."""
        if self._given_up:
            raise self._given_up
        if self.last_profile is None or not self.guest.snapshot or (self.stack.launcher and not self.guest.connected):
            began = time.monotonic()
            try:
                self.last_profile = replace(probe(self.stack, self.guest), snapshot=self.guest.snapshot)
            except KernreproError as error:
                self.last_profile = None
                self._given_up = error if time.monotonic() - began > _WORTH_RETRYING else None
                raise
        return self.last_profile

    @property
    def build(self) -> Build:
        return self.profile.build

    def observe(self, repro: Repro, case: Case, *, fresh: bool = False, hooks: Hooks | None = None) -> Observation:
        """Run the case once."""
        return self.attempt(repro, case, fresh=fresh, hooks=hooks, want_ir=False).observation

    def attempt(
        self,
        repro: Repro,
        case: Case,
        *,
        fresh: bool = False,
        hooks: Hooks | None = None,
        without_hooks: Sequence[str] = (),
        want_ir: bool = True,
    ) -> RunOutput:
        """Run the case once, and keep its IR and what hooks noted."""
        profile = self._held_profile or self.profile
        kept = {name: settings for name, settings in profile.hooks.items() if name not in without_hooks}
        return self._attempt(replace(profile, hooks=kept), repro, case, fresh, hooks or {}, want_ir)

    def classify_run(self, seen: Observation, signatures: Sequence[Signature] = ()) -> verdict.Judgement:
        """Classify a finished run, treating each signature as an open bug. This runs nothing."""
        expected = [verdict.ExpectedFailure(index, Entry(each), fixed=False) for index, each in enumerate(signatures)]
        return verdict.judge(seen, expected, oracle.machine_fault(seen, self.stack))

    def where_it_failed(self, repro: Repro, case: Case, signatures: Sequence[Signature]) -> Place | None:
        """Return where the results folder says that the case showed one of the signatures, if it says so."""
        if self._results is None:
            return None
        build = (self._held_profile or self.profile).build
        return past.recorded(self._results, repro, case, self.stack.name, build, signatures)

    def judge(self, repro: Repro, case: Case) -> Result:
        """Run the case as often as its verdict needs. Whatever goes wrong is an `error` result."""
        return upgrades.on_one_build(self.guest, lambda: self._judge(repro, case))

    def _judge(self, repro: Repro, case: Case) -> Result:
        result = Result(repro.id, case.name, self.stack.name, None, "error", case.role, configs=self.stack.configs)
        try:
            result = replace(result, script=corpus.script_of(repro, corpus.files_of(repro)).hash)
            profile = self.profile
            result = replace(result, build=profile.build.id)
            if unmet := conditions.unmet(repro, case, profile.build, self.stack.name):
                result = replace(result, verdict="skip", reason=unmet)
            else:
                result = self._confirmed(result, profile, repro, case)
        except KernreproError as error:
            result = replace(result, reason=str(error))
        return replace(result, time=now(), reason=secrets.redact(result.reason, os.environ) if result.reason else "")

    def _confirmed(self, result: Result, profile: ProbedStack, repro: Repro, case: Case) -> Result:
        expected = verdict.expected_failures(repro, case, profile.build, self.stack.name)
        question = oracle.Question(repro, case, expected, want_ir=any(not standing.fixed for standing in expected))
        self._held_profile = profile
        try:
            decision = oracle.decide(self, question)
        finally:
            self._held_profile = None
        settled, runs, shown = decision.settled, decision.runs, decision.shown
        known = settled.standing or next((run.standing for run in decision.judgements if run.standing), None)
        has_lines = shown.observation.exit not in (0, EXIT_SKIP) or any(run.failed for run in decision.judgements)
        return replace(
            result,
            verdict=settled.verdict,
            reason=settled.reason,
            entry=known.index if known else None,
            expected=signature.describe(known.entry.signature) if known else "",
            declared_flaky=settled.verdict == "flaky" and settled.standing is not None,
            runs=len(runs),
            lines=_lines(shown.observation, known.entry.signature if known else None) if has_lines else (),
            varies=settled.verdict in ("fail", "changed")
            and len({failure_fingerprint(ran.observation) for ran in runs}) > 1,
            observation=replace(shown.observation, ir=self._keep(shown.ir) if settled.verdict != "pass" else ""),
        )

    def _attempt(
        self, profile: ProbedStack, repro: Repro, case: Case, fresh: bool, hooks: Hooks, want_ir: bool
    ) -> RunOutput:
        is_script = not isinstance(case, testfiles.OneTest)  # A test runs among its project's files.
        job = Job(
            script=repro.path.name,
            files=corpus.files_of(repro),
            args=case.args,
            env=profile.env,
            own_env=case.env,
            timeout=case.timeout or repro.timeout,
            fresh=fresh or self._isolation == "process",
            hooks={**profile.hooks, "activity": {}, **(left_behind.hooks(repro) if is_script else {}), **hooks},
            watch=tuple({word: None for entry in repro.entries for word in signature.words(entry.signature)}),
            want_ir=want_ir,
        )
        try:
            job = testfiles.adapted(job, repro, case, self.stack)
            ran = leasing.run(self.guest, profile, job, self._run_id) if profile.cards else self.guest.run(job)
        except KernreproError as error:
            return RunOutput(Observation(fault=str(error)))
        seen = self._vetted(ran.observation)
        return replace(ran, observation=left_behind.vetted(seen, ran.notes, repro, job.files) if is_script else seen)

    def _vetted(self, seen: Observation) -> Observation:
        if self.stack.mode == "compile" and seen.clean and not seen.kernels:
            why = "the script compiled no kernel, so its clean exit says nothing; give it `requires` for another mode"
            seen = replace(seen, fault=why)
        if self.stack.launcher:  # the guest knows only the far side's secrets
            texts: dict[str, Any] = {
                n: secrets.redact(getattr(seen, n), os.environ) for n in ("log", "message", "where")
            }
            seen = replace(seen, **texts)
        return seen

    def _keep(self, ir: Mapping[str, str]) -> str:
        """Store a run's IR by content, and return its folder."""
        if not ir or self._ir_folder is None:
            return ""
        folder = self._ir_folder / digest(json.dumps(ir, sort_keys=True))
        try:
            for name, text in ir.items():
                path = Path(os.path.normpath(folder / name))
                if folder in path.parents and not path.exists():
                    write_atomic(path, text)
        except (OSError, KernreproError):
            return ""  # the verdict stands without it, and the result file will report a full disk
        return str(folder)


def _lines(seen: Observation, known: Signature | None) -> tuple[str, ...]:
    from pytest_kernrepro.logs.excerpt import identifying_lines

    return identifying_lines(signature.text_of(seen), known.match if known else ())


def failure_fingerprint(seen: Observation) -> str:
    return log_name("\n".join((seen.message, *_lines(seen, None))))

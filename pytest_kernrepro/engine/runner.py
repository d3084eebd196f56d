"""Runs a case once on a stack. The oracle decides how often, and what the runs mean."""

from __future__ import annotations

import os
import time
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pytest_kernrepro import corpus
from pytest_kernrepro.corpus import left_behind, project
from pytest_kernrepro.engine import testfiles, trees
from pytest_kernrepro.engine.client import Guest, Progress
from pytest_kernrepro.engine.jobs import Card, Hooks, Job, ProbedStack, RunOutput
from pytest_kernrepro.engine.probe import probe
from pytest_kernrepro.engine.sharing import Sharing, Turn, at_checkpoint
from pytest_kernrepro.guest.common import secrets
from pytest_kernrepro.model import EXIT_SKIP, Build, Case, KernreproError, Observation, Repro, Stack
from pytest_kernrepro.rules import signature

Isolation = Literal["fork", "process"]

#: A stack that takes longer than this to fail to connect is not waited for again in this run.
_WORTH_RETRYING = 15.0
_HEALTH_CHECK_TIME = 90.0


class Runner(AbstractContextManager["Runner"]):
    """Owns one guest, so each thread needs its own. Runners with one `run_id` set sick devices aside together."""

    def __init__(
        self,
        stack: Stack,
        *,
        run_id: str | None = None,
        isolation: Isolation = "fork",
        results: Path | None = None,
        progress: Progress | None = None,
        probed: ProbedStack | None = None,
    ) -> None:
        self.stack = stack
        self.guest = Guest(stack, progress, probed.snapshot if probed else None)
        self.sharing = Sharing(self.guest)
        self._run_id = run_id or os.urandom(8).hex()
        self._isolation = isolation
        self.results = results
        self.last_probed = probed
        self._roots: dict[Path, str | None] = {}  # for each test file, its project's on the stack's machine
        self._given_up: KernreproError | None = None

    def __exit__(self, *exception: object) -> None:
        self.close()

    def another(self) -> Runner:
        """Return one more runner on this stack and in this run, for another thread."""
        return Runner(self.stack, run_id=self._run_id, isolation=self._isolation, probed=self.probed)

    def close(self) -> None:
        """End the guest. The runner starts another if it is used again."""
        self.guest.close()

    @property
    def probed(self) -> ProbedStack:
        """Return the probed stack. Behind a launcher each connection is probed, as it may reach another node."""
        if self._given_up:
            raise self._given_up
        if self.last_probed is None or not self.guest.snapshot or (self.stack.launcher and not self.guest.connected):
            began = time.monotonic()
            self._roots.clear()
            try:
                self.last_probed = replace(probe(self.stack, self.guest), snapshot=self.guest.snapshot)
            except KernreproError as error:
                self.last_probed = None
                self._given_up = error if time.monotonic() - began > _WORTH_RETRYING else None
                raise
        return self.last_probed

    @property
    def build(self) -> Build:
        return self.probed.build

    def observe(self, repro: Repro, case: Case, *, hooks: Hooks | None = None) -> Observation:
        return self.attempt(repro, case, hooks=hooks).observation

    def attempt(
        self,
        repro: Repro,
        case: Case,
        *,
        fresh: bool = False,
        hooks: Hooks | None = None,
        probed: ProbedStack | None = None,
        want_ir: bool = False,
        turn: Turn | None = None,
        from_checkpoint: bool = False,
    ) -> RunOutput:
        """Run the case once, and return what it did, what the hooks noted, and its IR.

        With a `turn`, a test runs in the process that it shares with others. With `from_checkpoint`, its own process
        may be forked from one that has imported its file.
        """
        probed = probed or self.probed
        is_script = not isinstance(case, testfiles.OneTest)  # A test runs among its project's files.
        hooks = {"kernel_activity": {}, **(left_behind.hooks(repro) if is_script else Hooks()), **(hooks or Hooks())}
        job = Job(
            script=repro.path.name,
            files=corpus.files_of(repro) if is_script else {},
            args=case.args,
            env=probed.env,
            own_env=case.env,
            timeout=case.timeout or repro.timeout,
            fresh=fresh or self._isolation == "process",
            hooks={**probed.hooks, **hooks},
            watch=tuple({word: None for entry in repro.entries for word in signature.words(entry.signature)}),
            want_ir=want_ir,
        )
        try:
            if isinstance(case, testfiles.OneTest):
                job = testfiles.for_one_test(job, repro, case, self.stack, self._root_of(repro), turn)
                job = at_checkpoint(job) if from_checkpoint else job
            else:
                job = testfiles.for_script(job, repro)
            run = self._run_leased(probed, job, turn) if probed.cards else self._run(job, turn)
        except KernreproError as error:
            return RunOutput(Observation(fault=str(error)))
        observed = run.observation
        # What a shared process had used up before this test is not the test's doing.
        if not is_script and (run.notes.get("concluded") or not turn or self.sharing.tests == 1):
            observed = testfiles.skipped_at_a_limit(observed)
        if observed.clean and not (is_script or run.notes.get("concluded")):
            observed = replace(observed, fault="the test ended the process with status 0, so pytest never finished it")
        if self.stack.mode == "compile" and observed.clean and not observed.kernels:
            why = "the script compiled no kernel, so its clean exit says nothing; give it `requires` for another mode"
            observed = replace(observed, fault=why)
        if self.stack.launcher:  # the guest knows only the far side's secrets
            texts = observed.log, observed.message, observed.where
            log, message, where = (secrets.redact(text, os.environ) for text in texts)
            observed = replace(observed, log=log, message=message, where=where)
        observed = left_behind.fault_if_files_missed(observed, run.notes, repro, job.files) if is_script else observed
        return replace(run, observation=observed)

    def _root_of(self, repro: Repro) -> str | None:
        """Return the root of a test file's project on the stack's machine, or None if its files must be sent."""
        if not self.stack.launcher:
            return str(project.project_of(repro.path.parent).root)
        if repro.path not in self._roots:
            self._roots[repro.path] = trees.root_there(self.guest, repro)
        return self._roots[repro.path]

    def _run(self, job: Job, turn: Turn | None) -> RunOutput:
        return self.sharing.run(job, turn.group) if turn else self.guest.run(job)

    def _run_leased(self, probed: ProbedStack, job: Job, turn: Turn | None) -> RunOutput:
        """Run the job on a leased device, and on another if that proves sick. Raise if none is left."""
        guest = self.guest
        likely = probed.cards[0] if len(probed.cards) == 1 else guest.last_card
        if likely and not self.sharing.lives:
            guest.prepare(replace(job, env={**job.env, **likely.env}))
        retrying = False
        while True:
            with guest.lease(probed.cards, self._run_id) as card:
                # A retry checks first. If a healthy device then falls sick, the case did it, and must not get another.
                sickness = _sickness(guest, probed, card) if retrying else ""
                if sickness:
                    guest.set_aside(card, self._run_id, sickness)
                    continue
                output = self._run(replace(job, env={**job.env, **card.env}), turn)
                if output.notes["stuck"]:
                    sickness = "holds a process that cannot be killed"
                # A test that fails after others is run again alone, and the device is checked then.
                elif output.observation.exit not in (0, EXIT_SKIP) and not (turn and self.sharing.tests > 1):
                    sickness = _sickness(guest, probed, card)
                    if sickness and self.sharing.lives:  # the card may admit only one process at a time
                        self.sharing.stop()
                        if not turn:
                            continue
                        sickness = _sickness(guest, probed, card)
                if not sickness:
                    return output
                guest.set_aside(card, self._run_id, sickness)
                if retrying:
                    why = f"device {card.name} was healthy before this case, and then {sickness}; it is set aside"
                    return replace(output, observation=replace(output.observation, fault=why))
            retrying = True


def _sickness(guest: Guest, probed: ProbedStack, card: Card) -> str:
    """Run the health check, and return what is wrong with the device, or ""."""
    name = "health_check.py"
    env = {**probed.env, **card.env}
    job = Job(name, {name: probed.health_check}, env=env, timeout=_HEALTH_CHECK_TIME, hooks=probed.hooks)
    check = guest.run(replace(job, any_parent=True)).observation
    if check.clean:
        return ""
    cause = (check.fault or check.message).strip().partition("\n")[0][:200]
    return f"failed its health check ({check.ending}{f': {cause}' if cause else ''})"

"""Asks a stack's guest to run jobs, answer probes and lease devices."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from pytest_kernrepro.engine import preload
from pytest_kernrepro.engine.connection import Connection
from pytest_kernrepro.engine.jobs import Card, Job, RunOutput
from pytest_kernrepro.guest import wire
from pytest_kernrepro.model import KernreproError, Observation, Stack, from_plain

Progress = Callable[[str], None]

#: In a shared process, the check for changed packages takes at most one part in so many of the time.
_CHECK_EVERY = 10


class _Remote:
    """Turns each call of a method into a request."""

    def __init__(self, send: Callable[[wire.Request], Any]) -> None:
        self._send = send

    def __getattr__(self, name: str) -> Any:
        return lambda *args, **kwargs: self._send({"name": name, "args": args, "kwargs": kwargs})


class Guest(contextlib.AbstractContextManager["Guest"]):
    """Connects on first use, and again after the connection was lost. Failures raise `KernreproError`."""

    def __init__(self, stack: Stack, progress: Progress | None = None, snapshot: wire.Snapshot | None = None) -> None:
        self.stack = stack
        self.snapshot = snapshot  # from the last survey of the stack, which may have been another guest's
        self.change = ""  # a sentence, once the stack has been found to differ from the snapshot
        self.overlay = ""  # where its `packages` are, on its machine
        self._progress = progress or (lambda text: None)
        self._connection: Connection | None = None
        self._agent = cast(wire.Agent, _Remote(self._ask))
        self.commands = cast(wire.Commands, _Remote(self._agent.command))
        self._last_used = self._next_check = 0.0
        self.last_card: Card | None = None

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def connected(self) -> bool:
        """Whether the guest is there, and is not about to leave for lack of use."""
        idle = time.monotonic() - self._last_used
        return self._connection is not None and not self._connection.closed and idle < wire.PATIENCE / 2

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def reset(self) -> None:
        """End the guest and forget what the stack held, so that it can be probed again."""
        self.close()
        self.snapshot, self.change = None, ""

    def run(self, job: Job) -> RunOutput:
        """Run the job. If the stack is no longer the one that was surveyed, raise instead of giving its outcome."""
        if self.change:
            raise KernreproError(self.change)
        output = self._run(self._on_wire(job))
        if not output.notes["stuck"]:  # the caller must hear of that, to set the device aside
            self.require_unchanged()
        return output

    def take_turn(self, job: Job, *, is_first: bool) -> RunOutput | None:
        """Run the job as `run` does, in a new shared process or in the living one. Return None if that has gone."""
        if self.change:
            raise KernreproError(self.change)
        answer = self._agent.take_turn(self._on_wire(job), is_first)
        if answer and not answer["notes"]["stuck"] and (began := time.monotonic()) > self._next_check:
            self.require_unchanged()
            # Tests that are much quicker than this check, and so than any install, share one.
            self._next_check = began + _CHECK_EVERY * min(time.monotonic() - began, 0.01)
        return _output(answer) if answer else None

    def finish_shared(self) -> Observation | None:
        answer = self._agent.finish_shared()
        return _output(answer).observation if answer else None

    def holds_files(self, root: str, digests: Mapping[str, str]) -> bool:
        return self._agent.holds_files(root, digests)

    def stop_shared(self) -> None:
        self._agent.stop_shared()

    def require_unchanged(self, edited: str = "") -> None:
        """Raise `KernreproError` if a package or a compiler changed since the survey, or is known to be `edited`."""
        if self.snapshot and not self.change and (path := edited or self._agent.changed(self.snapshot)):
            self.change = (
                f"the stack's packages changed during the run (in {os.path.basename(path)}), so this result belongs "
                "to no one build; run again when nothing, the script included, installs or edits them"
            )
        if self.change:
            raise KernreproError(self.change)

    def prepare(self, job: Job) -> None:
        """Do the job's imports now, so that it need not hold a device for them."""
        sent = self._on_wire(job)
        if not (sent["fresh"] or job.own_env):
            self._agent.prepare(job.env, sent["preload"], sent["deferred"])

    def probes(self, *, imports: Sequence[str] = (), env: wire.Env | None = None, timeout: float = 60) -> wire.Probes:
        """Return the probes, each of which then runs in a process of its own, forked after these imports."""
        job = self._on_wire(Job("", {}, env=env or {}, timeout=timeout, imports=tuple(imports)))
        return cast(wire.Probes, _Remote(lambda request: self._probe({**job, "probe": request}, request["name"])))

    def _probe(self, job: wire.Job, name: str) -> Any:
        output = self._run(job)
        if "value" in output.notes:
            self.snapshot = output.notes.get("snapshot", self.snapshot)
            return output.notes["value"]
        observation = output.observation
        last = observation.fault or "".join(observation.log.strip().splitlines()[-1:])[:400]
        ending = (
            f"did not finish in {job['timeout']:g} s" if observation.timed_out else f"ended with {observation.ending}"
        )
        raise KernreproError(f"the stack's probe `{name}` {ending}{f': {last}' if last else ''}")

    @contextlib.contextmanager
    def lease(self, cards: Sequence[Card], run: str) -> Iterator[Card]:
        """Wait for one of the cards that this run has not set aside, and hold it."""
        # A warm parent has one card's mask, so the card that was used last comes first.
        keys = [card.key for card in sorted(cards, key=lambda card: card != self.last_card)]
        answer = self._agent.acquire(keys, self.stack.slots, run)
        if "aside" in answer:
            reasons = "; ".join(f"device {card.name} {answer['aside'][card.key]}" for card in cards)
            raise KernreproError(f"no healthy device is left: {reasons}")
        self.last_card = next(card for card in cards if card.key == answer["key"])
        try:
            yield self.last_card
        finally:
            if self.connected:
                self._agent.release()

    def set_aside(self, card: Card, run: str, why: str) -> None:
        self._agent.set_aside(card.key, run, why)

    def _on_wire(self, job: Job) -> wire.Job:
        shadows = preload.shadows_a_module(job.files)
        leading = preload.leading_imports(job.files[job.script]) if job.imports is None else job.imports
        leading = () if shadows else leading
        deferred = preload.deferred_imports(job.files, leading) + (".one_test",) * ("one_test" in job.hooks)
        decided = {"fresh": job.fresh or shadows, "preload": leading, "deferred": deferred}
        return cast(wire.Job, {**vars(job), **decided, "memory": self.stack.memory, "probe": None})

    def _run(self, job: wire.Job) -> RunOutput:
        return _output(self._agent.run(job))

    def _ask(self, request: wire.Request) -> Any:
        connection = self._connection if self._connection and self.connected else self._connect()
        try:
            return connection.ask(request)
        finally:
            self._last_used = time.monotonic()

    def _connect(self) -> Connection:
        self.close()
        self._connection = connection = Connection(self.stack, self._progress)
        if self.stack.packages:
            try:
                self.overlay = cast(wire.Agent, _Remote(connection.ask)).provide(self.stack.packages)
            except KernreproError:
                connection.close()  # nothing may run without them
                raise
        return connection


def _output(answer: wire.JobReply) -> RunOutput:
    return RunOutput(from_plain(Observation, answer["observation"]), answer["notes"], answer["ir"])


@contextlib.contextmanager
def bare_probes(stack: Stack) -> Iterator[wire.Probes]:
    """Yield the probes of a stack without installing its `packages`, with time for pip or a large folder."""
    with Guest(replace(stack, packages=())) as guest:
        yield guest.probes(timeout=600)

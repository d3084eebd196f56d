"""Runs a user's command, here or on a stack, with our hooks in every Python process that it starts."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_kernrepro.engine.command.processes import Process, read_processes
from pytest_kernrepro.engine.command.transports import Local, Remote, Transport
from pytest_kernrepro.engine.connection import HOSTS_OWN
from pytest_kernrepro.engine.jobs import Env, Hooks, ProbedStack
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.guest import wire
from pytest_kernrepro.guest.command.keeper import PASSED_ON
from pytest_kernrepro.guest.common import secrets
from pytest_kernrepro.guest.common.channel import RequestError
from pytest_kernrepro.guest.common.output import Log
from pytest_kernrepro.model import KernreproError, Observation

__all__ = ["Finished", "Moment", "Process", "run"]

#: These hooks rewrite a reproducer's source, or read what it left in a case's folder. A command runs unchanged.
_ONLY_FOR_CASES = ("redirect", "devicelogs")


@dataclass(frozen=True)
class Moment:
    """Describes a command while it runs."""

    activity: wire.Activity
    printed: bool  # since the last moment
    signals: tuple[int, ...]  # all that were sent to it through us so far


@dataclass(frozen=True)
class Finished:
    """Holds how a command ended, and what its processes recorded."""

    code: int  # as `subprocess` gives it: the exit status, or the negative number of a signal
    observation: Observation  # the same ending, with the log
    processes: tuple[Process, ...]  # those that imported torch, Triton or JAX, the earliest first
    signals: tuple[int, ...]  # those that were sent to it through us, as by Ctrl-C
    pulse: int  # above 0 if any hook counted a launch
    is_mid_line: bool = False  # its output has left a line open on our standard error


def run(
    argv: Sequence[str],
    hooks: Hooks,
    *,
    into: Path,
    runner: Runner | None = None,
    stdout_to_stderr: bool = False,
    empty_caches: bool = False,
    hangs: Callable[[Moment], bool] = lambda moment: False,
) -> Finished:
    """Run the command to its end, and leave its processes' files in the new or empty folder `into`.

    With a `runner` it gets that stack's Python, environment, hooks and devices. Without one it runs as it would from
    the shell. `hangs` is asked several times a second, and the command is killed when it says so.
    """
    with contextlib.ExitStack() as held:
        place: wire.CommandPlace = {"env": dict(os.environ), "python": ""}
        if runner:
            probed = runner.probed
            held.callback(_let_go, runner)
            runner.guest.commands.hold([card.key for card in probed.cards], runner.stack.slots, os.urandom(8).hex())
            place = runner.guest.commands.place(_stack_env(runner, probed))
            hooks = {**_stack_hooks(probed), **hooks}
            empty_caches |= runner.stack.mode == "compile"  # What a stand-in driver built must not reach real runs.
        command: wire.Command = {"argv": argv, "hooks": hooks, "empty_caches": empty_caches, **place}
        log, outputs = Log(), (2 if stdout_to_stderr else 1, 2)
        signals = held.enter_context(_noting_signals())
        transport: Transport
        if runner and runner.stack.launcher:
            transport = Remote(runner.guest, command, into.absolute(), outputs)
        else:
            transport = held.enter_context(Local(runner.guest if runner else None, command, into.absolute(), outputs))
        try:
            code, hung, pulse = _follow(transport, log, signals, hangs)
        except RequestError as error:
            raise KernreproError(str(error)) from None
    text = secrets.redact(secrets.redact(log.text(), os.environ), place["env"])
    observation = _observation(code, hung, text)
    return Finished(code, observation, read_processes(into), tuple(signals), pulse, transport.is_mid_line)


def _stack_hooks(probed: ProbedStack) -> Hooks:
    hooks = probed.hooks.copy()
    for name in _ONLY_FOR_CASES:
        hooks.pop(name, None)  # type: ignore[misc]
    if "device" in hooks:
        hooks["device"] = {**hooks["device"], "in_command": True}
    if "compiling" in hooks:
        hooks["job_checks"] = {}
    return hooks


def _stack_env(runner: Runner, probed: ProbedStack) -> Env:
    """Return the stack's variables. A command sees all of the stack's cards, since it may start a rank on each."""
    masks = {name for card in probed.cards for name in card.env}
    cards = {name: ",".join(card.env[name] or "" for card in probed.cards) for name in masks}
    # The guest is started without these, which a local command had from the user.
    users = {name: os.environ[name] for name in os.environ.keys() - runner.stack.env if name.startswith(HOSTS_OWN)}
    return {**({} if runner.stack.launcher else users), **probed.env, **cards}


def _let_go(runner: Runner) -> None:
    if runner.guest.connected:
        with contextlib.suppress(KernreproError):
            runner.guest.commands.finish()


@contextlib.contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """Yield a list to which each signal for this process is added, in place of its usual effect."""
    received: list[int] = []
    can_catch = threading.current_thread() is threading.main_thread()
    caught = [number for number in PASSED_ON if can_catch and signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, lambda number, frame: received.append(number)) for number in caught}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _follow(
    transport: Transport, log: Log, signals: list[int], hangs: Callable[[Moment], bool]
) -> tuple[int, bool, int]:
    """Return the command's return code, whether it was killed as a hang, and its last pulse."""
    passed_on, hung = 0, False
    while True:
        new = signals[passed_on:]
        passed_on += len(new)
        printed, activity, code = transport.poll([*new, *([signal.SIGKILL] if hung else [])])
        log.add(printed)
        if code is not None:
            return code, hung, activity["pulse"]
        hung = hung or hangs(Moment(activity, bool(printed), tuple(signals)))


def _observation(code: int, hung: bool, log: str) -> Observation:
    if hung:
        return Observation(timed_out=True, log=log)
    if code >= 0:
        return Observation(exit=code, log=log)
    names = {each.value: each.name for each in signal.Signals}
    return Observation(signal=names.get(-code, f"SIG{-code}"), log=log)

"""Runs a command on a stack, and lists the kernels that it compiles."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_kernrepro import vendors
from pytest_kernrepro.engine import command
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.guest.command.keeper import is_assignment
from pytest_kernrepro.guest.common import secrets
from pytest_kernrepro.guest.wire import InventorySettings
from pytest_kernrepro.history.inventory import Inventory
from pytest_kernrepro.history.writer import now
from pytest_kernrepro.model import KernreproError, Stack
from pytest_kernrepro.tools.kernels.listing import Listing, listing_of
from pytest_kernrepro.tools.kernels.progress import Progress
from pytest_kernrepro.vendors import switches


@dataclass(frozen=True)
class Request:
    argv: Sequence[str]
    timeout: float  # for one compile
    with_launches: bool  # so that reproducers can be written
    stdout_to_stderr: bool


def require_a_compiler(stack: Stack) -> None:
    if stack.mode == "interpret":
        raise KernreproError(
            f"stack {stack.name!r} runs Triton's interpreter, which compiles nothing: give --device a stack with "
            "`mode: compile`, which needs no GPU, or one with a real device. `kernrepro init` writes a matrix"
        )


def list_kernels(request: Request, runner: Runner, scratch: Path, expected: int, say: Callable[[str], None]) -> Listing:
    """Run the command. `expected` is how many variants it compiled last time, or 0."""
    stack = runner.stack
    assigned = dict(word.split("=", 1) for word in request.argv if is_assignment(word))
    env = {**os.environ, **stack.env, **assigned}
    words = tuple(secrets.redact(secrets.redact(word, os.environ), env) for word in request.argv)
    empty = Inventory(stack.name, command=words, time=now(), configs=stack.configs)
    try:
        probed = runner.probed
    except KernreproError as error:
        return Listing(replace(empty, gaps=(f"The stack could not be probed: {error}",)))
    settings: InventorySettings = {
        "target": probed.hooks.get("compiling"),
        "timeout": request.timeout,
        "variables": switches.launch_patterns(vendors.get(stack.vendor)) if request.with_launches else None,
    }
    finished = command.run(
        request.argv,
        {"inventory": settings},
        into=scratch,
        runner=runner,
        stdout_to_stderr=request.stdout_to_stderr,
        empty_caches=True,
        hangs=Progress(expected, request.timeout, lambda text: say(f"{stack.name}: {text}")).watch,
    )
    return listing_of(finished, empty, probed.build, env)

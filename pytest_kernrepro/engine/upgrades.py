"""Keeps each result under the build that gave it, when a stack's packages change in the middle of a run."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

from pytest_kernrepro.engine.client import Guest
from pytest_kernrepro.engine.jobs import ProbedStack
from pytest_kernrepro.guest.wire import is_tree
from pytest_kernrepro.model import KernreproError, Result

_MOST_TRIES = 3


def on_one_build(guest: Guest, judge: Callable[[], Result]) -> Result:
    """Call `judge` until the stack stays the same throughout, or else return its last `error`.

    After a change the guest is reset, which ends the warm parents that hold the old modules. `judge` must then probe.
    """
    for _ in range(_MOST_TRIES):
        if guest.change:
            guest.reset()
        result = judge()
        if result.verdict == "skip" and not result.runs:  # the package that it needs may have been installed since
            with contextlib.suppress(KernreproError):
                guest.require_unchanged()
        if not guest.change:
            return result
    return replace(result, verdict="error", reason=guest.change)


def require_same_sources(guest: Guest, probed: ProbedStack) -> None:
    """Raise `KernreproError` if the source trees and patches no longer have the build's hashes.

    The check after each run is quicker, and misses a tree's settings and an installed package's inner modules.
    """
    surveyed = {(name, value) for name, value in probed.build.compilers.items() if is_tree(name)}
    for name, _ in sorted(surveyed ^ guest.probes(env=probed.env, timeout=300).source_hashes().items()):
        guest.require_unchanged(edited=name)

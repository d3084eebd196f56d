"""Keeps track of what has compiled and what has failed to, and of what that means for the run."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import sys
from typing import Any, Callable, Iterator

from ...case import notes
from ...wire import EXIT_SKIP

_EXPECTED_A_FAILURE = "the script needs values that no kernel computed: it expects a check on them to fail"

_compiles = itertools.count()
_started = itertools.count(1)
#: How many kernels have been compiled.
kernels = 0
#: Failures of the compiler. A script that catches one does not thereby compile.
failures: list[Exception] = []
#: Kernels rejected for their source or their size, which a script may expect and catch.
rejections: list[Exception] = []
#: The places in the script that await a failure, and whether a check has been skipped since.
_awaiting: dict[str, bool] = {}
#: Those where a check was skipped, and the exit status will tell whether it was meant to fail.
_perhaps_missed: set[str] = set()


class KernelIR:
    """Stores the IR of one kernel's way through a compiler."""

    def __init__(self, name: str) -> None:
        self.name = re.sub(r"[^\w.-]", "_", name)[:80]
        self.folder = os.path.join(notes.ir_folder(), f"{next(_started):03}-{self.name}")

    def keep(self, stage: str, text: str) -> None:
        os.makedirs(self.folder, exist_ok=True)
        with open(os.path.join(self.folder, f"{self.name}.{stage}"), "w", encoding="utf-8", errors="replace") as file:
            file.write(text)


def count_kernel() -> None:
    global kernels
    kernels += 1
    notes.note(kernels=kernels)


def forget_test() -> None:
    global kernels
    kernels = 0
    for kept in (failures, rejections, _awaiting, _perhaps_missed):
        kept.clear()


def check_skipped() -> None:
    """Count the caught rejections as failures: the skipped check may have been how the script would notice them."""
    failures.extend(rejections)
    rejections.clear()
    _awaiting.update(dict.fromkeys(list(_awaiting), True))


def await_failure(place: str) -> None:
    _awaiting[place] = False


def expected_failure_missed(place: str) -> None:
    """Note a fault if the script is about to fail because a check that it expected to fail was skipped."""
    if _awaiting.pop(place, False):
        notes.note(fault=_EXPECTED_A_FAILURE)


def expected_failure_perhaps_missed(place: str) -> None:
    if _awaiting.pop(place, False):
        _perhaps_missed.add(place)


def exits_badly(status: Any) -> None:
    if _perhaps_missed and not failures and status != EXIT_SKIP:
        notes.note(fault=_EXPECTED_A_FAILURE)


@contextlib.contextmanager
def compiling(is_rejection: Callable[[Exception], object] = lambda error: False) -> Iterator[None]:
    """Record how a compile ends. A forked child may abort unseen, so it also notes each compile that it begins."""
    key = f"{os.getpid()}.{next(_compiles)}"

    def unfinished(value: bool) -> None:
        if os.getpid() != notes.pid:
            notes.note(unfinished={key: value})

    unfinished(True)
    try:
        yield
    except Exception as error:
        if is_rejection(error):
            rejections.append(error)
            unfinished(False)
        else:
            failures.append(error)
        raise
    unfinished(False)


@contextlib.contextmanager
def tuning_trial() -> Iterator[None]:
    """Surround an autotuner's trial of one configuration, which may be rejected but may not fail."""
    failed, rejected_before = len(failures), len(rejections)
    yield
    del rejections[rejected_before:]
    if failures[failed:]:
        raise failures[failed]


def refuse_clean_exit() -> None:
    if failures:
        print("kernrepro: the script went on after this failure of the compiler", file=sys.stderr)
        raise failures[0]


def note_unknown_internals(package: Any, error: Exception) -> None:
    release = f"{package.__name__} {getattr(package, '__version__', '')}".strip()
    notes.note(fault=f"compile mode does not know the internals of {release} ({type(error).__name__}: {error})")

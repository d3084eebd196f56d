"""What has been compiled, what has failed to compile, and what that means for the run."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import sys
from typing import Any, Callable, Iterator

from ...case import notes
from ...case.giveup import EXIT_SKIP

_MISSED = "the script needs values that no kernel computed: it expects a check on them to fail"

_CASE = os.getpid()
_trips = itertools.count()
_started = itertools.count(1)
_finished = itertools.count(1)
#: Failures of the compiler. A script that catches one does not thereby compile.
failures: list[Exception] = []
#: Kernels turned down for their source or their size, which a script may expect and catch.
_rejections: list[Exception] = []
#: The places in the script that await a failure, and whether a check has been passed over since.
_awaiting: dict[str, bool] = {}
#: Those where a check was passed over, and the exit status will tell whether it was meant to fail.
_perhaps_missed: set[str] = set()


class Kernel:
    """Where the IR of one trip through a compiler is kept."""

    def __init__(self, name: str) -> None:
        self.name = re.sub(r"[^\w.-]", "_", name)[:80]
        self.folder = os.path.join(notes.ir_folder(), f"{next(_started):03}-{self.name}")

    def keep(self, stage: str, text: str) -> None:
        os.makedirs(self.folder, exist_ok=True)
        with open(os.path.join(self.folder, f"{self.name}.{stage}"), "w", encoding="utf-8", errors="replace") as file:
            file.write(text)


def compiled() -> None:
    notes.note(kernels=next(_finished))


def rejected(error: Exception) -> None:
    _rejections.append(error)


def check_passed_over() -> None:
    """The check that was not made may have been how the script would notice a rejected kernel."""
    failures.extend(_rejections)
    _rejections.clear()
    _awaiting.update(dict.fromkeys(list(_awaiting), True))


def await_failure(place: str) -> None:
    _awaiting[place] = False


def miss_failure(place: str) -> None:
    """The script will fail now, because a check did not. That is our doing if we passed one over."""
    if _awaiting.pop(place, False):
        notes.note(fault=_MISSED)


def miss_failure_if_status_says(place: str) -> None:
    if _awaiting.pop(place, False):
        _perhaps_missed.add(place)


def exits_badly(status: Any) -> None:
    if _perhaps_missed and not failures and status != EXIT_SKIP:
        notes.note(fault=_MISSED)


@contextlib.contextmanager
def compiling(is_rejection: Callable[[Exception], object] = lambda error: False) -> Iterator[None]:
    """A child that the script forked has its own `failures`, and may abort unseen. So it notes what it has begun."""
    trip = f"{notes.UNFINISHED}{os.getpid()}.{next(_trips)}"

    def unfinished(value: bool) -> None:
        if os.getpid() != _CASE:
            notes.note(**{trip: value})

    unfinished(True)
    try:
        yield
    except Exception as error:
        if is_rejection(error):
            rejected(error)
            unfinished(False)
        else:
            failures.append(error)
        raise
    unfinished(False)


@contextlib.contextmanager
def trial() -> Iterator[None]:
    """Surrounds an autotuner's trial of one configuration, which may be turned down but may not fail."""
    failed, turned_down = len(failures), len(_rejections)
    yield
    del _rejections[turned_down:]
    if failures[failed:]:
        raise failures[failed]


def refuse_clean_exit() -> None:
    if failures:
        print("kernrepro: the script went on after this failure of the compiler", file=sys.stderr)
        raise failures[0]


def unknown_internals(package: Any, error: Exception) -> None:
    release = f"{package.__name__} {getattr(package, '__version__', '')}".strip()
    notes.note(fault=f"compile mode does not know the internals of {release} ({type(error).__name__}: {error})")

"""Holds an xfail file while it is edited, with what there is to say about each edit."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_kernrepro import vendors
from pytest_kernrepro.corpus import edit, xfail_file
from pytest_kernrepro.corpus.xfail_file import XfailFile
from pytest_kernrepro.history.records import ResultRef
from pytest_kernrepro.model import Condition, Entry, KernreproError

_FIRST_LINE = "# Known failures of the tests, one entry for each bug. Give each a `title` and a `url`.\n"


class RedTest(NamedTuple):
    name: str  # its node id
    ref: ResultRef


class Draft:
    def __init__(self, file: XfailFile) -> None:
        self.file = file
        self.accepted: list[str] = []
        self.refused: list[str] = []

    def add_entry(self, entry: Entry) -> None:
        self._become(edit.add_entry(self.file.text or _FIRST_LINE, entry, is_toml=True))

    def add_fixed(self, index: int, condition: Condition) -> None:
        self._become(edit.add_fixed(self.file.text, index, condition, is_toml=True))

    def set_cases(self, index: int, cases: Sequence[str]) -> None:
        """Give an entry these globs, or remove it if there are none."""
        text = self.file.text
        self._become(
            edit.set_cases(text, index, cases, is_toml=True) if cases else edit.remove_entry(text, index, is_toml=True)
        )

    def _become(self, text: str) -> None:
        self.file = xfail_file.parse(text, self.file.path, vendors.distributions())

    @contextlib.contextmanager
    def step(self, tests: Sequence[RedTest]) -> Iterator[list[str]]:
        """Make all the edits for these tests, or none. Notes go into the list, and a `KernreproError` is a refusal."""
        before = self.file
        notes: list[str] = []
        try:
            yield notes
        except KernreproError as error:
            self.file = before
            self.refuse(tests, str(error))
        else:
            self.accepted += [f"{_in_words(tests)}: {note}" for note in notes]

    def refuse(self, tests: Sequence[RedTest], reason: str) -> None:
        self.refused.append(f"{_in_words(tests)}: {reason}")


def _in_words(tests: Sequence[RedTest]) -> str:
    more = len({test.name for test in tests}) - 1
    tracks = ", ".join(dict.fromkeys(test.ref.batch.track for test in tests))
    return f"{tests[0].name} and {more:,} more on {tracks}" if more else f"{tests[0].name} on {tracks}"

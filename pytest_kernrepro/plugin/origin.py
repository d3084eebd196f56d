"""Decides from how a file was selected whether it runs as a script, as tests, or not at all."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from pytest_kernrepro import corpus
from pytest_kernrepro.corpus import project
from pytest_kernrepro.corpus.files import read_source
from pytest_kernrepro.model import KernreproError, Repro

_OUR_HEADER = re.compile(r"^#[ \t]*(\[+[ \t]*)?tool\.kernrepro\b", re.MULTILINE)


@dataclass(frozen=True)
class Origin:
    """Records how this run came to collect a file."""

    path: Path  # the corpus's own, if the user named one of its files through a link
    id: str
    suite: Path | None  # the named folder that holds it, if pytest finds tests there
    names_a_test: bool  # the user gave a node id such as `file.py::test_one`

    def runs_as_tests(self, repro: Repro) -> bool:
        """Return whether pytest imports the file. In a suite or for a node id it does, so `__main__` is ignored."""
        return self.names_a_test or bool(self.suite_that_decides(repro)) or corpus.holds_tests(repro)

    def suite_that_decides(self, repro: Repro) -> Path | None:
        """Return the suite whose configuration may leave the file out. A file with our header always runs."""
        return None if _OUR_HEADER.search(repro.source) else self.suite


def belongs_to_suite(path: Path) -> bool:
    """Return whether a file of a suite may have cases: pytest looks for tests in it, or it has our header."""
    if project.project_of(path.parent).names_tests(path):
        return True
    try:
        return path.name != "__init__.py" and bool(_OUR_HEADER.search(read_source(path)))
    except KernreproError:
        return False

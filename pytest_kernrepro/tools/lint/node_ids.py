"""Finds the globs of an xfail file that match no test, from the tests' source and the recorded results."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pytest_kernrepro.corpus import project
from pytest_kernrepro.corpus.outside import Ids
from pytest_kernrepro.corpus.xfail_file import XfailFile
from pytest_kernrepro.engine.testfiles import WHOLE_FILE
from pytest_kernrepro.files.text import quoted, suggest
from pytest_kernrepro.history import folder, latest
from pytest_kernrepro.matrix.load import Matrix
from pytest_kernrepro.rules import globs

_BOUND_NAME = re.compile(r"(?:\b(?:def|class|import|as) +|^[ \t]*(?=\w+ *[=,])|, *(?=[Tt]est))(\w+)", re.MULTILINE)
#: With one of these, a file can have tests whose names are not in its source.
_MAKES_TESTS = re.compile(
    r"\b(?:globals|locals|setattr|exec)\(|import +\*|parameterized|^class Test\w*\((?!(?:\w+\.)?TestCase\))",
    re.MULTILINE,
)


class Unmatched(NamedTuple):
    why: str
    is_certain: bool  # only a stack can list tests, so some are known from their results alone


class NodeIds:
    """Knows the tests that an xfail file may name."""

    def __init__(self, file: XfailFile, matrix: Matrix) -> None:
        self._file = file
        self._files_under = cache(self._find_files)
        self._source = cache(project.text_in)
        self._names = cache(lambda path: set(_BOUND_NAME.findall(self._source(path))))
        self._by_function = _recorded_tests(file, matrix)
        self._recorded = {name: None for names in self._by_function.values() for name in names}

    def unmatched(self, glob: str) -> Unmatched | None:
        """Return why the glob matches no test, or None if it may match one."""
        files = self._files(glob)
        if not files:
            hint = suggest(glob.partition("::")[0], self._files_under(self._file.path.parent))
            return Unmatched(f"no file has that path from here{f'; {hint}' * hint.endswith('?')}", True)
        if "*" not in glob and not glob.partition("::")[2]:
            return Unmatched(f"write {quoted(glob.rstrip(':') + '::*')} for all the tests of that file", True)
        missing = self._missing_name(glob.partition("::")[2], files)
        if missing and not any(_MAKES_TESTS.search(self._source(path)) for path in files):
            return Unmatched(missing, True)
        function = globs.function_of(glob)
        alike = self._recorded if "*" in function else self._by_function.get(function, {})
        if glob in alike or ("*" in glob and globs.matching([glob], alike)):
            return None
        if alike and "[" not in glob and "*" not in glob:
            return Unmatched(f"that function has parameters, so write {quoted(glob + '[*]')}", True)
        if alike and ("*" not in function or "::" not in glob):
            return Unmatched(f"none of the tests in the results has such an id; {suggest(glob, alike)}", False)
        return Unmatched(missing, False) if missing else None

    def _files(self, glob: str) -> list[Path]:
        """Return the files whose node ids can start as the glob does."""
        part = glob.partition("::")[0]
        if "*" not in part:
            path = self._file.path.parent / part
            is_as_pytest_writes_it = os.path.normpath(part) == part and not os.path.isabs(part)
            return [path] if os.path.isfile(path) and is_as_pytest_writes_it else []
        start = part.partition("*")[0]
        files = self._files_under(Path(os.path.normpath(self._file.path.parent / os.path.dirname(start))))
        # Without `::`, what follows a `*` may belong to a test's name.
        return [files[name] for name in globs.matching([part if "::" in glob else f"{start}*"], files)]

    def _find_files(self, start: Path) -> dict[str, Path]:
        paths = (path for path in project.files_under(start) if path.suffix == ".py")
        return {self._file.prefix_of(path).removesuffix("::"): path for path in paths}

    def _missing_name(self, test: str, files: Sequence[Path]) -> str:
        """Return which of the classes and functions before the glob's first `*` the files lack, or ""."""
        spelt, star, _ = test.partition("[")[0].partition("*")
        *whole, start = spelt.split("::") if star else [*spelt.split("::"), ""]
        names = {WHOLE_FILE}.union(*map(self._names, files))
        missing = [part for part in whole if part and part not in names]
        missing += [] if any(name.startswith(start) for name in names) else [f"{start}*"]
        tests = sorted(name for name in names if name.lower().startswith("test"))
        return f"the source has no {quoted(missing[0])}; {suggest(missing[0], tests)}" if missing else ""


def _recorded_tests(file: XfailFile, matrix: Matrix) -> dict[str, dict[str, None]]:
    """Return the node ids in the results by function, without the functions that are known to have run in part."""
    history = folder.load(matrix.results)
    prefixes = {id: file.prefix_of(path) for id, path in Ids(matrix.repros, matrix.results).paths().items()}
    tests: dict[str, dict[str, None]] = defaultdict(dict)
    variants: dict[str, int] = {}
    for cell in latest.cells(history):
        state = cell.ref.state
        if state.repro in prefixes:
            name = prefixes[state.repro] + state.case
            tests[function := globs.function_of(name)][name] = None
            if function not in variants and (state.bug or state.signature):
                variants[function] = history.line(cell.ref).get("variants", 0)
    return {function: names for function, names in tests.items() if len(names) >= variants.get(function, 0)}

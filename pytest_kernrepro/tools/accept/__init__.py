"""Proposes edits to headers and xfail files from recorded results, for `kernrepro accept`."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.corpus import project, xfail_file
from pytest_kernrepro.corpus.block import find_block
from pytest_kernrepro.corpus.outside import Ids
from pytest_kernrepro.files.text import quoted, suggest
from pytest_kernrepro.history import latest
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import Cell
from pytest_kernrepro.matrix.load import Matrix
from pytest_kernrepro.model import KernreproError, Repro
from pytest_kernrepro.tools.accept import suite
from pytest_kernrepro.tools.accept.propose import Proposal, is_red, propose
from pytest_kernrepro.tools.accept.repro_history import ReproHistory
from pytest_kernrepro.tools.accept.suite.results import RecordedFile, SuiteResults


def find_scripts(names: Sequence[str], matrix: Matrix, results: Path) -> dict[str, Path]:
    """Return the named scripts by id, or else the corpus and the test files that have run.

    The package's own reproducers are never offered.
    """
    ids = Ids(matrix.repros, results)
    own = {id: path for id, path in sorted(ids.paths().items()) if _is_offered(path, matrix)}
    if not (names or own or matrix.path):
        raise KernreproError("no matrix.yaml here or above: give --matrix, or name the scripts or tests to edit")
    scripts = {} if names else own
    for name in names:
        path = Path(os.path.abspath(name))
        found = {id: own[id] for id in own if id == name or fnmatchcase(id, name) or id.startswith(f"{name}/")}
        if not found and path.exists():
            folder, paths = (path, corpus.discover(path)) if path.is_dir() else (None, [path])
            found = {ids.of(each, folder): each for each in paths}
        if not found:
            raise KernreproError(f"there is no reproducer {quoted(name)}: {suggest(name, own)}")
        scripts.update(found)
    return scripts


def _is_offered(path: Path, matrix: Matrix) -> bool:
    if path.is_relative_to(matrix.repros):
        return matrix.path is not None
    return path.is_file() and project.project_of(path.parent).names_tests(path)


def propose_all(
    scripts: Mapping[str, Path], history: History, matrix: Matrix, stacks: Collection[str] | None
) -> tuple[list[Proposal], list[str]]:
    """Return a proposal for each file that a red result bears on, and the reason for each refusal."""
    if not history.batches:
        raise KernreproError(f"there are no results in {history.folder}: run the reproducers first, or give --results")
    proposals: list[Proposal] = []
    refused: list[str] = []
    suites: dict[Path, list[RecordedFile]] = defaultdict(list)
    for file in _recorded_files(scripts, history, matrix, refused):
        if file.xfail_path:
            suites[file.xfail_path].append(file)
        if file.is_named and file.has_own_entries:
            proposals.append(_for_header(file, history, matrix, stacks))
    for path, files in suites.items():
        known = xfail_file.load(path, vendors.distributions())
        proposals.append(suite.propose(known, SuiteResults(known, files, history, matrix.stacks.values()), stacks))
    return proposals, [*refused, *(reason for proposal in proposals for reason in proposal.refused)]


def _recorded_files(
    scripts: Mapping[str, Path], history: History, matrix: Matrix, refused: list[str]
) -> Iterator[RecordedFile]:
    """Yield the named files that have a red result, and the other files that an xfail file has entries for."""
    paths = {**Ids(matrix.repros, history.folder).paths(), **scripts}
    for id, group in groupby(latest.cells(history), key=lambda cell: cell.ref.state.repro):
        cells = list(group)
        is_named = id in scripts and any(map(is_red, cells))
        try:
            if not (is_named or (id in paths and _has_entries_in_xfail_file(paths[id], matrix))):
                continue
            repro = corpus.load(paths[id], id, vendors.distributions())
            script = history.hash_of(corpus.script_of(repro, corpus.files_of(repro)))
        except KernreproError as error:
            refused += [str(error)] if is_named else []
            continue
        home = _xfail_path(repro, cells, matrix)
        yield RecordedFile(repro, script, cells, is_named, home, not home or _has_our_header(repro))


def _has_entries_in_xfail_file(path: Path, matrix: Matrix) -> bool:
    found = xfail_file.locate(path, matrix.xfail)
    return bool(found and xfail_file.load(found, vendors.distributions()).entries_for(path))


def _has_our_header(repro: Repro) -> bool:
    block = find_block(repro.source, repro.path)
    return block is not None and "kernrepro" in block.data().get("tool", {})


def _xfail_path(repro: Repro, cells: Sequence[Cell], matrix: Matrix) -> Path | None:
    """Return a test file's xfail file. Outside the corpus, that may be a new one in the root of its project."""
    if not (any(cell.ref.state.bug or cell.ref.state.signature for cell in cells) or corpus.holds_tests(repro)):
        return None
    found = xfail_file.locate(repro.path, matrix.xfail)
    if found or repro.path.is_relative_to(matrix.repros):
        return found
    return project.project_of(repro.path.parent).root / xfail_file.NAME


def _for_header(file: RecordedFile, history: History, matrix: Matrix, stacks: Collection[str] | None) -> Proposal:
    repro = file.repro
    past = ReproHistory(history, file.cells, {repro.id: file.script}, matrix.stacks.values())
    if file.xfail_path or corpus.holds_tests(repro):
        repro = past.with_recorded_tests(xfail_file.with_entries(repro, matrix.xfail, vendors.distributions()))
    return propose(repro, past, stacks)

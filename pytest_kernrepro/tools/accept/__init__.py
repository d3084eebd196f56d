"""Proposes edits to headers from recorded results, for `kernrepro accept`."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.corpus.outside import Ids
from pytest_kernrepro.files.text import quoted, suggest
from pytest_kernrepro.history import latest
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.matrix.load import Matrix
from pytest_kernrepro.model import KernreproError
from pytest_kernrepro.tools.accept.propose import Proposal, is_red, propose
from pytest_kernrepro.tools.accept.repro_history import ReproHistory


def find_scripts(names: Sequence[str], matrix: Matrix, results: Path) -> dict[str, Path]:
    """Return the named scripts by id, or the whole corpus. The package's own reproducers are never offered."""
    if not names and not matrix.path:
        raise KernreproError("no matrix.yaml here or above: give --matrix, or name the scripts to edit")
    own = {corpus.repro_id(path, matrix.repros): path for path in corpus.discover(matrix.repros) if matrix.path}
    scripts = {} if names else own
    for name in names:
        path = Path(os.path.abspath(name))
        found = {id: own[id] for id in own if id == name or fnmatchcase(id, name) or id.startswith(f"{name}/")}
        if not found and path.exists():
            folder, paths = (path, corpus.discover(path)) if path.is_dir() else (None, [path])
            ids = Ids(matrix.repros, results)
            found = {ids.of(each, folder): each for each in paths}
        if not found:
            raise KernreproError(f"there is no reproducer {quoted(name)}: {suggest(name, own)}")
        scripts.update(found)
    return scripts


def propose_all(
    scripts: Mapping[str, Path], history: History, matrix: Matrix, stacks: Collection[str] | None
) -> tuple[list[Proposal], list[str]]:
    """Return a proposal for each script that has a red result, and the reason for each refusal."""
    if not history.batches:
        raise KernreproError(f"there are no results in {history.folder}: run the reproducers first, or give --results")
    proposals, refused = [], []
    for id, group in groupby(latest.cells(history), key=lambda cell: cell.ref.state.repro):
        cells = list(group)
        if id not in scripts or not any(map(is_red, cells)):
            continue
        try:
            repro = corpus.load(scripts[id], id, vendors.distributions())
            script = history.hash_of(corpus.script_of(repro, corpus.files_of(repro)))
            past = ReproHistory(history, cells, script, matrix.stacks.values())
            repro = past.with_recorded_tests(repro) if corpus.holds_tests(repro) else repro
        except KernreproError as error:
            refused.append(str(error))
            continue
        proposals.append(propose(repro, past, stacks))
        refused += proposals[-1].refused
    return proposals, refused

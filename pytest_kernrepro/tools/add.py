"""Puts a failing script into the corpus, with the signature of its failure."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_kernrepro import corpus
from pytest_kernrepro.corpus import edit, ir
from pytest_kernrepro.corpus.files import read_source, script_in
from pytest_kernrepro.engine.drafts import Draft
from pytest_kernrepro.engine.testcopies import require_conftests
from pytest_kernrepro.files.text import quoted, write_atomic
from pytest_kernrepro.guest.common import carried
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import cells
from pytest_kernrepro.history.records import FAILING
from pytest_kernrepro.logs.derive import is_silent
from pytest_kernrepro.logs.generic import identifies
from pytest_kernrepro.matrix.load import Matrix
from pytest_kernrepro.model import KernreproError, Repro, Signature
from pytest_kernrepro.rules.signature import matches

_ID = re.compile(r"[^\W_][\w.+-]{0,99}(?:/[^\W_][\w.+-]{0,99})*")
_SUFFIX = re.compile(r"\.(?:py|ipynb|md|ttir|ttgir|mlir|log)$")
#: Endings that are seldom a stack's doing, and what to look at.
_OWN_MISTAKES = {
    "NameError": "check that the script is whole",
    "FileNotFoundError": "check that its data files lie beside it",
    "ImportError": "check that it was written for this release",
    "exit 2": "if it needs arguments, declare a case with `args`",
}


def destination(matrix: Matrix, name: str, repro: Repro) -> Path:
    """Return where the reproducer goes. Ask before the script runs, which may take minutes."""
    if matrix.path is None:
        raise KernreproError("there is no corpus here: start one with `kernrepro init`, or name one with --matrix")
    path = matrix.repros / f"{re.sub(_SUFFIX, '', name)}.py"
    if not _ID.fullmatch(name) or not corpus.is_repro(path, matrix.repros):
        raise KernreproError(
            f"{quoted(name)} cannot be a reproducer's id: give --name something like mamba/layer_norm, "
            "of letters, digits and _ . + -, where each part starts with a letter or a digit"
        )
    if ir.held_by(repro):
        path = path.with_suffix(ir.suffix_of(repro.path))
    if os.path.lexists(path) and not (path.exists() and path.samefile(repro.path)):
        raise KernreproError(f"{path} exists already: choose another --name, or add that file to give it another entry")
    return path


def doubts(draft: Draft, others: Iterable[Repro], history: History) -> Iterator[str]:
    """Yield the reasons why this may be no bug, or why the signature may not tell it from another."""
    signature = draft.entry.signature
    if advice := _OWN_MISTAKES.get(draft.failure.ending):
        yield f"{draft.failure.ending} is more often a mistake in the script than a bug: {advice}"
    if is_silent(draft.failure) or not identifies(signature):
        yield (
            f"the output does not say why it failed, so it cannot tell this bug from another {draft.failure.ending}: "
            "print a line just before the step that fails, or a wrong value, and have `match` hold it"
        )
    twins = {other.id for other in others for entry in other.entries if _covers_both(entry.signature, signature, draft)}
    for ref in (cell.ref for cell in cells(history) if cell.ref.state.verdict in FAILING):
        failure = history.result(ref).observation if ref.state.ending == draft.failure.ending else None
        if failure and matches(signature, failure):
            twins.add(ref.state.repro)
    if named := sorted(twins - {draft.repro.id}):
        yield f"the output cannot tell this bug from {', '.join(named)}: check that it is not the same one"


def _covers_both(theirs: Signature, ours: Signature, draft: Draft) -> bool:
    """Return whether their signature takes this failure for their bug, or differs only in the kernel's name."""
    same_cause = bool(ours.match) and "Assertion " in ours.match[0] and theirs.match[:1] == ours.match[:1]
    try:
        return same_cause or matches(theirs, draft.failure)
    except KernreproError:  # their regex never finishes, which their own run reports
        return False


def write(draft: Draft, path: Path) -> list[Path]:
    """Write the script and the files that it needs, or none of them. Return the paths of those files."""
    files = corpus.own_files(draft.repro)
    require_conftests(draft.repro, path, files)
    del files[draft.repro.path.name]
    new = {path.parent / name: text for name, text in files.items() if not (path.parent / name).exists()}
    for name, text in files.items():
        there = path.parent / name
        if there == path or (there not in new and _content(there) != text):
            raise KernreproError(f"{there} differs from the script's own {name}: choose a --name in another folder")
    if path.exists():  # It is being added to itself, so its files are there.
        edit.save(path, script_in(read_source(path), path), draft.repro.source)
        return []
    for there, text in new.items():
        write_atomic(there, carried.bytes_of(text))
        if os.access(draft.repro.path.parent / there.relative_to(path.parent), os.X_OK):
            there.chmod(0o755)
    held = ir.held_by(draft.repro)
    write_atomic(path, ir.with_header_of(draft.repro.source, held, path) if held else draft.repro.source)
    return list(new)


def _content(path: Path) -> str:
    return read_source(path) if path.suffix == ".py" else carried.text_of(path.name, path.read_bytes())

"""`kernrepro accept`"""

from __future__ import annotations

import argparse
import difflib
import os
import sys
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.cli import options, query
from pytest_kernrepro.corpus import edit
from pytest_kernrepro.corpus.outside import Ids
from pytest_kernrepro.files.text import UNPRINTABLE, quoted, shown_path, suggest
from pytest_kernrepro.history import folder, latest
from pytest_kernrepro.history.display import count, one_line
from pytest_kernrepro.matrix.load import Matrix, select
from pytest_kernrepro.model import KernreproError
from pytest_kernrepro.tools.accept.propose import Proposal, is_red, propose
from pytest_kernrepro.tools.accept.recorded_tests import with_tests
from pytest_kernrepro.tools.accept.repro_history import ReproHistory


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repros", nargs="*", metavar="REPRO", help="ids, globs, scripts or folders (default: all)")
    parser.add_argument("--device", metavar="STACKS", help="accept only the results of these stacks (default: all)")
    parser.add_argument("-y", "--yes", action="store_true", help="write the edits without asking")
    options.add(parser, "matrix", "results")


def run(args: argparse.Namespace) -> int:
    proposals, refused = _proposals(args)
    edits = [proposal for proposal in proposals if proposal.accepted]
    for proposal in edits:
        _show(proposal)
    for reason in refused:
        print(one_line(f"refused {reason}"))
    files = count(len(edits), "file")
    if edits and (args.yes or _confirmed(f"Write {files}?")):
        for proposal in edits:
            edit.save(proposal.before.path, proposal.before.source, proposal.after.source)
        print(f"Wrote {files}.")
    elif edits:
        print("Nothing was written. To write these edits, add --yes.")
    elif not refused:
        print("Nothing to accept: the headers agree with the latest results.")
    return 1 if refused else 0


def _proposals(args: argparse.Namespace) -> tuple[list[Proposal], list[str]]:
    matrix = options.matrix(args)
    results = options.results(args)
    scripts = _scripts(args.repros, matrix, results)
    history = folder.load(results)
    query.warn(history.problems)
    stacks = None
    if args.device is not None:  # a stack of another machine's matrix is only in the results
        stacks = set(filter(query.selection(args), history.stacks)) or {s.name for s in select(matrix, args.device)}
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
            if corpus.holds_tests(repro):
                repro = with_tests(repro, history, cells, script)
        except KernreproError as error:
            refused.append(str(error))
            continue
        proposals.append(propose(repro, ReproHistory(history, cells, script, matrix.stacks.values()), stacks))
        refused += proposals[-1].refused
    return proposals, refused


def _scripts(wanted: list[str], matrix: Matrix, results: Path) -> dict[str, Path]:
    """By id. The shipped reproducers, which stand in where there is no matrix, are not the user's to edit."""
    own = {corpus.repro_id(path, matrix.repros): path for path in corpus.discover(matrix.repros) if matrix.path}
    if not wanted and not matrix.path:
        raise KernreproError("no matrix.yaml here or above: give --matrix, or name the scripts to edit")
    scripts = {} if wanted else own
    for word in wanted:
        path = Path(os.path.abspath(word))
        found = {id: own[id] for id in own if id == word or fnmatchcase(id, word) or id.startswith(f"{word}/")}
        if not found and path.exists():
            paths = corpus.discover(path) if path.is_dir() else [path]
            ids = Ids(matrix.repros, results)
            found = {ids.of(each, path if path.is_dir() else None): each for each in paths}
        if not found:
            raise KernreproError(f"there is no reproducer {quoted(word)}: {suggest(word, own)}")
        scripts.update(found)
    return scripts


def _show(proposal: Proposal) -> None:
    for words in proposal.accepted:
        print(one_line(words))
    name = shown_path(proposal.before.path)
    before, after = (repro.source.split("\n") for repro in (proposal.before, proposal.after))
    for line in difflib.unified_diff(before, after, name, name, lineterm=""):
        print(UNPRINTABLE.sub(" ", line))
    print()


def _confirmed(question: str) -> bool:
    print(f"{question} [y/N] ", end="", flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not (answer and sys.stdin.isatty()):
        print()
    return answer.strip().lower() in ("y", "yes")

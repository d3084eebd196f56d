"""Edit reproducers' headers and kernrepro-xfail.toml to match the latest results: mark fixed bugs as fixed, and record
new failures as known bugs. It shows the edits and asks before it writes. It exits with 1 if a result was refused."""

from __future__ import annotations

import argparse
import difflib
import sys

from pytest_kernrepro.cli import options, query
from pytest_kernrepro.corpus import edit
from pytest_kernrepro.files.text import UNPRINTABLE, shown_path
from pytest_kernrepro.history import folder
from pytest_kernrepro.history.display import count, one_line
from pytest_kernrepro.matrix.load import select
from pytest_kernrepro.tools import accept
from pytest_kernrepro.tools.accept.propose import Proposal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repros", nargs="*", metavar="REPRO", help="ids, globs, scripts or folders (default: all)")
    parser.add_argument("-y", "--yes", action="store_true", help="write the edits without asking")
    options.add(parser, "recorded device", "matrix", "results")


def run(args: argparse.Namespace) -> int:
    matrix, results = options.matrix(args), options.results(args)
    scripts = accept.find_scripts(args.repros, matrix, results)
    history = folder.load(results)
    query.warn(history.problems)
    stacks = None
    if args.device is not None:  # a stack from another machine's matrix is known only from the results
        stacks = set(filter(query.stack_filter(args), history.stacks)) or {s.name for s in select(matrix, args.device)}
    proposals, refused = accept.propose_all(scripts, history, matrix, stacks)
    edits = [proposal for proposal in proposals if proposal.accepted]
    for proposal in edits:
        _show(proposal)
    for reason in refused:
        print(one_line(f"refused {reason}"))
    files = count(len(edits), "file")
    if edits and (args.yes or _confirmed(f"Write {files}?")):
        for proposal in edits:
            proposal.save(proposal.path, proposal.before, proposal.after)
        print(f"Wrote {files}.")
    elif edits:
        print("Nothing was written. To write these edits, add --yes.")
    elif not refused:
        print("Nothing to accept: the xfail entries agree with the latest results.")
    return 1 if refused else 0


def _show(proposal: Proposal) -> None:
    print(*map(one_line, proposal.accepted), sep="\n")
    name = shown_path(proposal.path)
    before, after = (text.split("\n") for text in edit.as_shown(proposal.path, proposal.before, proposal.after))
    for line in difflib.unified_diff(before, after, name, name, lineterm=""):
        print(UNPRINTABLE.sub(" ", line))
    print()


def _confirmed(question: str) -> bool:
    print(f"{question} [y/N] ", end="", flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not (answer and sys.stdin.isatty()):
        print()
    return answer.strip().lower() in ("y", "yes")

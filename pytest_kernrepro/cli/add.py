"""Run a failing script, derive a signature from its failure, and save it among the reproducers as a known bug."""

from __future__ import annotations

import argparse
import os

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.cli import options
from pytest_kernrepro.corpus import edit
from pytest_kernrepro.engine import drafts, lookup
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.history import folder
from pytest_kernrepro.history.display import in_words, one_line
from pytest_kernrepro.rules.signature import describe
from pytest_kernrepro.tools import add


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", metavar="SCRIPT", help="the path of a script that fails, or of a file of IR")
    parser.add_argument("--name", metavar="ID", help="the new reproducer's id, as in mamba/norm (default: file name)")
    parser.add_argument("--title", default="", metavar="TEXT", help="a one-line description of the bug")
    parser.add_argument("--url", default="", help="a link to where the bug was reported")
    options.add(parser, "timeout", "one device", "case", "matrix", "results")


def run(args: argparse.Namespace) -> int:
    tell = options.progress("add")
    matrix = options.matrix(args)
    repro = lookup.find_repro(args.script, matrix)
    path = add.destination(matrix, repro.id if args.name is None else args.name, repro)
    source = edit.describe(repro.source, title=args.title, url=args.url, timeout=args.timeout)
    repro = corpus.parse(source, repro.path, corpus.repro_id(path, matrix.repros), vendors.distributions())
    stack = lookup.one_stack(matrix, args.device)
    tell(f"running {repro.path.name} on {stack.name} for up to {repro.timeout:g} s, and once more to confirm a failure")
    with Runner(stack, progress=tell) as runner:
        made = drafts.confirmed_draft(repro, args.case, runner)
    warnings = list(add.doubts(made, lookup.whole_corpus(matrix)[0], folder.load(options.results(args))))
    siblings = add.write(made, path)
    for written in (path, *siblings):
        print(one_line(f"wrote {os.path.relpath(written)}"))
    print(one_line(f"signature: {describe(made.entry.signature)}"))
    print(one_line(f"when: {in_words(made.entry.when) or 'always'}"))
    for sibling in (each for each in siblings if corpus.is_repro(each, matrix.repros)):
        warnings.append(f"{sibling.name} will run as a reproducer too: start its name with _, and change the import")
    for warning in warnings:
        tell(f"warning: {warning}")
    return 0

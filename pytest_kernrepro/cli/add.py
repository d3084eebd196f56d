"""`kernrepro add SCRIPT --name ID`"""

from __future__ import annotations

import argparse
import os

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.cli import bug_options, options
from pytest_kernrepro.corpus import edit
from pytest_kernrepro.engine import lookup
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.history import folder
from pytest_kernrepro.history.display import one_line
from pytest_kernrepro.history.summary import in_words
from pytest_kernrepro.rules.signature import describe
from pytest_kernrepro.tools import add


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", metavar="SCRIPT", help="a script that fails")
    parser.add_argument("--name", metavar="ID", help="its id, such as mamba/layer_norm (default: the script's name)")
    parser.add_argument("--title", default="", metavar="TEXT", help="the bug in one line")
    parser.add_argument("--url", default="", help="where it was reported")
    parser.add_argument(
        "--timeout", type=bug_options.count, metavar="SECONDS", help="after how long a run is a hang (default: 300)"
    )
    options.add(parser, "device", "case", "matrix", "results")


def run(args: argparse.Namespace) -> int:
    tell = bug_options.teller("add")
    matrix = options.matrix(args)
    repro = lookup.find_repro(args.script, matrix)
    path = add.destination(matrix, repro.id if args.name is None else args.name, repro.path)
    source = edit.describe(repro.source, title=args.title, url=args.url, timeout=args.timeout)
    repro = corpus.parse(source, repro.path, corpus.repro_id(path, matrix.repros), vendors.distributions())
    stack = lookup.one_stack(matrix, args.device)
    tell(f"running {repro.path.name} on {stack.name}, for up to {repro.timeout:g} s, and again if it fails")
    with Runner(stack, progress=tell) as runner:
        made = add.draft(repro, args.case, runner)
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

"""Shrink a script for as long as it shows the same bug. Ctrl-C stops the search, keeps the smallest script so far, and
exits with 130."""

from __future__ import annotations

import argparse
import contextlib
import os
from dataclasses import replace
from pathlib import Path

from pytest_kernrepro import corpus
from pytest_kernrepro.cli import bug_options, options
from pytest_kernrepro.corpus import ir
from pytest_kernrepro.engine import lookup, testcopies
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.files.text import shown_path, write_atomic
from pytest_kernrepro.history.display import one_line
from pytest_kernrepro.model import KernreproError, Repro
from pytest_kernrepro.tools.narrow.reduce import Reduction, lines_of

_EXIT_INTERRUPTED = 130


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="where to keep the smallest script")
    good = "a stack where the script passes and must keep passing; required if the bug is a wrong value or a hang"
    parser.add_argument("--good", metavar="STACK", help=good)
    options.add(parser, "jobs")
    bug_options.configure(parser)


def run(args: argparse.Namespace) -> int:
    matrix = options.matrix(args)
    request = bug_options.request(args, matrix)
    if ir.held_by(request.repro):
        raise KernreproError(f"{request.repro.path}: only Python can be reduced here: for IR, use `triton-reduce`")
    _check_destination(args.out, request.repro)
    stacks = [lookup.one_stack(matrix, name, args.configs) for name in (args.device, *filter(None, [args.good]))]
    tell = options.progress("reduce")
    with contextlib.ExitStack() as opened:
        runners = [opened.enter_context(Runner(stack, progress=tell)) for stack in stacks]
        reduction = Reduction(request, runners, lambda source: write_atomic(args.out, source), tell)
        try:
            tell(f"keeping this bug: {reduction.bug}")
            reduction.run(args.jobs)
        except KeyboardInterrupt:
            write_atomic(args.out, reduction.best)
    case = reduction.bug.case.name
    if len(request.repro.cases) > 1:
        tell(f"only the case {case} was tested: check the other cases, or remove them from the header")
    reduced = replace(request.repro, source=reduction.best)
    if beside := list(corpus.own_files(reduced))[1:]:
        tell(f"the reduced script needs these files beside it: {', '.join(beside)}")
    if left := testcopies.project_files(reduced, corpus.own_files(reduced)):
        tell(f"the test ran with {shown_path(left[0])}: keep the result in {shown_path(reduced.path.parent)}")
    before, after = lines_of(request.repro.source), lines_of(reduction.best)
    if args.json:
        where = {"repro": request.repro.id, "case": case, "stack": stacks[0].name, "out": str(args.out)}
        sizes = {"lines_before": before, "lines": after, "variants": reduction.variants}
        options.print_json({**where, **sizes, "finished": reduction.confirmed})
    else:
        ending = "" if reduction.confirmed else "; interrupted, so its failure was seen but not confirmed"
        sizes_in_words = f"{after} lines, down from {before}, after trying {reduction.variants} variants"
        print(one_line(f"wrote {args.out}: {sizes_in_words}{ending}"))
    return 0 if reduction.confirmed else _EXIT_INTERRUPTED


def _check_destination(out: Path, repro: Repro) -> None:
    if os.path.exists(out) and not os.path.isfile(out):
        raise KernreproError(f"{out} is not a plain file: give --out the name of a new script")
    if os.path.realpath(out) in (os.path.realpath(repro.path.parent / name) for name in corpus.files_of(repro)):
        raise KernreproError(f"{out} is the script, or a file that it needs: give --out another name")

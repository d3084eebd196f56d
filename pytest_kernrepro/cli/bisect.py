"""Find the release of a package that fixed or introduced a script's bug. Without --package or --wheels, it searches the
stacks that --device lists, oldest first. The exit status is 0 if it finds the release, and 1 if it does not."""

from __future__ import annotations

import argparse
import os
import re
from dataclasses import replace
from pathlib import Path

from pytest_kernrepro.cli import bug_options, options
from pytest_kernrepro.cli.table import Page
from pytest_kernrepro.corpus.kept import kept_of
from pytest_kernrepro.corpus.outside import Ids
from pytest_kernrepro.engine import lookup
from pytest_kernrepro.files.text import quoted, shown_path
from pytest_kernrepro.guest.wire import canonical
from pytest_kernrepro.history import bisections
from pytest_kernrepro.matrix.load import Matrix, select
from pytest_kernrepro.model import KernreproError
from pytest_kernrepro.tools.narrow import releases
from pytest_kernrepro.tools.narrow.bisect import Answer, bisect
from pytest_kernrepro.tools.narrow.releases import Release


def configure(parser: argparse.ArgumentParser) -> None:
    varied = "the package whose releases to try; with several, as in jax,jaxlib, all get the same version"
    parser.add_argument("--package", type=_names, default=[], metavar="NAME", help=varied)
    parser.add_argument("--versions", metavar="OLD..NEW", help="an inclusive range, whose ends are optional, or A,B,C")
    parser.add_argument("--wheels", metavar="DIR", help="take the releases from this folder instead of pip's index")
    parser.add_argument("--record", action="store_true", help="keep the answer in the results, for the dashboard")
    options.add(parser, "results")
    bug_options.configure(parser, device="device")


def run(args: argparse.Namespace) -> int:
    matrix = options.matrix(args)
    request = bug_options.request(args, matrix)
    if args.record and (request.signature and request.repro.entries):
        raise KernreproError(
            "--record files the answer under the bug in the script's header, and a signature from options may be "
            "another bug: leave out one or the other"
        )
    candidates = _releases(args, matrix)
    if len(candidates) < 2:
        raise KernreproError(
            f"there is {f'only {candidates[0].name}' if candidates else 'no release'} to try: give --package NAME and "
            "--versions OLD..NEW with the older first, --wheels DIR, or several stacks with --device"
        )
    tell = options.progress("bisect")
    tell(f"searching {len(candidates)} releases, from {candidates[0].name} to {candidates[-1].name}")
    answer = bisect(request, candidates, tell)
    (_print_json if args.json else _print)(answer)
    if args.record and answer.change:
        tell(f"recorded in {shown_path(_record(args, candidates, answer))}")
    elif args.record:
        tell("there is no answer, so nothing was recorded")
    return 0 if answer.change else 1


def _record(args: argparse.Namespace, candidates: list[Release], answer: Answer) -> Path:
    assert answer.change and answer.last_old and answer.first_new
    matrix = options.matrix(args)
    repro = lookup.find_repro(args.script, matrix)  # as it is written, since --timeout would change its hash
    folder = options.results(args)
    repro = replace(repro, id=Ids(matrix.repros, folder).of(repro.path, claim=True))
    ends = [each for each in candidates if each.name in (answer.last_old, answer.first_new)]
    script = kept_of(repro, {**os.environ, **ends[0].stacks[0].env, **ends[1].stacks[0].env})
    found = bisections.Bisection(
        repro=repro.id,
        case=answer.case,
        change=answer.change,
        last_old=answer.last_old,
        first_new=answer.first_new,
        old_build=answer.builds[0].id,
        new_build=answer.builds[1].id,
        script=script.hash,
        former_script=script.former_hash,
        stacks=list(dict.fromkeys(each.stacks[0].name for each in ends)),
        package=ends[0].holds[0] if ends[0].holds else "",
        between=answer.between,
        tried={name: check.outcome for name, check in answer.tried.items()},
    )
    return bisections.record(folder, found, script, answer.builds)


def _releases(args: argparse.Namespace, matrix: Matrix) -> list[Release]:
    wanted = args.versions or ".."
    if args.wheels:
        return releases.in_folder(bug_options.stack(args, matrix), args.package, wanted, args.wheels)
    if args.package:
        return releases.published(bug_options.stack(args, matrix), args.package, wanted)
    if args.versions:
        raise KernreproError("--versions needs --package NAME or --wheels DIR")
    return [Release(stack.name, (stack,)) for stack in select(matrix, args.device, args.configs)]


def _print(answer: Answer) -> None:
    page = Page()
    rows = [(name, found.outcome, len(found.runs), found.reason) for name, found in answer.tried.items()]
    page.table(("release", "outcome", "runs", "reason"), rows)
    if not answer.change:
        page.say(f"no answer: {answer.reason}")
    elif answer.between:
        unjudged = f"{', '.join(answer.between)} could not be judged"
        page.say(f"{answer.change} after {answer.last_old}, and in {answer.first_new} at the latest: {unjudged}")
    else:
        last = f"the last release {'with' if answer.change == 'fixed' else 'without'} the bug"
        page.say(f"{answer.change} in {answer.first_new}; {last} is {answer.last_old}")


def _print_json(answer: Answer) -> None:
    tried = [
        {"release": name, "outcome": found.outcome, "reason": found.reason, "runs": len(found.runs)}
        for name, found in answer.tried.items()
    ]
    boundary = {"last_old": answer.last_old, "first_new": answer.first_new, "between": answer.between}
    options.print_json({**boundary, "change": answer.change, "reason": answer.reason, "tried": tried})


def _names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not all(re.fullmatch(r"[A-Za-z0-9][\w.-]*", name, re.ASCII) for name in names):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a package name: give one such as triton")
    return [canonical(name) for name in names]

"""Run reproducers with pytest, and record a verdict for each case on each stack. A PATH is a script, a folder or a
reproducer's id; without one, every reproducer runs. Other options (-k, -n, --kernrepro-isolation, ...) go to pytest."""

from __future__ import annotations

import argparse
import contextlib
import json
import sys

from pytest_kernrepro.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "kernrepro run [PATH...] [options] [pytest's options]"
    parser.allow_abbrev = False
    options.add(parser, "device", "matrix", "results", "configs", "timeout", "json")
    unskip = "run only the tests that a skip or skipif mark with such a reason would skip, and say which now pass"
    parser.add_argument("--unskip", metavar="REGEX", help=unskip)
    parser.set_defaults(rest=[])


def run(args: argparse.Namespace) -> int:
    from pytest_kernrepro.plugin import standalone

    given = {name: getattr(args, name) for name in ("device", "matrix", "results", "configs", "timeout", "unskip")}
    ours = [f"--kernrepro-{name}={value}" for name, value in given.items() if value is not None]
    with contextlib.redirect_stdout(sys.stderr if args.json else sys.stdout):
        status, path = standalone.run([*ours, *(["--capture=sys"] if args.json else []), *args.rest])
    if args.json and path:
        lines = map(json.loads, path.read_text().splitlines())
        options.print_json([line for line in lines if line["type"] == "result"])
    return status

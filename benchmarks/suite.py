"""Runs a test suite under plain pytest and under kernrepro, and compares their outcomes and their times.

python benchmarks/suite.py library CHECKOUT PATH... --device STACK [--rounds N] [-- PYTEST OPTIONS]
python benchmarks/suite.py growth [--tests 2500 5000 20000]

`library` takes any checkout, and both runners start with an empty kernel cache. `growth` invents tests that do
nothing, so that all of its time is spent outside them.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import timing

from pytest_kernrepro.cli.table import Page

#: A plugin for both runners, which writes each test's outcome to a file.
_RECORDER = """
import json, os
outcomes = {}

def pytest_runtest_logreport(report):
    if not report.passed or (report.when == "call" and report.nodeid not in outcomes):
        is_expected = hasattr(report, "wasxfail") and report.skipped
        outcomes[report.nodeid] = "xfailed" if is_expected else report.outcome

def pytest_sessionfinish():
    with open(os.environ["OUTCOMES"], "w") as file:
        json.dump(outcomes, file)
"""
_TESTS_IN_A_FILE = 100
_STACKS = 4
_DIFFERENCES_SHOWN = 20


def measured(command: Sequence[object], folder: Path, env: Mapping[str, str]) -> tuple[timing.Cost, dict[str, str]]:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "outcomes_plugin.py").write_text(_RECORDER)
        path = os.pathsep.join(filter(None, [name, os.environ.get("PYTHONPATH")]))
        own = {"PYTHONPATH": path, "OUTCOMES": f"{name}/outcomes", "TRITON_CACHE_DIR": f"{name}/cache"}
        options = ["-q", "--tb=no", "-p", "outcomes_plugin", "-p", "no:cacheprovider"]
        cost = timing.run([*command, *options], folder, {**env, **own}, statuses=(0, 1))
        return cost, json.loads((scratch / "outcomes").read_text())


def library(args: argparse.Namespace, options: list[str]) -> None:
    plain = ["-m", "pytest", *args.paths, *options, "-p", "no:pytest_kernrepro.plugin", *shlex.split(args.suite_args)]
    env = {"TRITON_INTERPRET": "1"} if args.device == "cpu" else {}
    seconds: dict[str, list[float]] = {"pytest": [], "kernrepro": []}
    with tempfile.TemporaryDirectory() as results:
        ours = ["-m", "pytest_kernrepro", "run", *args.paths, *options, f"--device={args.device}"]
        ours.append(f"--kernrepro-suite-args={args.suite_args}")
        for _ in range(args.rounds):
            cost, theirs = measured(plain, args.checkout, env)
            seconds["pytest"].append(cost.seconds)
            cost, found = measured([*ours, f"--results={args.results or results}"], args.checkout, {})
            seconds["kernrepro"].append(cost.seconds)
    mine = {nodeid.removesuffix(f"[{args.device}]"): outcome for nodeid, outcome in found.items()}
    rows = [
        (name, _tally(outcomes), timing.spread(seconds[name]))
        for name, outcomes in zip(seconds, (theirs, mine), strict=True)
    ]
    Page(as_markdown=True).table(("Runner", "Outcomes", "Seconds"), rows)
    different = sorted(nodeid for nodeid in {*theirs, *mine} if theirs.get(nodeid) != mine.get(nodeid))
    ratio = statistics.median(seconds["kernrepro"]) / statistics.median(seconds["pytest"])
    print(f"kernrepro takes {ratio:.2f} times as long, and {len(different)} outcomes differ")
    for nodeid in different[:_DIFFERENCES_SHOWN]:
        print(f"{nodeid}: {theirs.get(nodeid)} under pytest, {mine.get(nodeid)} under kernrepro")


def _tally(outcomes: Mapping[str, str]) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in Counter(outcomes.values()).most_common())


def growth(args: argparse.Namespace, options: list[str]) -> None:
    source = f"import pytest\n\n@pytest.mark.parametrize('n', range({_TESTS_IN_A_FILE}))\ndef test_it(n):\n    pass\n"
    rows = []
    for count in args.tests:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "tests").mkdir()
            for number in range(count // _TESTS_IN_A_FILE):
                (folder / "tests" / f"test_{number}.py").write_text(source)
            stacks = "".join(f"  stack{number}: {{vendor: cpu}}\n" for number in range(_STACKS))
            (folder / "matrix.yaml").write_text(f"version: 1\nstacks:\n{stacks}")
            command = ["-m", "pytest_kernrepro", "run", "tests", "--device=stack*", "-q", *options]
            results = count * _STACKS
            ours = timing.run(command, folder, expect=f"{results} passed")
            plain = timing.run(["-m", "pytest", "tests", "-q"], folder, expect=f"{count} passed")
        each = (f"{1000 * ours.cpu_seconds / results:.2f}", f"{1000 * plain.cpu_seconds / count:.2f}")
        rows.append((f"{count:,}", f"{ours.seconds:.1f}", f"{ours.cpu_seconds:.1f}", f"{ours.mebibytes:.0f}", *each))
    heads: tuple[str, ...] = (f"Tests on {_STACKS} stacks", "Seconds", "Processor seconds", "Peak MiB")
    heads += ("Processor ms for a result", "The same under plain pytest")
    Page(as_markdown=True).table(heads, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    compare = commands.add_parser("library")
    compare.add_argument("checkout", type=Path)
    compare.add_argument("paths", nargs="+")
    compare.add_argument("--device", required=True)
    compare.add_argument("--rounds", type=int, default=1)
    compare.add_argument("--results", help="a folder in which to keep kernrepro's results")
    compare.add_argument(
        "--suite-args", default="", metavar="ARGS", help="the options that the suite's conftest defines"
    )
    compare.set_defaults(run=library)
    grow = commands.add_parser("growth")
    grow.add_argument("--tests", type=int, nargs="+", default=[2500, 5000, 20000])
    grow.set_defaults(run=growth)
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    args = parser.parse_args(sys.argv[1:split])
    args.run(args, sys.argv[split + 1 :])


if __name__ == "__main__":
    main()

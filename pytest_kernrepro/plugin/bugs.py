"""Ends a suite's run with its bugs, largest first, and keeps one report of each from drowning in its repeats."""

from __future__ import annotations

import os
import re
import shlex
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pytest

from pytest_kernrepro.engine.testfiles import OneTest
from pytest_kernrepro.history.display import count, one_line
from pytest_kernrepro.model import Result
from pytest_kernrepro.plugin.explain import printable
from pytest_kernrepro.rules import grouping

#: Up to this many red tests keep a report each.
_FEW_TESTS = 10
_MOST_BUGS = 20
_MOST_NAMES = 4
_RED = ("failed", "error")


@dataclass(frozen=True)
class _Test:
    nodeid: str
    result: Result  # without its observation
    ending: str
    kernel: str


class BugSummary:
    """Runs in the controller, and is given each result by the recorder."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._tests: list[_Test] = []
        self._all_reports: dict[str, list[Any]] = {}

    def add(self, nodeid: str, result: Result) -> None:
        if grouping.key_of(result):
            run = result.observation
            ending, kernel = (run.ending, run.kernel) if run else ("", "")
            self._tests.append(_Test(nodeid, replace(result, observation=None), ending, kernel))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        """Wrap pytest's own summary, so that it sees only the reports to show, and the bugs come last."""
        self._tests.sort(key=lambda test: test.nodeid)  # workers finish in any order
        red = [test for test in self._tests if not test.result.green]
        bugs = list(grouping.by_bug(self._tests, lambda test: test.result).values())
        red_bugs = [tests for tests in bugs if not all(test.result.green for test in tests)]
        known = [tests for tests in bugs if all(test.result.green for test in tests)]
        shown = len(bugs) if self._config.get_verbosity() > 0 else _MOST_BUGS
        hidden: set[str] = set()
        if len(red) > _FEW_TESTS and self._config.get_verbosity() <= 0:
            hidden = {test.nodeid for test in red} - {_example(tests).nodeid for tests in red_bugs[:shown]}
        stats = terminalreporter.stats
        self._all_reports = {name: stats[name] for name in _RED if name in stats}
        for name, reports in self._all_reports.items():
            stats[name] = [report for report in reports if report.nodeid not in hidden]
        try:
            yield
        finally:
            stats.update(self._all_reports)
        if known:
            terminalreporter.section(f"{count(len(known), 'known bug')}, in {_size(known)}", yellow=True)
            self._write(terminalreporter, known, shown)
        if red_bugs:
            terminalreporter.section(f"{count(len(red), 'red test')}: {_tally(red_bugs)}", red=True)
            self._write(terminalreporter, red_bugs, shown)
        if hidden:
            terminalreporter.write_line("\nOne test of each is reported above, and -v reports them all.")
        if any(test.result.verdict in ("fail", "changed") for test in red) and not self._config.option.kernrepro_unskip:
            terminalreporter.write_line("Run `kernrepro accept` to record each of these bugs as a known one.")

    @pytest.hookimpl(specname="pytest_terminal_summary")
    def pytest_before_short_summary(self, terminalreporter: Any) -> None:
        """Leave the short summary whole if the user has said with `-r` what it should list."""
        if self._config.option.reportchars != "fE":
            terminalreporter.stats.update(self._all_reports)

    def _write(self, terminal: Any, bugs: Sequence[Sequence[_Test]], shown: int) -> None:
        for number, tests in enumerate(bugs[:shown], 1):
            terminal.write_line(printable(f"{number}. {_heading(tests)}"), bold=True)
            for name, text in self._rows(tests):
                terminal.write_line(printable(f"   {name:<8} {text}"))
        if rest := bugs[shown:]:
            terminal.write_line(f"and {len(rest)} more, in {_size(rest)}: -v and `kernrepro status` list them all")

    def _rows(self, tests: Sequence[_Test]) -> Iterator[tuple[str, str]]:
        example = _example(tests)
        result = example.result
        if result.green:
            return
        yield from (("" if index else "lines", one_line(line, 200)) for index, line in enumerate(result.lines[:3]))
        yield "tests", _most_common([test.nodeid.partition("[")[0] for test in tests])
        if kernels := [test.kernel for test in tests if test.kernel]:
            yield "kernels", _most_common(kernels)
        if result.verdict not in ("error", "fixed"):
            yield "capture", self._capture_command(example)

    def _capture_command(self, test: _Test) -> str:
        path = os.path.relpath(self._config.rootpath / test.nodeid.partition("::")[0])
        arguments = OneTest(test.result.case).python_arguments(re.sub("^-", "./-", path))
        matrix = self._config.option.kernrepro_matrix
        options = ["--device", test.result.stack, *(["--matrix", matrix] if matrix else [])]
        own = shlex.split(self._config.option.kernrepro_suite_args)
        return shlex.join(["kernrepro", "capture", *options, "--", "python", *arguments, *own])


def _example(tests: Sequence[_Test]) -> _Test:
    """Return the test to show for a bug: a red one, and one that failed in a kernel if there is any."""
    return min(tests, key=lambda test: (test.result.green, test.result.verdict == "fixed", not test.kernel))


def _size(bugs: Sequence[Sequence[_Test]]) -> str:
    return count(sum(map(len, bugs)), "test")


def _tally(bugs: Sequence[Sequence[_Test]]) -> str:
    """Count the bugs apart from the errors, which say nothing about the build."""
    errors = sum(tests[0].result.verdict == "error" for tests in bugs)
    parts = [(len(bugs) - errors, "bug"), (errors, "error")]
    return " and ".join(count(number, noun) for number, noun in parts if number)


def _heading(tests: Sequence[_Test]) -> str:
    example = _example(tests)
    result = example.result
    verdicts = ", ".join(f"{n:,} {verdict}" for verdict, n in Counter(t.result.verdict for t in tests).most_common())
    stacks = ", ".join(dict.fromkeys(test.result.stack for test in tests))
    if result.bug:
        what = f"{result.bug_title or result.expected} {result.bug_url}"
    else:
        what = result.reason if result.verdict == "error" else example.ending
    return one_line(f"{verdicts} on {stacks}: {what}", 400)


def _most_common(names: Sequence[str]) -> str:
    counts = Counter(names).most_common()
    more = f", and {len(counts) - _MOST_NAMES} more" if counts[_MOST_NAMES:] else ""
    return ", ".join(f"{name} ({number})" for name, number in counts[:_MOST_NAMES]) + more

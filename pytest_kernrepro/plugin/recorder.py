"""Runs in the controller: probes the stacks, writes each result as it arrives, and prints the summary."""

from __future__ import annotations

import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_kernrepro.engine.sharedtests import PASSES_ALONE
from pytest_kernrepro.files.text import shown_path
from pytest_kernrepro.history.display import shown_verdict
from pytest_kernrepro.history.writer import RunWriter
from pytest_kernrepro.model import KernreproError, Result, Verdict
from pytest_kernrepro.plugin import grid, payload, settings
from pytest_kernrepro.plugin.bugs import BugSummary
from pytest_kernrepro.plugin.explain import printable
from pytest_kernrepro.plugin.payload import Payload
from pytest_kernrepro.plugin.runners import Runners

_COLOURS: dict[Verdict | None, str] = {"pass": "green", "xfail": "yellow", "flaky": "purple", "skip": "light"}
_IR_SHOWN = 20
_REASONS_SHOWN = 3
_NOTES_SHOWN = 10


class Recorder:
    def __init__(self, config: pytest.Config, runners: Runners, id_of: Callable[[Path], str]) -> None:
        self._id_of = id_of
        self._config = config
        self._runners = runners
        self._writer: RunWriter | None = None
        self._session: pytest.Session | None = None
        self._selected: set[str] = set()
        self._reported: set[str] = set()
        self._recorded: set[str] = set()
        self._cells: grid.Cells = {}
        self._counts: Counter[str] = Counter()
        self._modes = {stack.name: stack.mode for stack in runners.stacks}
        self._skips: Counter[str] = Counter()
        self._lost = 0
        self._pass_only_alone: list[str] = []
        self._ir: list[str] = []
        self._problems: list[str] = []  # may hold repeats
        self._internal_error = False
        self._bugs = BugSummary(config)
        config.pluginmanager.register(self._bugs, "kernrepro-bugs")

    @property
    def path(self) -> Path | None:
        return self._writer.path if self._writer else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session
        asked = self._runners.settings
        if missing := [path for path in settings.named_paths(self._config) if not path.exists()]:
            raise pytest.UsageError(f"file or directory not found: {missing[0]}")
        try:
            self._writer = RunWriter(asked.results, run_id=asked.run_id, shard=asked.shard)
            self._runners.probe()
            for name, probed in self._runners.outcomes.items():
                self._writer.stack(name, probed.build, probed.error)
        except KernreproError as error:
            raise pytest.UsageError(str(error)) from None

    def pytest_report_header(self) -> list[str]:
        builds = {name: probed.build for name, probed in self._runners.outcomes.items()}
        return [
            printable(f"kernrepro {name}: {f'{build.label} ({build.id})' if build else 'not available'}")
            for name, build in builds.items()
        ]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._selected.update(item.nodeid for item in session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._selected.update(ids)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> None:
        if self._error_result(crashitem, ""):
            report.when = "teardown" if crashitem in self._recorded else "setup"  # an error, and not a failure

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reported.add(report.nodeid)
        # Taken off the report, which the terminal keeps to the end of the run.
        if text := vars(report).pop("kernrepro", None):
            self._record(report.nodeid, payload.decode(text))
        elif report.failed and report.nodeid not in self._recorded:  # a dead worker, or another plugin's timeout
            cause = report.longreprtext.strip().rpartition("\n")[2][:300]
            if result := self._error_result(report.nodeid, f"pytest did not finish the case: {cause}"):
                self._record(report.nodeid, Payload(result))

    def _error_result(self, nodeid: str, reason: str) -> Result | None:
        """Return an `error` for the case with that node id, or None if the node is not one of ours."""
        asked, stacks = self._runners.settings, "|".join(map(re.escape, self._runners.outcomes))
        node = re.fullmatch(rf"(?P<path>.*?)::(?P<case>.+)\[(?P<stack>{stacks})\](?:@.*)?", nodeid)
        if node is None:
            return None
        path = Path(os.path.abspath(self._config.rootpath / node["path"]))
        if asked.shipped and not path.exists():
            path = asked.shipped.parent / node["path"]
        if not (asked.standalone or path.is_relative_to(asked.matrix.repros)):
            return None
        return Result(self._id_of(path), node["case"], node["stack"], None, "error", reason=reason)

    def _record(self, nodeid: str, sent: Payload) -> None:
        assert self._writer and self._session
        result = sent.result
        self._recorded.add(nodeid)
        self._bugs.add(nodeid, result)
        self._counts[shown_verdict(result.verdict, self._modes.get(result.stack))] += 1
        if result.verdict == "skip":
            self._skips[result.reason] += 1
        if result.reason.startswith(PASSES_ALONE):
            self._pass_only_alone.append(f"{nodeid}: {result.reason}")
        row = f"{result.repro}::{result.case}" if self._config.get_verbosity() > 0 else result.repro
        self._cells.setdefault(row, {}).setdefault(result.stack, []).append(result.verdict)
        if result.verdict == "xfail" and result.observation and result.observation.ir:
            folder = shown_path(Path(result.observation.ir))
            self._ir.append(f"IR of {result.repro}::{result.case}[{result.stack}]: {folder}")
        try:
            build = sent.build or (self._runners.outcomes[result.stack].build if result.build else None)
            self._writer.add(result, build, sent.script)
        except KernreproError as error:
            self._lost += 1
            self._problems.append(str(error))
            self._session.shouldfail = "results cannot be written"
            if distributed := self._config.pluginmanager.get_plugin("dsession"):  # xdist's loop has a flag of its own
                distributed.shouldstop = self._session.shouldfail

    def pytest_internalerror(self) -> None:
        self._internal_error = True  # under xdist, pytest can go on to exit 0

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        assert self._writer
        if self._internal_error:
            session.exitstatus = pytest.ExitCode.INTERNAL_ERROR
        unreported = self._selected - self._reported
        finished = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) and not unreported
        if session.exitstatus == pytest.ExitCode.OK and unreported:
            self._problems.append(f"{len(unreported)} of the selected cases have no result")
        if self._runners.settings.shard:  # a small shard may have nothing to run; `kernrepro merge` sees the whole
            if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and not self._filtered():
                session.exitstatus, finished = pytest.ExitCode.OK, True
        elif session.exitstatus == pytest.ExitCode.OK and self._nothing_ran():
            self._problems.append("no case ran, so this run says nothing about any bug")
            self._problems += [f"{count} skipped: {why}" for why, count in self._skips.most_common(_REASONS_SHOWN)]
        try:
            self._writer.close(whole=finished and not self._filtered(), finished=finished)
        except KernreproError as error:
            self._problems.append(str(error))
        if self._problems and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _nothing_ran(self) -> bool:
        """Return whether no case ran, except when a filter left only the project's own tests."""
        return set(self._counts) == {"skip"} or not (self._counts or self._filtered())

    def _filtered(self) -> bool:
        """Return whether the user asked for less than the whole corpus."""
        repros = self._runners.settings.matrix.repros
        options = ("keyword", "markexpr", "deselect", "lf", "stepwise", "ignore", "ignore_glob", "kernrepro_unskip")
        whole = any(repros.is_relative_to(path) for path in settings.named_paths(self._config))
        return not whole or any(self._config.getoption(name, None) for name in options)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminal = terminalreporter
        terminal.section("reproducers")
        cells = {printable(row): verdicts for row, verdicts in self._cells.items()}
        for pieces in grid.lines(cells, self._runners.stacks, shutil.get_terminal_size().columns):
            for place, (text, verdict) in enumerate(pieces, 1):
                colour = {_COLOURS.get(verdict, "red"): True} if verdict else {}
                terminal.write(text if place < len(pieces) else text.rstrip(), **colour)
            terminal.write("\n")
        for line in self._pass_only_alone[:_NOTES_SHOWN]:
            terminal.write_line(printable(line), yellow=True)
        if more := self._pass_only_alone[_NOTES_SHOWN:]:
            terminal.write_line(f"{len(more)} more tests passed only alone, as the result file says", yellow=True)
        for line in self._ir[:_IR_SHOWN]:
            terminal.write_line(printable(line))
        if self._ir[_IR_SHOWN:]:
            terminal.write_line(f"{len(self._ir) - _IR_SHOWN} more IR folders are named in the result file")
        counts = ", ".join(f"{count} {verdict}" for verdict, count in self._counts.most_common()) or "no verdicts"
        but = f"all but {self._lost} " if self._lost else ""
        terminal.write_line(printable(f"{counts}; {but}recorded in {shown_path(self.path) if self.path else ''}"))
        for problem in dict.fromkeys(self._problems):
            terminal.write_line(printable(f"kernrepro: {problem}"), red=True, bold=True)

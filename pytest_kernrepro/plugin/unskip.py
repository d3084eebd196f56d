"""Implements `--kernrepro-unskip`: runs only the tests that the chosen marks would skip, and says which now pass."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from typing import Any
from urllib.parse import unquote

import pytest

from pytest_kernrepro.engine.testfiles import WHOLE_FILE, OneTest
from pytest_kernrepro.guest.wire import UNSKIPPED
from pytest_kernrepro.history.display import count, one_line, shown_verdict
from pytest_kernrepro.plugin.explain import printable
from pytest_kernrepro.plugin.items import CaseItem, OurItem

_MOST_TESTS = 10
_CLEAN = {"pass": "now pass", "compiles": "only compile, so run them on a device before removing the mark"}


class Unskip:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        #: For each stack and reason, the node id and the shown verdict of each test.
        self._tests: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        others = {item for item in items if not _is_wanted(item)}
        self._config.hook.pytest_deselected(items=[item for item in items if item in others])
        items[:] = [item for item in items if item not in others]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CaseItem) and (reason := _reason(item)) is not None and report.when == "setup":
            verdict = str(dict(item.user_properties).get("verdict", "error"))
            shown = shown_verdict("pass" if verdict == "fixed" else verdict, item.stack.mode)
            report.kernrepro_unskipped = [item.stack.name, reason, shown]  # type: ignore[attr-defined]
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if unskipped := getattr(report, "kernrepro_unskipped", None):
            stack, reason, verdict = unskipped
            self._tests[stack, reason][report.nodeid.removesuffix(f"[{stack}]")] = verdict

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("tests that the suite's marks skip")
        for line in self._lines():
            terminalreporter.write_line(printable(line))

    def _lines(self) -> Iterator[str]:
        if not self._tests:
            yield "No test that could be listed is skipped here by a `skip` or `skipif` mark with such a reason."
        for (stack, reason), tests in sorted(self._tests.items()):
            counts = Counter(tests.values())
            tally = ", ".join(f"{number:,} {verdict}" for verdict, number in counts.most_common())
            advice = ", so none of them needs the mark there" if set(counts) == {"pass"} else ""
            yield f'"{one_line(reason, 200)}" on {stack}: {tally}{advice}'
            for verdict, meaning in _CLEAN.items():
                if names := _names(tests, verdict):
                    shown = names if self._config.get_verbosity() > 0 else names[:_MOST_TESTS]
                    yield f"  These {meaning}:"
                    yield from (f"    {name}" for name in shown)
                    if rest := len(names) - len(shown):
                        yield f"    and {count(rest, 'more line')}, which -v shows"


def _reason(item: CaseItem) -> str | None:
    """Return the reason of the mark that was taken off this test, or None if it had no such mark."""
    marks = item.case.marks if isinstance(item.case, OneTest) else ()
    return next((unquote(mark.removeprefix(UNSKIPPED)) for mark in marks if mark.startswith(UNSKIPPED)), None)


def _is_wanted(item: pytest.Item) -> bool:
    """Return whether to run the item. A file that cannot be read or listed may hold such tests, so it stays."""
    if not isinstance(item, CaseItem):
        return isinstance(item, OurItem)
    return _reason(item) is not None or (isinstance(item.case, OneTest) and item.case.name == WHOLE_FILE)


def _names(tests: dict[str, str], verdict: str) -> list[str]:
    """Name the tests with that verdict. A function stands for its tests where they all have it."""
    functions: dict[str, list[str]] = defaultdict(list)
    for nodeid in sorted(tests):
        functions[nodeid.partition("[")[0]].append(nodeid)
    names = []
    for function, nodeids in functions.items():
        chosen = [nodeid for nodeid in nodeids if tests[nodeid] == verdict]
        names += [f"{function} (all {len(chosen)} that it skips)"] if chosen == nodeids and chosen[1:] else chosen
    return names

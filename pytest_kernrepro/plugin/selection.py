"""Selects the tests of test files by pytest's own node ids, which lack the `[stack]` that ends ours."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

import pytest

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.corpus import project
from pytest_kernrepro.engine import testfiles
from pytest_kernrepro.model import KernreproError
from pytest_kernrepro.plugin.items import CaseItem, OurItem


class Selection:
    """Takes the names of tests out of pytest's arguments, and applies them once the stacks have listed the tests."""

    def __init__(self, config: pytest.Config, is_ours: Callable[[Path], bool]) -> None:
        self._wanted: dict[Path, list[str]] = {}
        #: The one case of each file whose tests could not be listed. No `-k` or `-m` can tell that it is unwanted.
        self.uncollected: list[OurItem] = []
        self._whole: list[Path] = []
        for index, arg in enumerate(config.args):
            name, _, test = arg.partition("::")
            path = Path(os.path.abspath(config.invocation_params.dir / name))
            if test and is_ours(path) and _names_a_test(path, test):
                self._wanted.setdefault(path, []).append(test)
                config.args[index] = name
            elif not test:
                self._whole.append(path)

    def names_a_test(self, path: Path) -> bool:
        return path in self._wanted

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        tests = list({item.nodeid: item for item in items if _is_test(item)}.values())
        self.uncollected = [t for t in tests if isinstance(t, CaseItem) and t.case.name == testfiles.WHOLE_FILE]
        self._refuse_unknown(tests)
        kept = {item for item in tests if item not in self.uncollected and self._is_wanted(item)}
        items[:] = [item for item in items if item in kept or not _is_test(item)]

    def _is_wanted(self, item: pytest.Item) -> bool:
        if item.path not in self._wanted or any(item.path.is_relative_to(path) for path in self._whole):
            return True
        return any(testfiles.is_selected(item.name, wanted) for wanted in self._wanted[item.path])

    def _refuse_unknown(self, tests: list[pytest.Item]) -> None:
        for path, names in self._wanted.items():
            listed = [item.name for item in tests if item.path == path and item not in self.uncollected]
            unknown = [name for name in names if not any(testfiles.is_selected(each, name) for each in listed)]
            if listed and unknown and not any(item.path == path for item in self.uncollected):
                raise pytest.UsageError(f"{path}: there is no test {unknown[0]!r}: list the tests with --collect-only")


def _is_test(item: pytest.Item) -> bool:
    return isinstance(item, CaseItem) and isinstance(item.case, testfiles.OneTest)


def _names_a_test(path: Path, name: str) -> bool:
    """Return whether a node id names a test, and not a case of a script."""
    try:
        repro = corpus.load(path, "", vendors.distributions())
    except KernreproError:
        return False
    if corpus.holds_tests(repro):
        return True
    if [case.name for case in repro.cases] != [testfiles.WHOLE_FILE] or name.partition("[")[0] == testfiles.WHOLE_FILE:
        return False
    return name.lower().startswith("test") or project.project_of(path.parent).names_tests(path)

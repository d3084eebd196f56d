"""Turns scripts into items without importing them, and puts the items in order."""

from __future__ import annotations

import functools
import gc
import os
from collections.abc import Generator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pytest

from pytest_kernrepro import corpus
from pytest_kernrepro.corpus import project
from pytest_kernrepro.plugin import settings
from pytest_kernrepro.plugin.items import AbsentStack, CaseItem, OurItem, ReproFile, encodable, marks_of
from pytest_kernrepro.plugin.origin import Origin, belongs_to_suite
from pytest_kernrepro.plugin.runners import Engine
from pytest_kernrepro.plugin.selection import Selection


class Exclusion:
    """Keeps pytest from importing reproducers in a run that is not about them."""

    def __init__(self, repros: Path, device_was_swallowed: bool) -> None:
        self._repros = repros
        self._device_was_swallowed = device_was_swallowed

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return True if collection_path == self._repros else None

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """Not in the header, which `-q` hides."""
        if self._device_was_swallowed:
            note = "--device belongs to another plugin or conftest here, so no reproducer ran: use --kernrepro-device"
            terminalreporter.write_line(f"kernrepro: {note}", yellow=True)


class Collection:
    def __init__(self, config: pytest.Config, engine: Engine) -> None:
        self._config = config
        self._engine = engine
        repros = engine.settings.matrix.repros
        named = settings.named_paths(config) if engine.settings.standalone else []
        self._scripts = {path for path in named if not path.is_dir() and not path.is_relative_to(repros)}
        self._scripts.update(path for path in named if path.is_file() and path.suffix != ".py")
        self._folders = [repros, *(path for path in named if path.is_dir())]
        self._prefixes = tuple(os.path.join(folder, "") for folder in self._folders)
        self._is_suite = functools.cache(project.is_suite)
        self._selection = Selection(config, lambda path: engine.settings.standalone or path.is_relative_to(repros))
        config.pluginmanager.register(self._selection, "kernrepro-selection")
        for name in {"bug", "control", "workaround", *(mark for stack in engine.stacks for mark in marks_of(stack))}:
            config.addinivalue_line("markers", f"{name}: reproducers' cases with this role, or on stacks with this tag")

    def _folder_of(self, path: Path) -> Path | None:
        text = os.path.join(path, "")
        return next(
            (folder for folder, start in zip(self._folders, self._prefixes, strict=True) if text.startswith(start)),
            None,
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        """Items live to the end of the run. Looking for garbage among them took a quarter of the time."""
        paused = gc.isenabled()
        gc.disable()
        try:
            return (yield)
        finally:
            if paused:
                gc.enable()

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """`norecursedirs` would silently drop a folder of reproducers that is named `build` or `dist`."""
        name = collection_path.name
        if not str(collection_path).startswith(self._prefixes):
            return None
        if name.endswith(".py"):
            return None
        if name.startswith(("_", ".")) or (collection_path / "pyvenv.cfg").exists():
            return True
        if collection_path.is_symlink() and _leads_back(collection_path):
            return True
        return False if any(fnmatch(name, pattern) for pattern in self._config.getini("norecursedirs")) else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_collect_directory(self, path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        """Never a `Package`, whose `__init__.py` pytest would run on the host."""
        ours = self._engine.settings.standalone or self._folder_of(path)
        return pytest.Dir.from_parent(parent, path=path) if ours else None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """pytest passes over a link to nothing, and a reproducer would drop out unnoticed."""
        report = yield
        if isinstance(collector, pytest.Dir) and report.passed and self._folder_of(collector.path):
            hook = collector.ihook
            for path in sorted(collector.path.glob("[!_.]*")):
                dangling = path.suffix == ".py" and not os.path.exists(path)
                if dangling and not hook.pytest_ignore_collect(collection_path=path, config=self._config):
                    report.result += self._files(path, collector)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
        """Replaces the other plugins' answers, each of which would import the script."""
        others = yield
        ours = self._engine.settings.standalone or self._folder_of(file_path)
        return self._files(file_path, parent) if ours else others

    def _files(self, path: Path, parent: pytest.Collector) -> list[pytest.Collector]:
        folder = path.parent if path in self._scripts else self._folder_of(path)
        if folder is None or not (path in self._scripts or corpus.is_repro(path, folder)):
            return []
        own = self._engine.ids.in_corpus(path)
        suite = folder if not own and path not in self._scripts and self._is_suite(folder) else None
        if suite and not belongs_to_suite(path):
            return []
        origin = Origin(own or path, self.id_of(path), suite, self._selection.names_a_test(path))
        shipped = self._engine.settings.shipped
        base = shipped.parent if shipped and path.is_relative_to(shipped) else self._config.rootpath
        nodeid = encodable(os.path.relpath(path, base))
        return [ReproFile.from_parent(parent, path=path, nodeid=nodeid, origin=origin, engine=self._engine)]

    def id_of(self, path: Path) -> str:
        """The id under which the results of a script of this run are filed."""
        folder = None if path in self._scripts else self._folder_of(path)
        return self._engine.ids.of(path, folder, claim=self._engine.runs_cases)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        ours = [*(item for item in items if isinstance(item, OurItem)), *self._selection.uncollected]
        order = {stack.name: place for place, stack in enumerate(self._engine.stacks)}
        ours.sort(key=lambda item: order[item.stack.name])
        if self._engine.settings.shard:
            ours = self._shard(ours, *self._engine.settings.shard)
        # An absent stack is one error, and no verdict on any bug.
        absent = {name: probed.error for name, probed in self._engine.probed.items() if probed.error}
        errors = [
            AbsentStack.from_parent(session, stack=stack, reason=absent[stack.name])
            for stack in self._engine.stacks
            if stack.name in absent
        ]
        ours = [item for item in ours if not (isinstance(item, CaseItem) and item.stack.name in absent)]
        items[:] = [*(item for item in items if not isinstance(item, OurItem)), *ours, *errors]

    def _shard(self, items: list[OurItem], number: int, count: int) -> list[OurItem]:
        """Dealt out in turn from the sorted ids, which are the same on every node."""
        mine = set(sorted(item.nodeid for item in items)[number - 1 :: count])
        self._config.hook.pytest_deselected(items=[item for item in items if item.nodeid not in mine])
        return [item for item in items if item.nodeid in mine]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not isinstance(item, OurItem):
            return report
        report.keywords = dict.fromkeys(map(encodable, report.keywords), 1)
        if item.payload and (report.when != "setup" or not report.passed):
            report.kernrepro, item.payload = item.payload.encode(), None  # type: ignore[attr-defined]
            if report.skipped and isinstance(report.longrepr, tuple):  # else it points at the plugin's own line
                report.longrepr = (encodable(item.path), item.line, report.longrepr[2])
        return report


def _leads_back(link: Path) -> bool:
    return any(os.path.realpath(link) == os.path.realpath(folder) for folder in link.parents)

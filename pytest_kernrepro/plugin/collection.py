"""Turns scripts into items without importing them, and puts the items in order."""

from __future__ import annotations

import functools
import gc
import os
from collections.abc import Generator
from fnmatch import fnmatch
from pathlib import Path
from typing import get_args

import pytest

from pytest_kernrepro import corpus
from pytest_kernrepro.corpus import project
from pytest_kernrepro.corpus.files import read_source
from pytest_kernrepro.model import KernreproError, Role
from pytest_kernrepro.plugin import settings
from pytest_kernrepro.plugin.explain import printable
from pytest_kernrepro.plugin.items import OUR_HEADER, CaseItem, Origin, OurItem, ReproFile, encodable, safe_marks
from pytest_kernrepro.plugin.runners import Runners
from pytest_kernrepro.plugin.selection import Selection


class Collection:
    def __init__(self, config: pytest.Config, runners: Runners) -> None:
        self._config = config
        self._runners = runners
        repros = runners.settings.matrix.repros
        named = settings.named_paths(config) if runners.settings.standalone else []
        self._scripts = {path for path in named if not path.is_dir() and not path.is_relative_to(repros)}
        self._scripts.update(path for path in named if path.is_file() and path.suffix != ".py")
        self._folders = [repros, *(path for path in named if path.is_dir())]
        self._prefixes = tuple(os.path.join(folder, "") for folder in self._folders)
        self._named = set(settings.named_paths(config))
        self._unlisted: list[ReproFile] = []
        self._is_suite = functools.cache(project.is_suite)
        self._selection = Selection(config, lambda path: runners.settings.standalone or path.is_relative_to(repros))
        config.pluginmanager.register(self._selection, "kernrepro-selection")
        for name in {*get_args(Role), *safe_marks(tag for stack in runners.stacks for tag in stack.tags)}:
            config.addinivalue_line("markers", f"{name}: reproducers' cases with this role, or on stacks with this tag")

    def _folder_of(self, path: Path) -> Path | None:
        text = os.path.join(path, "")
        folders = zip(self._folders, self._prefixes, strict=True)
        return next((folder for folder, prefix in folders if text.startswith(prefix)), None)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        """Pause garbage collection, which took a quarter of the time, although items live to the end of the run."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return (yield)
        finally:
            if was_enabled:
                gc.enable()

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Override `norecursedirs`, which would silently drop a folder of reproducers named `build` or `dist`."""
        name = collection_path.name
        if not str(collection_path).startswith(self._prefixes) or name.endswith(".py"):
            return None
        if name.startswith(("_", ".")) or (collection_path / "pyvenv.cfg").exists():
            return True
        above = map(os.path.realpath, collection_path.parents)
        if collection_path.is_symlink() and os.path.realpath(collection_path) in above:
            return True  # a link that leads back up
        return False if any(fnmatch(name, pattern) for pattern in self._config.getini("norecursedirs")) else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_collect_directory(self, path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        """Collect our folders as plain ones, because pytest would run a package's `__init__.py` on the host."""
        ours = self._runners.settings.standalone or self._folder_of(path)
        return pytest.Dir.from_parent(parent, path=path) if ours else None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """Add broken links as reproducers, so that they give an error. pytest would skip them silently."""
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
        """Replace the other plugins' collectors, each of which would import the script."""
        others = yield
        ours = self._runners.settings.standalone or self._folder_of(file_path)
        return self._files(file_path, parent) if ours else others

    def _files(self, path: Path, parent: pytest.Collector) -> list[pytest.Collector]:
        folder = path.parent if path in self._scripts else self._folder_of(path)
        if folder is None or not (path in self._scripts or corpus.is_repro(path, folder)):
            return []
        own = self._runners.ids.in_corpus(path)
        suite = folder if not own and path not in self._scripts and self._is_suite(folder) else None
        if suite and not _belongs_to_suite(path):
            return []
        origin = Origin(own or path, self.id_of(path), suite, self._selection.names_a_test(path))
        shipped = self._runners.settings.shipped
        base = shipped.parent if shipped and path.is_relative_to(shipped) else self._config.rootpath
        nodeid = encodable(os.path.relpath(path, base))
        file = ReproFile.from_parent(
            parent, path=path, nodeid=nodeid, origin=origin, runners=self._runners, unlisted=self._unlisted
        )
        if not self._named.isdisjoint((path, *path.parents)):  # pytest also makes nodes for a named file's neighbours
            self._unlisted.append(file)
        return [file]

    def id_of(self, path: Path) -> str:
        """Return the id under which this script's results are recorded."""
        folder = None if path in self._scripts else self._folder_of(path)
        return self._runners.ids.of(path, folder, claim=self._runners.runs_cases)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        ours = [*(item for item in items if isinstance(item, OurItem)), *self._selection.uncollected]
        order = {stack.name: place for place, stack in enumerate(self._runners.stacks)}
        ours.sort(key=lambda item: order[item.stack.name])
        if self._runners.settings.shard:
            ours = self._shard(ours, *self._runners.settings.shard)
        # A stack that could not be probed gives one error, and no verdict on any bug.
        absent = {name: probed.error for name, probed in self._runners.outcomes.items() if probed.error}
        errors = [
            OurItem.from_parent(session, name=f"stack[{stack.name}]", stack=stack, error=printable(absent[stack.name]))
            for stack in self._runners.stacks
            if stack.name in absent
        ]
        ours = [item for item in ours if not (isinstance(item, CaseItem) and item.stack.name in absent)]
        items[:] = [*(item for item in items if not isinstance(item, OurItem)), *ours, *errors]

    def _shard(self, items: list[OurItem], number: int, count: int) -> list[OurItem]:
        """Keep every `count`-th item of the sorted ids, which are the same on every machine."""
        mine = set(sorted(item.nodeid for item in items)[number - 1 :: count])
        self._config.hook.pytest_deselected(items=[item for item in items if item.nodeid not in mine])
        return [item for item in items if item.nodeid in mine]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        if isinstance(item, CaseItem):
            item.next_item = nextitem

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


def _belongs_to_suite(path: Path) -> bool:
    """Return whether a file of a suite may have cases: pytest looks for tests in it, or it has our header."""
    if project.project_of(path.parent).names_tests(path):
        return True
    try:
        return path.name != "__init__.py" and bool(OUR_HEADER.search(read_source(path)))
    except KernreproError:
        return False

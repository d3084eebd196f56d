"""Runs pytest with the project's configuration and its own report silenced, on the files and tests that we name."""

from __future__ import annotations

import contextlib
import functools
import importlib
import io
import os
import sys
import tempfile
import threading
import warnings
from typing import Any, Callable, Generator

from ... import wire
from ...case import notes
from ...case.patch import wrap
from . import inert, outcomes
from .finder import Finder
from .outcomes import Outcomes

#: Options that the project's `addopts` may set, and that would move the test to another process, run it twice or
#: not at all, or write a report into the project.
_OVERRIDDEN: dict[str, Any] = {
    **dict.fromkeys(("numprocesses", "reruns", "maxfail"), 0),
    **dict.fromkeys(("forked", "usepdb", "lf", "stepwise", "looponfail", "doctestmodules", "collectonly"), False),
    "no_summary": True,
    "dist": "no",
    "tx": [],
    "xmlpath": None,
    "tbstyle": "native",
}
#: Pytest takes these over and only warns, but an exception that reaches them may be the bug.
_HOOKS_FOR_LOST_EXCEPTIONS = ((threading, "excepthook"), (sys, "unraisablehook"))


class _NotConfigured(Exception):
    """Leaves `pytest.main` before it prints the error of a conftest, which it would do with quoted source."""


class Session:
    """Holds one run of pytest, which collects a file when it is first needed."""

    def __init__(self, pytest: Any, root: str, first: wire.OneTestSettings, finder: Finder) -> None:
        self.pytest, self.root, self.finder = pytest, root, finder
        self.major = int(pytest.__version__.partition(".")[0])
        self.ended = Outcomes()
        self.plugins = [outcomes.pytest_plugin(pytest, self.ended)]
        self.collecting = first
        self.node: Any = None  # pytest's own session
        self.item: Any = None  # the test that the last job ran
        self.problem = ""  # why pytest stopped
        self.is_served = False  # our loop over the tests came to its end
        self._items: dict[str, dict[str, Any]] = {}  # by file, and then by name

    def path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.root, name))

    def argument(self) -> str:
        return self.path(self.collecting["suite"] or self.collecting["file"])

    def collect(self, settings: wire.OneTestSettings) -> None:
        if settings["file"] not in self._items:
            self.collecting = settings
            importlib.invalidate_caches()  # behind a launcher, the file has only just arrived
            self.node.config.args[:] = [self.argument()]
            self.node.config.hook.pytest_collection(session=self.node)

    def keep(self, items: list[Any]) -> None:
        """Keep the items of the file that has been collected. One that failed is collected again when it is needed."""
        if items and not self.ended.failures:
            self._items[self.collecting["file"]] = {_name(item): item for item in items}

    def listed(self, settings: wire.OneTestSettings) -> list[wire.ListedTest]:
        return [_described(name, item) for name, item in self._items.get(settings["file"], {}).items()]

    def run_test(self, settings: wire.OneTestSettings) -> None:
        """Run the test that the settings name, if any, and record its end."""
        self.item = self._items.get(settings["file"], {}).get(settings["test"] or "")
        if not self.ended.failures:
            notes.note(collected=True)
        if self.item is not None:
            notes.start_clock()
            self.tear_down(self.item)
            self.item.config.hook.pytest_runtest_protocol(item=self.item, nextitem=self._next_node(settings["next"]))

    def _next_node(self, coming: tuple[str, str] | None) -> Any:
        """Return the next test, or else the folder that it shares with this one. Pytest keeps their fixtures up."""
        if coming is None or self.major < 7:
            return None
        above = (node for node in self.item.listchain()[::-1] if self.path(coming[0]).startswith(f"{node.path}/"))
        return self._items.get(coming[0], {}).get(coming[1]) or next(above, self.node)

    def tear_down(self, coming: Any) -> None:
        """End the fixtures that were kept up for a test which did not come, unless the `coming` one needs them."""
        try:
            if self.major >= 7:
                self.node._setupstate.teardown_exact(coming)
        except (Exception, self.pytest.fail.Exception) as error:
            self.ended.failures.append(error)


def run(tests: Session, serve: Callable[[], object]) -> None:
    """Start pytest, collect the first file, and call `serve` in place of pytest's loop over the tests."""
    pytest, root, ended = tests.pytest, tests.root, tests.ended
    # No test's output is captured, since a crash would lose it, and a fatal signal stays ours to report.
    args = ["--capture=no", "-p", "no:faulthandler", f"--rootdir={root}", f"--confcutdir={root}"]
    args += ["-o", f"cache_dir={tempfile.gettempdir()}/pytest-cache", tests.argument()]
    sys.argv[:] = ["pytest", *args]
    try:
        status = pytest.main(args, plugins=[_starting(tests), _narrowing(tests, serve), *tests.plugins])
    except _NotConfigured:
        return
    except pytest.skip.Exception as skipped:
        outcomes.skip(f"a conftest skips the tests: {skipped}")
    # 1 is for the failures of earlier tests, and 5 says that there was no test.
    if not (ended.failures or ended.skips) and int(status) not in (0, 1, 5):
        outcomes.give_up(
            f"the stack's pytest {pytest.__version__} stopped with status {int(status)}{tests.problem}: "
            "see that the project's tests run under it, and list the plugins that they need in the stack's `packages`"
        )


def _starting(tests: Session) -> Any:
    """Return a plugin that adapts pytest's options and output."""
    hook: Callable[..., Callable[[Any], Any]] = tests.pytest.hookimpl
    earlier_hooks = [(owner, name, getattr(owner, name)) for owner, name in _HOOKS_FOR_LOST_EXCEPTIONS]

    class Starting:
        def pytest_addoption(self, pluginmanager: Any) -> None:
            pluginmanager.register(inert, inert.NAME)

        @hook(hookwrapper=True, tryfirst=True)
        def pytest_cmdline_parse(self) -> Generator[None, Any, None]:
            error = _raised((yield))
            if error is not None and type(error).__name__ != "Skipped":
                tests.ended.not_collected(error)
                warnings.simplefilter("ignore")  # pluggy warns of a wrapper that raises
                raise _NotConfigured

        @hook(hookwrapper=True)
        def pytest_load_initial_conftests(self, early_config: Any, parser: Any, args: list[str]) -> Any:
            tests.finder.install(early_config)
            if _raised((yield)) is None:
                inert.drop_device_alias(parser, args)

        @hook(hookwrapper=True, tryfirst=True)
        def pytest_cmdline_main(self, config: Any) -> Generator[None, Any, None]:
            vars(config.option).update({name: v for name, v in _OVERRIDDEN.items() if hasattr(config.option, name)})
            config.args[:] = config.args[-1:]  # `addopts` may name other paths
            yield

        @hook(tryfirst=True)
        def pytest_sessionstart(self, session: Any) -> None:
            tests.node = session
            # Pytest's report quotes source and names, in which a `match` must not be found.
            with contextlib.suppress(AssertionError, AttributeError):
                session.config.get_terminal_writer()._file = _Nowhere()

        @hook(hookwrapper=True, trylast=True)
        def pytest_runtest_call(self) -> Generator[None, Any, None]:
            with contextlib.ExitStack() as restoring:
                for owner, name, earlier in earlier_hooks:
                    restoring.callback(setattr, owner, name, getattr(owner, name))
                    wrap(owner, name, functools.partial(_call_both, earlier))
                yield

        def pytest_runtest_logreport(self, report: Any) -> None:
            if report.failed and report.caplog:
                print(report.caplog, file=sys.stderr)

        def pytest_warning_recorded(self, warning_message: Any) -> None:
            print(f"{warning_message.category.__name__}: {warning_message.message}", file=sys.stderr)

        def pytest_internalerror(self, excinfo: Any) -> None:
            tests.problem = f" ({excinfo.exconly()})"

        pytest_keyboard_interrupt = pytest_internalerror

    return Starting()


def _narrowing(tests: Session, serve: Callable[[], object]) -> Any:
    """Return a plugin that has pytest collect only the file that is wanted, and run only what `serve` runs."""
    hook: Callable[..., Callable[[Any], Any]] = tests.pytest.hookimpl
    folders: dict[Any, Any] = {}

    def is_elsewhere(path: Any) -> bool | None:
        return None if f"{tests.path(tests.collecting['file'])}/".startswith(f"{path}/") else True

    class Narrowing:
        if tests.major >= 7:

            def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
                return is_elsewhere(collection_path)

        else:

            def pytest_ignore_collect(self, path: Any) -> bool | None:  # type: ignore[misc]
                return is_elsewhere(path)

        def pytest_collectstart(self, collector: Any) -> None:
            if tests.major >= 8 and type(collector) in (tests.pytest.Dir, tests.pytest.Package):
                collector.collect = lambda: _nodes_towards(tests.path(tests.collecting["file"]), collector)

        @hook(hookwrapper=True, optionalhook=True)
        def pytest_collect_directory(self, path: Any) -> Generator[None, Any, None]:
            """Give a folder the same node in every collection, since a conftest's fixtures belong to the first."""
            outcome = yield
            if _raised(outcome) is None and outcome.get_result() is not None:
                outcome.force_result(folders.setdefault(path, outcome.get_result()))

        @hook(hookwrapper=True, tryfirst=True)
        def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, Any, None]:
            yield
            tests.keep(items)

        @hook(tryfirst=True)
        def pytest_runtestloop(self) -> bool:
            serve()
            tests.is_served = True
            return True

    return Narrowing()


def _nodes_towards(file: str, folder: Any) -> list[Any]:
    """Collect the one entry of a folder that leads to the file. To ask about all for each file takes quadratic time."""
    path, hooks = folder.path / os.path.relpath(file, folder.path).split(os.sep)[0], folder.ihook
    is_named = folder.session.isinitpath(path, with_parents=True)
    if not is_named and hooks.pytest_ignore_collect(collection_path=path, config=folder.config):
        return []
    if path.is_dir():
        return list(filter(None, [hooks.pytest_collect_directory(path=path, parent=folder)]))
    return list(hooks.pytest_collect_file(file_path=path, parent=folder))


class _Nowhere(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)


def _call_both(earlier: Callable[[Any], Any], pytests: Callable[[Any], Any], failure: Any) -> None:
    earlier(failure)
    if pytests is not earlier:
        pytests(failure)


def _raised(outcome: Any) -> BaseException | None:
    """Return the exception that the hooks inside a wrapper raised."""
    return outcome.excinfo[1] if outcome.excinfo else None


def _name(item: Any) -> str:
    """Return the test's id within its file, in a form that can be printed and stored."""
    return str(item.nodeid.partition("::")[2].encode("utf-8", "backslashreplace").decode())


def _described(name: str, item: Any) -> wire.ListedTest:
    marks = sorted({mark.name for mark in item.iter_markers()})
    return {"name": name, "line": (item.location[1] or 0) + 1, "marks": marks}

"""Runs pytest with the project's configuration, narrowed to one file or one test, and with its own report silenced."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import sys
import tempfile
import threading
import warnings
from typing import Any, Callable, Generator

from ... import wire
from ...case.patch import wrap
from . import inert, outcomes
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


def run(
    pytest: Any, root: str, settings: wire.OneTestSettings, finder: Callable[[Any], Any], ended: Outcomes
) -> list[wire.ListedTest]:
    """Run the test that the settings name, if any, and record its end. Return all of the file's tests."""
    # No test's output is captured, since a crash would lose it, and a fatal signal stays ours to report.
    args = ["--capture=no", "-p", "no:faulthandler", f"--rootdir={root}", f"--confcutdir={root}"]
    args += ["-o", f"cache_dir={tempfile.gettempdir()}/pytest-cache"]
    args.append(os.path.normpath(os.path.join(root, settings["suite"] or settings["file"])))
    plugin = _plugin(pytest, root, settings, finder, ended)
    sys.argv[:] = ["pytest", *args]
    plugins = [plugin, outcomes.pytest_plugin(pytest, ended)]
    try:
        status = pytest.main(args, plugins=plugins)
    except _NotConfigured:
        return []
    except pytest.skip.Exception as skipped:
        outcomes.skip(f"a conftest skips the tests: {skipped}")
    if not (ended.failures or ended.skips) and int(status) not in (0, 5):  # 5 says that there was no test
        outcomes.give_up(
            f"the stack's pytest {pytest.__version__} stopped with status {int(status)}{plugin.problem}: "
            "see that the project's tests run under it, and list the plugins that they need in the stack's `packages`"
        )
    return list(plugin.tests)


def _plugin(
    pytest: Any, root: str, settings: wire.OneTestSettings, finder: Callable[[Any], Any], ended: Outcomes
) -> Any:
    test_file = os.path.normpath(os.path.join(root, settings["file"]))
    hook: Callable[..., Callable[[Any], Any]] = pytest.hookimpl
    earlier_hooks = [(owner, name, getattr(owner, name)) for owner, name in _HOOKS_FOR_LOST_EXCEPTIONS]

    def is_elsewhere(path: Any) -> bool | None:
        return None if f"{test_file}/".startswith(f"{path}/") else True

    class Narrowing:
        tests: list[wire.ListedTest] = []
        problem = ""

        def pytest_addoption(self, pluginmanager: Any) -> None:
            pluginmanager.register(inert, inert.NAME)

        @hook(hookwrapper=True, tryfirst=True)
        def pytest_cmdline_parse(self) -> Generator[None, Any, None]:
            error = _raised((yield))
            if error is not None and type(error).__name__ != "Skipped":
                ended.not_collected(error)
                warnings.simplefilter("ignore")  # pluggy warns of a wrapper that raises
                raise _NotConfigured

        @hook(hookwrapper=True)
        def pytest_load_initial_conftests(self, early_config: Any, parser: Any, args: list[str]) -> Any:
            sys.meta_path.insert(0, finder(early_config))
            if _raised((yield)) is None:
                inert.drop_device_alias(parser, args)

        @hook(hookwrapper=True, tryfirst=True)
        def pytest_cmdline_main(self, config: Any) -> Generator[None, Any, None]:
            vars(config.option).update({name: v for name, v in _OVERRIDDEN.items() if hasattr(config.option, name)})
            config.args[:] = config.args[-1:]  # `addopts` may name other paths
            yield

        @hook(tryfirst=True)
        def pytest_sessionstart(self, session: Any) -> None:
            # Pytest's report quotes source and names, in which a `match` must not be found.
            with contextlib.suppress(AssertionError, AttributeError):
                session.config.get_terminal_writer()._file = io.StringIO()

        if int(pytest.__version__.partition(".")[0]) >= 7:

            def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
                return is_elsewhere(collection_path)

        else:

            def pytest_ignore_collect(self, path: Any) -> bool | None:  # type: ignore[misc]
                return is_elsewhere(path)

        @hook(hookwrapper=True, tryfirst=True)
        def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, Any, None]:
            yield
            named = {_name(item): item for item in items}
            self.tests = [_described(name, item) for name, item in named.items()]
            items[:] = [item for name, item in named.items() if name == settings["test"]]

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
            self.problem = f" ({excinfo.exconly()})"

        pytest_keyboard_interrupt = pytest_internalerror

    return Narrowing()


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

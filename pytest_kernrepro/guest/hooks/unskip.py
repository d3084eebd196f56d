"""Takes the `skip` and `skipif` marks whose reason matches a pattern off a suite's tests."""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
from typing import Any, Generator
from urllib.parse import quote

from .. import wire
from ..case import imports
from ..case.patch import wrap


def install(settings: wire.UnskipSettings) -> None:
    def run(pytest: Any, main: Any, args: Any = None, plugins: Any = None) -> Any:
        return main(args, [*(plugins or ()), _plugin(pytest, settings["pattern"])])

    imports.after("pytest", lambda pytest: wrap(pytest, "main", functools.partial(run, pytest)))


def _plugin(pytest: Any, pattern: str) -> Any:
    class Unskip:
        # A wrapper, because conftests add the marks of their skip lists in this hook.
        @pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
        def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> Generator[None, Any, None]:
            yield
            skipped = {item: reason for item, reason in zip(items, map(_skip_reason, items)) if reason is not None}
            for node in {node for item in skipped for node in item.listchain()}:
                node.own_markers[:] = [mark for mark in node.own_markers if not _is_chosen(mark, pattern)]
            for item, reason in skipped.items():
                if _skip_reason(item) is None:  # the host finds this in the list of the test's marks
                    name = wire.UNSKIPPED + quote(reason, errors="replace")
                    if name not in config.getini("markers"):
                        config.addinivalue_line("markers", name)
                    item.add_marker(name)

    return Unskip()


def _is_chosen(mark: Any, pattern: str) -> bool:
    reason = mark.kwargs.get("reason", mark.args[0] if mark.name == "skip" and mark.args else "")
    return mark.name in ("skip", "skipif") and re.search(pattern, str(reason)) is not None


def _skip_reason(item: Any) -> str | None:
    """Return why the test's marks skip it on this stack, or None if they do not."""
    skipping = importlib.import_module("_pytest.skipping")
    with contextlib.suppress(skipping.fail.Exception, TypeError):  # pytest reports a broken mark when the test runs
        skip = skipping.evaluate_skip_marks(item)
        return " ".join(str(skip.reason).split()) if skip else None
    return None

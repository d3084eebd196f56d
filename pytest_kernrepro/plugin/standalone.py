"""Runs pytest for `kernrepro run`: with this plugin alone, and without any project's pytest configuration."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pytest

from pytest_kernrepro.guest.common.files import cache_folder
from pytest_kernrepro.model import digest


class _ResultFileFinder:
    path: Path | None = None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.path = getattr(session.config.pluginmanager.get_plugin("kernrepro-recorder"), "path", None)


def run(args: Sequence[str]) -> tuple[int, Path | None]:
    """Return pytest's exit status, and the result file if one was written."""
    os.environ.pop("PYTEST_ADDOPTS", None)
    os.environ.pop("PYTEST_PLUGINS", None)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    here = Path.cwd()
    fixed = ["-p", "pytest_kernrepro.plugin", "--kernrepro-standalone", "--noconftest", "--assert=plain"]
    fixed += ["-c", os.devnull, f"--rootdir={here}", "-o", f"cache_dir={cache_folder()}/pytest/{digest(str(here))}"]
    fixed.append(f"--confcutdir={here}")  # Otherwise `-k` also matches the names of the folders above this one.
    if any(re.match(r"-[a-z]*n|--(numprocesses|dist|max-worker-restart)", arg) for arg in args):
        fixed += ["-p", "xdist.plugin"]
    finder = _ResultFileFinder()
    return int(pytest.main([*fixed, *args], plugins=[finder])), finder.path

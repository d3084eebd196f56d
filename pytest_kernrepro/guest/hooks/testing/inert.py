"""Takes the place of our own pytest plugin in the pytest that runs a test, whether or not the stack has it.

It accepts the plugin's options and marker, so that the project's ini file and conftests load, and it does nothing.
"""

from __future__ import annotations

import importlib.util
import sys
from types import ModuleType
from typing import Any

NAME = "pytest_kernrepro.plugin"

_OPTIONS = ("device", "matrix", "results", "isolation", "configs", "shard", "run-id", "unskip", "timeout", "suite-args")


def replace_plugin() -> None:
    """Make an import of the plugin give this module."""
    package = NAME.partition(".")[0]
    if importlib.util.find_spec(package) is None:
        sys.modules[package] = ModuleType(package)
    vars(importlib.import_module(package))["plugin"] = sys.modules[NAME] = sys.modules[__name__]


def add_device_option(parser: Any, matrix: Any = None) -> None:
    """Add nothing, since the stack has been chosen already."""


def pytest_addoption(parser: Any) -> None:
    for name in _OPTIONS:
        parser.addoption(f"--kernrepro-{name}")
    for name in ("kernrepro_matrix", "kernrepro_strict_fixed"):
        parser.addini(name, "has no effect here")


def drop_device_alias(parser: Any, args: list[str]) -> None:
    """Give a `--device` from the project's `addopts` to this module, unless a conftest has defined that option."""
    renamed = [f"--kernrepro-{arg[2:]}" if arg.partition("=")[0] == "--device" else arg for arg in args]
    if renamed != args and parser.parse_known_and_unknown_args(["--device=x"])[1]:
        args[:] = renamed


def pytest_configure(config: Any) -> None:
    config.addinivalue_line("markers", "kernrepro(id): has no effect here")

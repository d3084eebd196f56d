"""The pytest plugin's entry point.

Every pytest run on the machine loads this module, so it imports nothing else of ours until a project opts in.
"""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Generator
from pathlib import Path

import pytest

__all__ = ["add_device_option"]

#: True while pytest loads the first conftests, if this plugin was loaded before them.
_loading_conftests = False


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("kernrepro", "reproducers of compiler and kernel bugs")
    group.addoption(
        "--kernrepro-device",
        dest="kernrepro_device",  # shared with the alias, which may have been added first
        metavar="STACKS",
        help="stack names, tags or globs, separated by commas; `--device` where conftest.py adds that alias "
        "(default: the accelerator that is present, else cpu)",
    )
    group.addoption("--kernrepro-matrix", metavar="FILE", help="the matrix (default: the nearest matrix.yaml)")
    group.addoption("--kernrepro-results", metavar="DIR", help="the results folder (default: beside the matrix)")
    group.addoption(
        "--kernrepro-isolation",
        choices=["fork", "process"],
        default="fork",
        help="fork each case from a warm parent (default), or give each a new interpreter",
    )
    group.addoption(
        "--kernrepro-configs",
        choices=["all", "first"],
        help="how many of an autotuner's configurations a compile stack compiles (default: the stack's `configs`)",
    )
    group.addoption("--kernrepro-shard", metavar="K/N", help="run only the K-th of N equal parts of the cases")
    group.addoption("--kernrepro-run-id", metavar="ID", help="a name that makes several shards one run")
    group.addoption("--kernrepro-standalone", action="store_true", help=argparse.SUPPRESS)
    parser.addini("kernrepro_matrix", "the matrix, relative to this file; turns the plugin on")
    parser.addini("kernrepro_strict_fixed", "whether `fixed` fails the run (default: true)", type="bool", default=True)


def add_device_option(parser: pytest.Parser, matrix: Path | None = None) -> None:
    """Make `--device` mean `--kernrepro-device`, unless something else owns that name. For a root conftest.py.

    With `matrix`, reproducers run when a device is given or a path in their folder is named, and a bare
    `pytest` is left to the project's own tests.
    """
    group = parser.getgroup("kernrepro")
    with contextlib.suppress(argparse.ArgumentError, ValueError):
        group.addoption("--kernrepro-home", default=str(matrix or ""), help=argparse.SUPPRESS)
        if not _loading_conftests:
            group.addoption("--device", dest="kernrepro_device", metavar="STACKS", help="--kernrepro-device")


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser, args: list[str]) -> Generator[None, None, None]:
    """Resolve the alias last: if we took the name first, a conftest that wants it would crash."""
    global _loading_conftests
    _loading_conftests = True
    try:
        yield
    finally:
        _loading_conftests = False
    given = [index for index, arg in enumerate(args) if arg.partition("=")[0] == "--device"]
    if given:
        known, unknown = parser.parse_known_and_unknown_args(["--device=cpu"])
        if unknown and hasattr(known, "kernrepro_home"):
            for index in given:
                args[index] = args[index].replace("--device", "--kernrepro-device", 1)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "kernrepro(id): skip while that reproducer's bug is open on the present build")
    options = ("kernrepro_device", "kernrepro_matrix", "kernrepro_results", "kernrepro_standalone", "kernrepro_shard")
    given = any(config.getoption(name) not in (None, False) for name in options)
    if (
        given or config.getoption("kernrepro_home", "") or config.getini("kernrepro_matrix")
    ) and not config.option.help:
        from pytest_kernrepro.plugin import activate

        activate.configure(config)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    for mark in item.iter_markers("kernrepro"):
        from pytest_kernrepro.plugin import marker

        marker.apply(item, mark)

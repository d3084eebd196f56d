"""Defines the pytest plugin's options, and turns the rest of the plugin on.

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
        help="where to run reproducers: stack names, tags or globs, separated by commas; also `--device` if "
        "conftest.py adds that alias (default: the accelerator that is present, else cpu)",
    )
    add = group.addoption
    add("--kernrepro-matrix", metavar="FILE", help="the file that lists stacks (default: the nearest matrix.yaml)")
    add("--kernrepro-results", metavar="DIR", help="where to record results (default: results/ beside the matrix)")
    isolation = "fork cases from a process that has done the slow imports (default), or start a new Python for each"
    add("--kernrepro-isolation", choices=["fork", "process"], default="fork", help=isolation)
    configs = "which autotuner configurations a compile-only stack compiles (default: the stack's `configs`)"
    add("--kernrepro-configs", choices=["all", "first"], help=configs)
    add("--kernrepro-timeout", metavar="SECONDS", help="count a case as a hang after this long (default: its header's)")
    add("--kernrepro-shard", metavar="K/N", help="split the cases into N equal shards, and run only the K-th")
    add("--kernrepro-run-id", metavar="ID", help="the run's name; give each shard of a run the same one")
    unskip = "run only the tests that a skip or skipif mark with such a reason would skip, and keep them out of history"
    add("--kernrepro-unskip", metavar="REGEX", help=unskip)
    suite_args = "arguments for the stack's pytest, such as the options that a suite's conftest defines"
    add("--kernrepro-suite-args", metavar="ARGS", default="", help=suite_args)
    add("--kernrepro-standalone", action="store_true", help=argparse.SUPPRESS)
    parser.addini("kernrepro_matrix", "the path of the matrix, relative to this file; setting it turns the plugin on")
    parser.addini("kernrepro_strict_fixed", "fail when a known bug is gone (default: true)", type="bool", default=True)


def add_device_option(parser: pytest.Parser, matrix: Path | None = None) -> None:
    """Make `--device` an alias of `--kernrepro-device`, unless that name is taken. Call it from a root conftest.py.

    With `matrix`, reproducers run when a device is given or a path in their folder is named, and a bare
    `pytest` is left to the project's own tests.
    """
    group = parser.getgroup("kernrepro")
    with contextlib.suppress(argparse.ArgumentError, ValueError):
        group.addoption("--kernrepro-home", default=str(matrix or ""), help=argparse.SUPPRESS)
        if not _loading_conftests:
            group.addoption("--device", dest="kernrepro_device", metavar="STACKS", help="short for --kernrepro-device")


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    """Resolve the alias after the conftests have loaded, because one that defines `--device` too would crash."""
    global _loading_conftests
    early = early_config.known_args_namespace
    if early.kernrepro_device and not early.kernrepro_standalone:
        from pytest_kernrepro.plugin import foreign

        foreign.run_on_stacks_if_foreign(early_config, args)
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
    if "--kernrepro-standalone" in args:
        _refuse_options_of_a_suite(parser, args)


def _refuse_options_of_a_suite(parser: pytest.Parser, args: list[str]) -> None:
    """Say where an unknown option belongs, since the conftest that may define it is loaded only on the stack."""
    if unknown := " ".join(arg for arg in parser.parse_known_and_unknown_args(args)[1] if arg.startswith("-")):
        remedy = "give a suite's own options, with their values, as --kernrepro-suite-args='...'"
        raise pytest.UsageError(f"unrecognized arguments: {unknown}: {remedy}")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "kernrepro(id): skip the test while that reproducer's bug is open on this build")
    options = ("kernrepro_device", "kernrepro_matrix", "kernrepro_results", "kernrepro_standalone", "kernrepro_shard")
    given = any(config.getoption(name) not in (None, False) for name in (*options, "kernrepro_unskip"))
    opted_in = given or config.getoption("kernrepro_home", "") or config.getini("kernrepro_matrix")
    if opted_in and not config.option.help:
        from pytest_kernrepro.plugin import activate

        activate.configure(config)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    for mark in item.iter_markers("kernrepro"):
        from pytest_kernrepro.plugin import marker

        marker.apply(item, mark)

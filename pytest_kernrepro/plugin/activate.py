"""Registers the parts of the plugin that this run needs."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from pytest_kernrepro import vendors
from pytest_kernrepro.corpus import xfail_file
from pytest_kernrepro.engine import trees
from pytest_kernrepro.matrix.load import select
from pytest_kernrepro.model import KernreproError
from pytest_kernrepro.plugin import settings
from pytest_kernrepro.plugin.collection import Collection
from pytest_kernrepro.plugin.recorder import Recorder
from pytest_kernrepro.plugin.runners import Runners
from pytest_kernrepro.plugin.settings import Settings
from pytest_kernrepro.plugin.unskip import Unskip


@dataclass(eq=False)
class _Exclusion:
    """Keeps pytest from importing reproducers in a run that is not about them."""

    repros: Path
    device_is_taken: bool

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return True if collection_path == self.repros else None

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.device_is_taken:  # this is not said in the header, because `-q` hides that
            note = "--device belongs to another plugin or conftest here, so no reproducer ran: use --kernrepro-device"
            terminalreporter.write_line(f"kernrepro: {note}", yellow=True)


def configure(config: pytest.Config) -> None:
    try:
        _configure(config, settings.read(config))
    except KernreproError as error:
        raise pytest.UsageError(str(error)) from None


def _configure(config: pytest.Config, asked: Settings) -> None:
    repros = asked.matrix.repros
    _complete_paths(config, asked)
    paths = settings.named_paths(config)
    named = asked.standalone or any(path.is_relative_to(repros) for path in paths)
    reached = any(repros.is_relative_to(path) for path in paths)
    opted_in = asked.device is not None or config.option.kernrepro_matrix or config.getini("kernrepro_matrix")
    if not (named or (reached and opted_in)):
        config.pluginmanager.register(_Exclusion(repros, settings.device_is_taken(config)), "kernrepro-exclusion")
        return
    if settings.device_is_taken(config):
        raise KernreproError("--device belongs to another plugin or conftest here: use --kernrepro-device")
    for path in paths:  # a mistake in an xfail file would otherwise be one error for each test file
        if not path.is_relative_to(repros) and (found := xfail_file.locate(path, asked.matrix.xfail)):
            xfail_file.load(found, vendors.distributions())
    if asked.unskip is not None:
        config.pluginmanager.register(Unskip(config), "kernrepro-unskip")
    runners = Runners(config, asked)
    config.pluginmanager.register(runners, "kernrepro-engine")
    collection = Collection(config, runners)
    config.pluginmanager.register(collection, "kernrepro-collection")
    if runners.runs_cases and not hasattr(config, "workerinput"):
        config.pluginmanager.register(Recorder(config, runners, collection.id_of), "kernrepro-recorder")


def _complete_paths(config: pytest.Config, asked: Settings) -> None:
    """Add the reproducers' folder to pytest's paths when a device is given, even if `testpaths` leaves it out."""
    repros = asked.matrix.repros
    if settings.paths_were_typed(config):
        if asked.standalone:
            config.args[:] = [_path_for(arg, config, asked) for arg in config.args]
    elif asked.standalone or asked.device is not None or config.option.kernrepro_matrix:
        if not repros.is_dir():
            remedy = "create it, set `repros` in the matrix, or name the tests or scripts to run"
            raise KernreproError(f"there is no folder {repros}: {remedy}")
        named = settings.named_paths(config)
        if asked.standalone:
            config.args[:] = [str(repros)]
        elif not any(repros.is_relative_to(path) or path.is_relative_to(repros) for path in named):
            config.args.append(str(repros))


def _path_for(arg: str, config: pytest.Config, asked: Settings) -> str:
    """Find what else `kernrepro run` accepts: a reproducer's id, or an absolute path behind a stack's launcher."""
    name, colons, case = arg.partition("::")
    repros = asked.matrix.repros
    for path in (Path(name), repros / f"{name}.py", repros / name):
        if path.exists():
            return f"{path}{colons}{case}"
    is_worker = hasattr(config, "workerinput")  # the controller has fetched the files
    if os.path.isabs(name) and (
        is_worker or trees.fetch(Path(name), select(asked.matrix, asked.device), asked.results)
    ):
        return f"{trees.copy_of(Path(name), asked.results)}{colons}{case}"
    return arg

"""Registers the parts of the plugin that this run needs."""

from __future__ import annotations

from pathlib import Path

import pytest

from pytest_kernrepro.model import KernreproError
from pytest_kernrepro.plugin import settings
from pytest_kernrepro.plugin.collection import Collection, Exclusion
from pytest_kernrepro.plugin.recorder import Recorder
from pytest_kernrepro.plugin.runners import Engine
from pytest_kernrepro.plugin.settings import Settings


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
        config.pluginmanager.register(Exclusion(repros, settings.device_was_swallowed(config)), "kernrepro-exclusion")
        return
    if settings.device_was_swallowed(config):
        raise KernreproError("--device belongs to another plugin or conftest here: use --kernrepro-device")
    engine = Engine(config, asked)
    config.pluginmanager.register(engine, "kernrepro-engine")
    collection = Collection(config, engine)
    config.pluginmanager.register(collection, "kernrepro-collection")
    if engine.runs_cases and not hasattr(config, "workerinput"):
        config.pluginmanager.register(Recorder(config, engine, collection.id_of), "kernrepro-recorder")


def _complete_paths(config: pytest.Config, asked: Settings) -> None:
    """A device asks for the reproducers, also where `testpaths` or `addopts` leaves them out."""
    repros = asked.matrix.repros
    if settings.paths_were_typed(config):
        if asked.standalone:
            config.args[:] = [_path_for(arg, repros) for arg in config.args]
    elif asked.standalone or asked.device is not None or config.option.kernrepro_matrix:
        if not repros.is_dir():
            raise KernreproError(f"there is no folder {repros}: create it, or set `repros` in the matrix")
        if asked.standalone:
            config.args[:] = [str(repros)]
        elif not any(
            repros.is_relative_to(path) or path.is_relative_to(repros) for path in settings.named_paths(config)
        ):
            config.args.append(str(repros))


def _path_for(arg: str, repros: Path) -> str:
    """`kernrepro run` takes a reproducer's id too."""
    name, colons, case = arg.partition("::")
    for path in (Path(name), repros / f"{name}.py", repros / name):
        if path.exists():
            return f"{path}{colons}{case}"
    return arg

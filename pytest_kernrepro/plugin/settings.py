"""Reads this run's settings from pytest's options."""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_kernrepro.corpus.regex_check import regex_problem
from pytest_kernrepro.engine.runner import Isolation
from pytest_kernrepro.files.text import quoted
from pytest_kernrepro.matrix.load import Matrix, find_matrix
from pytest_kernrepro.model import Configs, KernreproError

#: The tests of an unskipped run are not the suite as it is written. History passes over hidden folders.
UNSKIPPED_RESULTS = ".unskipped"


@dataclass(frozen=True)
class Settings:
    matrix: Matrix
    device: str | None
    results: Path
    isolation: Isolation
    configs: Configs | None  # in place of each compile stack's own
    shard: tuple[int, int] | None
    run_id: str | None
    timeout: int | None  # in place of each case's own
    strict_fixed: bool
    unskip: str | None  # a regex for the reasons of the skip marks to ignore
    suite_args: str  # for the stack's pytest, as a shell would read them
    standalone: bool  # `kernrepro run`: any script that is named is a reproducer

    @property
    def shipped(self) -> Path | None:
        """Return the package's own reproducers if there is no matrix. They get the same node ids as in a checkout."""
        return None if self.matrix.path else self.matrix.repros


def read(config: pytest.Config) -> Settings:
    option, start = config.option, config.invocation_params.dir
    matrix = matrix_of(config)
    if matrix.path is None and not option.kernrepro_standalone:
        raise KernreproError(
            f"no matrix.yaml was found at or above {start}: run `kernrepro init`, name one with "
            "--kernrepro-matrix=FILE, name the tests to run, or use `kernrepro run`"
        )
    results = start / (option.kernrepro_results or matrix.results)
    return Settings(
        matrix=matrix,
        device=option.kernrepro_device,
        results=results if option.kernrepro_unskip is None else results / UNSKIPPED_RESULTS,
        isolation=option.kernrepro_isolation,
        configs=option.kernrepro_configs,
        shard=None if option.kernrepro_shard is None else _shard(option.kernrepro_shard),
        run_id=option.kernrepro_run_id,
        timeout=None if option.kernrepro_timeout is None else _seconds(option.kernrepro_timeout),
        strict_fixed=config.getini("kernrepro_strict_fixed"),
        unskip=_regex(option.kernrepro_unskip),
        suite_args=_arguments(option.kernrepro_suite_args),
        standalone=option.kernrepro_standalone,
    )


def matrix_of(config: pytest.Config) -> Matrix:
    """Find the matrix above the working directory, or else above the first path on the command line."""
    matrix = find_matrix(_named_matrix(config), config.invocation_params.dir)
    if matrix.path is None and config.args_source == pytest.Config.ArgsSource.ARGS:
        beside = find_matrix(None, named_paths(config)[0])
        return beside if beside.path else matrix
    return matrix


def named_paths(config: pytest.Config) -> list[Path]:
    """Return where pytest will collect: the paths on its command line, or else its `testpaths`."""
    return [Path(os.path.abspath(config.invocation_params.dir / arg.partition("::")[0])) for arg in config.args]


def paths_were_typed(config: pytest.Config) -> bool:
    """Return whether the command line itself names a path, and not only `addopts`."""
    typed = set(map(str, config.invocation_params.args))
    return config.args_source == pytest.Config.ArgsSource.ARGS and not typed.isdisjoint(config.args)


def device_is_taken(config: pytest.Config) -> bool:
    """Return whether `--device` was given, but went to another plugin or conftest."""
    from_environment = shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    args = [*config.invocation_params.args, *config.getini("addopts"), *from_environment]
    return config.option.kernrepro_device is None and any(str(arg).partition("=")[0] == "--device" for arg in args)


def _named_matrix(config: pytest.Config) -> Path | None:
    if config.option.kernrepro_matrix:
        return config.invocation_params.dir / str(config.option.kernrepro_matrix)
    if ini := config.getini("kernrepro_matrix"):
        return (config.inipath.parent if config.inipath else config.rootpath) / str(ini)
    home = config.getoption("kernrepro_home", "")
    return Path(home) if home else None


def _regex(pattern: str | None) -> str | None:
    if pattern and (problem := regex_problem(pattern)):
        raise KernreproError(f"the pattern {quoted(pattern)} of the marks to ignore {problem}")
    return pattern


def _arguments(text: str) -> str:
    try:
        return shlex.join(shlex.split(text))
    except ValueError as error:
        raise KernreproError(f"the suite's arguments {quoted(text)} must be quoted as in a shell: {error}") from None


def _seconds(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,5}", text):
        raise KernreproError(f"--kernrepro-timeout={text} must be a whole number of seconds from 1 to 999999")
    return int(text)


def _shard(text: str) -> tuple[int, int]:
    parts = re.fullmatch(r"\s*(\d{1,5})/(\d{1,5})\s*", text)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise KernreproError(f"--kernrepro-shard={text} must be K/N with K from 1 to N, such as 2/8")
    return int(parts[1]), int(parts[2])

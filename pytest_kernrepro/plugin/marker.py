"""Implements `@pytest.mark.kernrepro("ID")`, which skips an ordinary test while that bug is open on this build."""

from __future__ import annotations

import pytest

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.files.text import quoted, suggest
from pytest_kernrepro.matrix.load import Matrix, select
from pytest_kernrepro.model import Build, KernreproError, Repro, Stack
from pytest_kernrepro.plugin import settings
from pytest_kernrepro.plugin.explain import printable
from pytest_kernrepro.rules import conditions

_PRESENT = pytest.StashKey[tuple[Matrix, Stack, Build] | KernreproError]()


def apply(item: pytest.Item, mark: pytest.Mark) -> None:
    problem = ""
    try:
        if len(mark.args) != 1 or mark.kwargs or not isinstance(mark.args[0], str):
            raise KernreproError('it takes one reproducer\'s id, as in @pytest.mark.kernrepro("fla/kkt")')
        matrix, stack, build = _present(item.config)
        repro = _find(matrix, mark.args[0])
        if _is_open(repro, build, stack.name):
            reason = " ".join(filter(None, [f"{repro.id}:", repro.title or "open on this build", repro.url]))
            item.add_marker(pytest.mark.skip(reason=printable(reason)))  # reported at the test's own line
    except KernreproError as error:
        problem = f"@pytest.mark.kernrepro: {error}"
    if problem:
        pytest.fail(printable(problem), pytrace=False)


def _is_open(repro: Repro, build: Build, stack: str) -> bool:
    """Return whether the bug is open for a case that can run here. No other case could ever be seen to be fixed."""
    of_tests = corpus.holds_tests(repro)  # its one case stands for all its tests, which only a run can list
    return any(
        (of_tests or entry.covers(case))
        and not conditions.unmet(repro, case, build, stack)
        and conditions.is_open(entry, build, stack)
        for case in repro.cases
        if case.role == "bug"
        for entry in repro.entries
    )


def _present(config: pytest.Config) -> tuple[Matrix, Stack, Build]:
    if _PRESENT not in config.stash:
        try:
            matrix = settings.matrix_of(config)
            # Prefer the first stack that is this very Python, where the marked tests run.
            stacks = select(matrix, config.option.kernrepro_device)
            stack = min(stacks, key=lambda s: bool(s.launcher or s.python or s.packages or s.mode == "compile"))
            with Runner(stack) as runner:
                config.stash[_PRESENT] = matrix, stack, runner.build
        except KernreproError as error:
            config.stash[_PRESENT] = error
    present = config.stash[_PRESENT]
    if isinstance(present, KernreproError):
        raise present
    return present


def _find(matrix: Matrix, repro_id: str) -> Repro:
    path = corpus.path_of(repro_id, matrix.repros)
    if not (path.is_file() and corpus.is_repro(path, matrix.repros)):
        known = [corpus.repro_id(path, matrix.repros) for path in corpus.discover(matrix.repros)]
        hint = suggest(repro_id, known)
        raise KernreproError(f"there is no reproducer {quoted(repro_id)} in {matrix.repros}: {hint}")
    return corpus.load(path, repro_id, vendors.distributions())

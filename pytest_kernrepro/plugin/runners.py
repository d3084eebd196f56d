"""Gives a pytest process a runner for each stack. The controller probes the stacks once, and tells the workers."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import shutil
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from pytest_kernrepro.corpus.outside import Ids
from pytest_kernrepro.engine import lookup
from pytest_kernrepro.engine.jobs import Card, ProbedStack
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.engine.sharing import Turn
from pytest_kernrepro.engine.testfiles import OneTest
from pytest_kernrepro.matrix.load import select
from pytest_kernrepro.model import Build, KernreproError, Repro, Stack, from_plain
from pytest_kernrepro.plugin.explain import printable
from pytest_kernrepro.plugin.listings import Listings
from pytest_kernrepro.plugin.settings import Settings

_PROBES_AT_ONCE = 4
#: How many local stacks stay warm while test files are listed, each on every stack in turn.
_WARM_FOR_LISTING = 4
#: pytest's options under which no test runs.
_ONLY_LISTING = (
    "collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test", "markers", "cacheshow",
)  # fmt: skip


@dataclass(frozen=True)
class ProbeOutcome:
    stack: ProbedStack | None
    error: str = ""

    @property
    def build(self) -> Build | None:
        return self.stack.build if self.stack else None


class Runners:
    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self.settings = settings
        selected = select(settings.matrix, settings.device, settings.configs)
        self.stacks = tuple(_for_this_run(stack, settings) for stack in selected)
        self.runs_cases = not any(config.getoption(name, False) for name in _ONLY_LISTING)
        shared = json.loads(getattr(config, "workerinput", {}).get("kernrepro", "{}"))
        self._token: str = shared.get("token") or os.urandom(8).hex()
        self.outcomes = {name: _probed_from(data) for name, data in shared.get("probed", {}).items()}
        # pytest captures descriptor 2 while a case runs, and progress has to show then.
        self._terminal = os.dup(2)
        self._by_stack = {stack.name: self._new_runner(stack) for stack in self.stacks}
        self._in_use = self.stacks[0].name
        self.ids = Ids(settings.matrix.repros, settings.results)
        self._is_worker = hasattr(config, "workerinput")
        #: The folder in which xdist's workers share their lists of tests. The first to list a file makes it.
        self._listings: str | None = shared.get("listings")
        self._shared_lists = Listings(Path(self._listings)) if self._listings else None

    def _new_runner(self, stack: Stack) -> Runner:
        def progress(text: str) -> None:
            os.write(self._terminal, f"kernrepro: {stack.name}: {printable(text)}\n".encode())

        return Runner(
            stack,
            run_id=self._token,
            isolation=self.settings.isolation,
            results=self.settings.results,
            progress=progress,
            probed=self.outcomes[stack.name].stack if stack.name in self.outcomes else None,
        )

    def runner(self, stack: Stack) -> Runner:
        """Return the stack's runner, and close any other. Items are ordered by stack, so runners seldom restart."""
        if self._in_use != stack.name:
            self._by_stack[self._in_use].close()
            self._in_use = stack.name
        return self._by_stack[stack.name]

    def tests_of(self, repro: Repro, stack: Stack, suite: Path | None, turn: Turn | None) -> tuple[OneTest, ...]:
        """Return the tests of a test file on a stack. A stack that could not be probed has none."""
        if stack.name in self.outcomes and self.outcomes[stack.name].error:
            return ()

        def make() -> tuple[OneTest, ...]:
            stays_warm = not stack.launcher and stack in self.stacks[:_WARM_FOR_LISTING]
            runner = self._by_stack[stack.name] if stays_warm else self.runner(stack)
            return lookup.list_tests(repro, runner, suite, turn)

        return self._shared_lists.get(f"{stack.name} {repro.path}", make) if self._shared_lists else make()

    def pytest_collection_finish(self) -> None:
        if self._shared_lists:
            self._shared_lists.close()
        for name, runner in self._by_stack.items():
            if name != self._in_use:
                runner.close()

    def probe(self) -> None:
        found: dict[str, ProbeOutcome] = {}
        waiting = iter(self.stacks)

        def work() -> None:
            for stack in waiting:
                found[stack.name] = self._probe(stack)

        # Daemons, so that Ctrl-C does not wait for an install. Their guests end with this process.
        threads = [threading.Thread(target=work, daemon=True) for _ in range(_PROBES_AT_ONCE)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        self.outcomes = {stack.name: found[stack.name] for stack in self.stacks}

    def _probe(self, stack: Stack) -> ProbeOutcome:
        runner = self._by_stack[stack.name]
        try:
            return ProbeOutcome(runner.probed)
        except KernreproError as error:
            named = str(error).startswith(f"stack {stack.name!r}")
            return ProbeOutcome(None, str(error) if named else f"stack {stack.name!r}: {error}")
        finally:
            # Behind a launcher it may hold the very node for which another stack's probe is queueing.
            if stack.name != self._in_use or (stack.launcher and self.stacks[1:]):
                runner.close()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        self._close()  # the controller runs no case
        if any(not spec.popen or spec.via for spec in specs):
            raise pytest.UsageError("kernrepro cannot use remote xdist workers: give the stack a `launcher` instead")

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        probed = {name: dataclasses.asdict(probed) for name, probed in self.outcomes.items()}
        self._listings = os.path.join(tempfile.gettempdir(), f"kernrepro-tests-{self._token}")
        node.workerinput["kernrepro"] = json.dumps({"token": self._token, "probed": probed, "listings": self._listings})

    def pytest_unconfigure(self) -> None:
        self._close()
        os.close(self._terminal)
        if self._listings and not self._is_worker:
            shutil.rmtree(self._listings, ignore_errors=True)

    def _close(self) -> None:
        for runner in self._by_stack.values():
            runner.close()

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        if exitstatus == pytest.ExitCode.TESTS_FAILED:  # after `-x`, the tests' fixtures are still up
            with contextlib.suppress(KernreproError):
                self._by_stack[self._in_use].sharing.finish()
        self._close()


def _for_this_run(stack: Stack, settings: Settings) -> Stack:
    env = dict(stack.env)
    if settings.suite_args:
        env["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} {settings.suite_args}".lstrip()
    return dataclasses.replace(stack, env=env, unskip=settings.unskip)


def _probed_from(data: Mapping[str, Any]) -> ProbeOutcome:
    stack = data["stack"]
    if stack is None:
        return ProbeOutcome(None, data["error"])
    parts = {"build": from_plain(Build, stack["build"]), "cards": tuple(Card(**card) for card in stack["cards"])}
    return ProbeOutcome(ProbedStack(**{**stack, **parts}))

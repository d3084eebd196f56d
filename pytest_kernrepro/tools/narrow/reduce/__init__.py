"""Shrinks a script while the same bug stays."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from pytest_kernrepro import corpus
from pytest_kernrepro.corpus import from_launch
from pytest_kernrepro.corpus.block import find_block
from pytest_kernrepro.engine import bug_check
from pytest_kernrepro.engine.bug_check import BugCheck, Request, TrackedBug
from pytest_kernrepro.engine.pool import Pool
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.files.parsers import parse_quietly
from pytest_kernrepro.logs import faults
from pytest_kernrepro.model import Case, KernreproError, Observation, Repro
from pytest_kernrepro.rules.signature import plain, text_of
from pytest_kernrepro.tools.narrow.reduce import edits, syntax

#: An edit can make a loop endless. A variant may take this many times as long as the script, and at least so long.
_SLOWER, _LEAST_TIME = 5, 10.0
#: The files in which libraries raise a failed check. Compile mode stands in for some of them.
_TESTING = re.compile(r"/(testing/|testing\.py|unittest/|\w*test_util\.py|chex/|unknowns/checks\.py)")


def lines_of(source: str) -> int:
    return len(source.splitlines())


def needs_good_stack(failure: Observation, own_files: Collection[str]) -> bool:
    """Return whether a mistake in the script would fail in the same way: a failed check of its own, or a hang."""
    if failure.signal or failure.timed_out:
        return failure.timed_out
    if failure.exception:
        raiser = "".join(re.findall(r'^ *File "(.*)", line \d+', plain(failure.log), re.MULTILINE)[-1:])
        is_own = not raiser or raiser in own_files  # a log names them by their relative paths
        if _TESTING.search(raiser) or (is_own and failure.ending == "AssertionError"):
            return True
        return is_own and not _names_a_compiler(failure)  # JAX hides its own frames
    return not _names_a_compiler(failure)


def _names_a_compiler(failure: Observation) -> bool:
    fault = faults.classify(text_of(failure), None)
    return fault is not None and fault.kind == "compiler" and not fault.symptom


class Reduction:
    """Shrinks one script. `best` always showed the bug, and passed on the good stack if there is one."""

    def __init__(
        self, request: Request, runners: list[Runner], keep: Callable[[str], None], tell: Callable[[str], None]
    ) -> None:
        """`runners` are the failing stack's, and perhaps a good stack's. `keep` gets each new best."""
        self._runners, self._keep, self._tell = runners, keep, tell
        repro = request.repro
        self._code, self._unbound = _read(repro)
        self._preamble = _preamble(repro)
        self.bug, check = bug_check.reproduce(request, runners[0], {"lastlaunch": {}})
        self._ending, self._launch = check.observation.ending, check.runs[-1].notes.get("launch")
        durations = [run.observation.duration for run in check.runs] + self._check_good_stack(check.observation)
        limit = self.bug.case.timeout or repro.timeout
        self._case = replace(self.bug.case, timeout=min(limit, max(_LEAST_TIME, _SLOWER * max(durations))))
        self._steps = [repro.source]
        self._tried: set[str] = set()
        self.variants = 0  # how many were run
        self.confirmed = False
        keep(self.best)

    @property
    def best(self) -> str:
        return self._steps[-1]

    def run(self, jobs: int | None) -> None:
        with Pool(self._runners, jobs) as pool:
            self._first_that_holds(pool, self._last_launch_alone(), set())
            while self._round(pool):
                pass
        self._confirm()

    def _last_launch_alone(self) -> Iterator[tuple[object, str]]:
        with contextlib.suppress(SyntaxError):  # the stack's Python may be newer than ours
            code = self._launch and syntax.render(parse_quietly(from_launch.script(self._launch)))
            if code and self._is_worth_a_run(code):
                yield "launch", code

    def _round(self, pool: Pool) -> bool:
        """Try each edit once. One that failed may hold after others were made, so a fruitful round needs another."""
        failed: set[object] = set()
        before = len(self._steps)
        while self._first_that_holds(pool, self._variants(failed), failed):
            pass
        return len(self._steps) > before

    def _variants(self, failed: set[object]) -> Iterator[tuple[object, str]]:
        for edit in edits.edits(self._code, self._unbound):
            if edit.key in failed:
                continue
            try:
                code = edit.apply()
                if self._is_worth_a_run(code):
                    yield edit.key, code
                    continue
            except SyntaxError:  # such as a `break` whose loop is gone
                pass
            failed.add(edit.key)

    def _is_worth_a_run(self, code: str) -> bool:
        smaller = syntax.weight(code) < syntax.weight(self._code)
        return smaller and code not in self._tried and syntax.undefined(code) <= self._unbound

    def _first_that_holds(self, pool: Pool, variants: Iterator[tuple[object, str]], failed: set[object]) -> bool:
        holding: list[str] = []
        wanted = itertools.takewhile(lambda _: not holding, variants)
        for (key, code), holds in pool.map(lambda lane, each: self._holds(lane, self._with_preamble(each[1])), wanted):
            self.variants += 1
            if not holds:
                self._tried.add(code)
                failed.add(key)
            elif all(syntax.weight(code) < syntax.weight(each) for each in holding):
                holding.append(code)
                self._code = code
                self._steps.append(self._with_preamble(code))
                self._keep(self.best)
            if self.variants % 20 == 0 or code in holding:
                self._tell(f"{lines_of(self.best)} lines, {len(self.best)} characters, after {self.variants} variants")
        return bool(holding)

    def _with_preamble(self, code: str) -> str:
        return self._preamble + syntax.wrapped(code)

    def _bug_in(self, source: str, case: Case) -> TrackedBug:
        return self.bug.for_variant(replace(self.bug.repro, source=source), case)

    def _holds(self, lane: list[Runner], source: str) -> bool:
        bug = self._bug_in(source, self._case)
        check = bug.run_unconfirmed(lane[0])
        if check.outcome != "bug" or check.observation.ending != self._ending:
            return False
        return all(_passes(bug.run_once(good)) for good in lane[1:])

    def _confirm(self) -> None:
        """Each step rests on one run. Go back, in growing strides, to one that holds in new interpreters too."""
        stride = 1
        while len(self._steps) > 1:
            self._tell(f"confirming {lines_of(self.best)} lines")
            bug = self._bug_in(self.best, self.bug.case)
            if bug.confirm(self._runners[0]).outcome == "bug" and all(
                _passes(bug.run_once(good, fresh=True)) for good in self._runners[1:]
            ):
                break
            del self._steps[max(len(self._steps) - stride, 1) :]
            self._keep(self.best)
            stride *= 2
        self.confirmed = True

    def _check_good_stack(self, failure: Observation) -> list[float]:
        """Require a good stack where one is needed, and a pass on it. Return how long the script took there."""
        bad, repro = self._runners[0], self.bug.repro
        ambiguous = needs_good_stack(failure, corpus.files_of(repro))
        if len(self._runners) == 1:
            if ambiguous:
                raise KernreproError(
                    f"{repro.path}: a broken script would also end with {failure.ending}, as for any wrong "
                    "value or hang: name a stack on which it must keep passing with --good"
                )
            return []
        good = self._runners[1]
        if ambiguous and good.stack.mode == "compile" and bad.stack.mode != "compile":
            raise KernreproError(f"--good {good.stack.name} only compiles, so it checks no values: name one that runs")
        check = self.bug.run_once(good)
        if not _passes(check):
            raise KernreproError(
                f"{repro.path}: does not pass on {good.stack.name} ({check.reason}): "
                "name a stack where it does with --good"
            )
        return [check.observation.duration]


def _passes(check: BugCheck) -> bool:
    """Return whether a run on the good stack showed no failure. That claims no fix, so a clean compile is enough."""
    return check.observation.clean and check.outcome in ("gone", "error")


def _read(repro: Repro) -> tuple[str, set[str]]:
    """Return the script in the reducer's layout, and the names that it reads without binding them."""
    try:
        return syntax.render(parse_quietly(repro.source)), syntax.undefined(repro.source)
    except SyntaxError as error:
        raise KernreproError(
            f"{repro.path}:{error.lineno}: {error.msg}: correct it, or run kernrepro on a Python that can read it"
        ) from None
    except (RecursionError, MemoryError):
        raise KernreproError(f"{repro.path}: an expression is nested too deeply: split it up") from None


def _preamble(repro: Repro) -> str:
    """Return the comments before the code, such as a licence, and the header wherever it is."""
    lines = repro.source.split("\n")
    kept = list(itertools.takewhile(lambda line: not line.strip() or line.lstrip().startswith("#"), lines))
    block = find_block(repro.source, repro.path)
    if block and block.first > len(kept):
        kept += lines[block.first - 1 : block.last]
    return "".join(f"{line}\n" for line in kept) if any(kept) else ""

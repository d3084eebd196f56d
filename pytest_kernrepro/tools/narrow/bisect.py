"""Finds the release at which a bug came or went."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pytest_kernrepro.engine import bug_check
from pytest_kernrepro.engine.bug_check import BugCheck, Request, TrackedBug
from pytest_kernrepro.engine.lookup import pick_case
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.logs.derive import derive
from pytest_kernrepro.model import Build, KernreproError
from pytest_kernrepro.rules import versions
from pytest_kernrepro.tools.narrow.releases import Release


@dataclass(frozen=True)
class Answer:
    tried: dict[str, BugCheck]  # in the order of the releases
    last_old: str | None = None
    first_new: str | None = None
    between: tuple[str, ...] = ()  # none of these could be judged
    reason: str = ""  # why there is no boundary
    case: str = ""  # the one that was followed
    builds: tuple[Build, ...] = ()  # of `last_old` and `first_new`

    @property
    def change(self) -> str | None:
        return self.first_new and ("fixed" if self.tried[self.first_new].outcome == "gone" else "broken")


class _NoBoundary(Exception):
    pass


def bisect(request: Request, releases: Sequence[Release], tell: Callable[[str], None]) -> Answer:
    search = _Search(request, releases, tell)
    try:
        old, new = search.boundary()
    except _NoBoundary as why:
        return Answer(search.tried(), reason=str(why))
    names = [release.name for release in releases]
    between, builds = tuple(names[old + 1 : new]), (search.builds[old], search.builds[new])
    return Answer(search.tried(), names[old], names[new], between, case=search.case, builds=builds)


def _middle(old: int, new: int, unjudged: Iterable[int]) -> int | None:
    """Return the untried release that is nearest to halfway."""
    untried = sorted(set(range(old + 1, new)) - set(unjudged))
    return min(untried, key=lambda index: abs(2 * index - old - new), default=None)


class _Search:
    def __init__(self, request: Request, releases: Sequence[Release], tell: Callable[[str], None]) -> None:
        self._request, self._releases, self._tell = request, releases, tell
        self._bug: TrackedBug | None = None
        self._checks: dict[int, BugCheck] = {}
        self._runners: dict[int, Runner] = {}
        self.builds: dict[int, Build] = {}

    @property
    def case(self) -> str:
        return self._bug.case.name if self._bug else ""

    def tried(self) -> dict[str, BugCheck]:
        return {self._releases[index].name: self._checks[index] for index in sorted(self._checks)}

    def boundary(self) -> tuple[int, int]:
        old, new = self._ends()
        while (index := _middle(old, new, self._checks)) is not None:
            outcome = self._check(index).outcome
            if outcome in ("bug", "gone"):
                old, new = (index, new) if outcome == self._checks[old].outcome else (old, index)
        for index in (old, new):
            self._confirm_boundary(index)
        return old, new

    def _ends(self) -> tuple[int, int]:
        """Return the outermost releases that can be judged, if only one of them shows the bug."""
        old, new = self._outermost(("error",))
        if self._bug and not self._bug.signatures:
            self._derive(self._bug, old, new)
        old, new = self._outermost(("error", "other"))
        if self._checks[old].outcome != self._checks[new].outcome:
            return old, new
        first, last = self._releases[old].name, self._releases[new].name
        if self._checks[old].outcome == "bug":
            raise _NoBoundary(f"both {first} and {last} show the bug: widen the range")
        raise _NoBoundary(f"neither {first} nor {last} shows the bug: start or end the range at a release that does")

    def _outermost(self, passed_over: tuple[str, ...]) -> tuple[int, int]:
        indices = range(len(self._releases))
        for _ in range(2):  # a release that shows the bug can change what is made of those that were tried before it
            old, new = (
                next((index for index in order if self._check(index).outcome not in passed_over), None)
                for order in (indices, reversed(indices))
            )
        if old is None or new is None or old == new:
            raise _NoBoundary("fewer than two releases could be judged")
        return old, new

    def _derive(self, bug: TrackedBug, old: int, new: int) -> None:
        """Take the failure at either end for the bug, which has no signature yet."""
        failing = [index for index in (old, new) if self._checks[index].outcome == "other"]
        if not failing:
            return
        with self._runners[failing[0]] as runner:
            bug, check = bug_check.derived(bug, runner, self._checks[failing[0]])
        self._tell(f"following {bug}")
        self._record(failing[0], check)
        self._learn(bug.learning_from(runner, check))
        if failing[1:] and self._confirm(new).outcome == "other":
            first, last = (self._releases[index].name for index in failing)
            theirs = bug_check.as_options(derive(self._checks[new].observation, exact=False))
            raise _NoBoundary(
                f"the two ends fail in different ways. To follow that of {first}, pass "
                f"{bug_check.as_options(bug.signatures[0])}; for that of {last}, {theirs}"
            )

    def _check(self, index: int) -> BugCheck:
        if index in self._checks:
            return self._checks[index]
        try:
            self._runners[index] = self._open(self._releases[index])
        except KernreproError as error:
            return self._record(index, BugCheck("error", str(error)))
        return self._confirm(index)

    def _open(self, release: Release) -> Runner:
        """Return a runner, or raise `KernreproError` if the release cannot be installed or cannot run the case."""
        *others, last = release.stacks
        for stack in others:
            with suppress(KernreproError):
                return self._open(replace(release, stacks=(stack,)))
        with Runner(last, progress=self._tell) as runner:
            name, version = release.holds or ("", "")
            if name and not versions.compare(runner.build.packages.get(name, ""), "==", version):
                raise KernreproError(f"the stack ended up with {name} {runner.build.packages.get(name, 'missing')}")
            self._bug = self._bug or bug_check.declared(self._request, runner)
            pick_case(self._request.repro, self._bug.case.name, runner)
        return runner

    def _confirm(self, index: int, least: int = 1) -> BugCheck:
        assert self._bug
        earlier = self._checks[index].runs if index in self._checks else ()
        with self._runners[index] as runner:
            check = self._record(index, self._bug.confirm(runner, earlier=earlier, least=least))
            if check.outcome in ("bug", "gone"):
                self.builds[index] = runner.build
        self._learn(self._bug.learning_from(runner, check))
        return check

    def _learn(self, bug: TrackedBug) -> None:
        """Follow the bug with what is now known about it, and judge the clean runs so far again in that light."""
        if bug == self._bug:
            return
        self._bug = bug
        for index, check in list(self._checks.items()):
            if check.runs and check.outcome in ("gone", "error"):
                self._confirm(index)

    def _record(self, index: int, check: BugCheck) -> BugCheck:
        name = self._releases[index].name
        if index not in self._checks or self._checks[index].outcome != check.outcome:
            self._tell(f"{name}: {check.outcome}")
        self._checks[index] = check
        if check.outcome == "flaky":  # then no clean run elsewhere can be trusted either
            raise _NoBoundary(f"on {name}, {check.reason}")
        return check

    def _confirm_boundary(self, index: int) -> None:
        assert self._bug
        before = self._checks[index].outcome
        if self._confirm(index, bug_check.BOUNDARY_RUNS).outcome != before:
            raise _NoBoundary(f"{self._releases[index].name} could not be confirmed: {self._checks[index].reason}")
        if before == "bug":
            with self._runners[index] as runner:
                if reason := self._bug.too_few_runs_reason(runner):
                    raise _NoBoundary(f"on {self._releases[index].name}, {reason}")

"""Finds the release at which a bug came or went."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from pytest_kernrepro.engine import bug_check
from pytest_kernrepro.engine.bug_check import BugCheck, Request, TrackedBug
from pytest_kernrepro.engine.lookup import pick_case
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.logs.derive import derive
from pytest_kernrepro.model import KernreproError
from pytest_kernrepro.rules import versions
from pytest_kernrepro.tools.narrow.releases import Release

_JUDGED = ("bug", "gone")


@dataclass(frozen=True)
class Answer:
    tried: dict[str, BugCheck]  # in the order of the releases
    last_old: str | None = None
    first_new: str | None = None
    between: tuple[str, ...] = ()  # none of these could be judged
    reason: str = ""  # why there is no boundary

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
    return Answer(search.tried(), names[old], names[new], tuple(names[old + 1 : new]))


def middle(old: int, new: int, unjudged: Iterable[int]) -> int | None:
    """The untried release that is nearest to halfway."""
    untried = sorted(set(range(old + 1, new)) - set(unjudged))
    return min(untried, key=lambda index: abs(2 * index - old - new), default=None)


class _Search:
    def __init__(self, request: Request, releases: Sequence[Release], tell: Callable[[str], None]) -> None:
        self._request, self._releases, self._tell = request, releases, tell
        self._bug: TrackedBug | None = None
        self._found: dict[int, BugCheck] = {}
        self._runners: dict[int, Runner] = {}

    def tried(self) -> dict[str, BugCheck]:
        return {self._releases[index].name: self._found[index] for index in sorted(self._found)}

    def boundary(self) -> tuple[int, int]:
        old, new = self._ends()
        while (index := middle(old, new, self._found)) is not None:
            outcome = self._look(index).outcome
            if outcome in _JUDGED:
                old, new = (index, new) if outcome == self._found[old].outcome else (old, index)
        for index in (old, new):
            self._make_sure(index)
        return old, new

    def _ends(self) -> tuple[int, int]:
        """The outermost releases that can be judged."""
        old, new = self._outermost(("error",))
        if self._bug and not self._bug.signatures:
            self._derive(self._bug, old, new)
        old, new = self._outermost(("error", "other"))
        if self._found[old].outcome != self._found[new].outcome:
            return old, new
        first, last = self._releases[old].name, self._releases[new].name
        if self._found[old].outcome == "bug":
            raise _NoBoundary(f"both {first} and {last} show the bug: widen the range")
        raise _NoBoundary(f"neither {first} nor {last} shows the bug: start or end the range at a release that does")

    def _outermost(self, passed_over: tuple[str, ...]) -> tuple[int, int]:
        indices = range(len(self._releases))
        for _ in range(2):  # a release that shows the bug can change what is made of those that were tried before it
            old, new = (
                next((index for index in order if self._look(index).outcome not in passed_over), None)
                for order in (indices, reversed(indices))
            )
        if old is None or new is None or old == new:
            raise _NoBoundary("fewer than two releases could be judged")
        return old, new

    def _derive(self, blank: TrackedBug, old: int, new: int) -> None:
        """Without a signature, the bug is the failure at either end."""
        failing = [index for index in (old, new) if self._found[index].outcome == "other"]
        if not failing:
            return
        with self._runners[failing[0]] as runner:
            bug, found = bug_check.derived(blank, runner, self._found[failing[0]])
        self._tell(f"following {bug}")
        self._record(failing[0], found)
        self._learn(bug.learning_from(runner, found))
        if failing[1:] and self._decide(new).outcome == "other":
            first, last = (self._releases[index].name for index in failing)
            theirs = bug_check.as_options(derive(self._found[new].observation, exact=False))
            raise _NoBoundary(
                f"the two ends fail in different ways. To follow that of {first}, pass "
                f"{bug_check.as_options(bug.signatures[0])}; for that of {last}, {theirs}"
            )

    def _look(self, index: int) -> BugCheck:
        if index in self._found:
            return self._found[index]
        try:
            self._runners[index] = self._open(self._releases[index])
        except KernreproError as error:
            return self._record(index, BugCheck("error", str(error)))
        return self._decide(index)

    def _open(self, release: Release) -> Runner:
        """Raises `KernreproError` if the release cannot be installed, or the case cannot run on it."""
        *others, last = release.stacks
        for stack in others:
            try:
                return self._open(replace(release, stacks=(stack,)))
            except KernreproError:
                continue
        with Runner(last, progress=self._tell) as runner:
            name, version = release.holds or ("", "")
            if name and not versions.compare(runner.build.packages.get(name, ""), "==", version):
                raise KernreproError(f"the stack ended up with {name} {runner.build.packages.get(name, 'missing')}")
            self._bug = self._bug or bug_check.declared(self._request, runner)
            pick_case(self._request.repro, self._bug.case.name, runner)
        return runner

    def _decide(self, index: int, least: int = 1) -> BugCheck:
        assert self._bug
        earlier = self._found[index].runs if index in self._found else ()
        with self._runners[index] as runner:
            found = self._record(index, self._bug.confirm(runner, earlier=earlier, least=least))
        self._learn(self._bug.learning_from(runner, found))
        return found

    def _learn(self, bug: TrackedBug) -> None:
        """Follow the bug with what is now known about it, and judge the clean runs so far again in that light."""
        if bug == self._bug:
            return
        self._bug = bug
        for index, found in list(self._found.items()):
            if found.runs and found.outcome in ("gone", "error"):
                self._decide(index)

    def _record(self, index: int, found: BugCheck) -> BugCheck:
        name = self._releases[index].name
        if index not in self._found or self._found[index].outcome != found.outcome:
            self._tell(f"{name}: {found.outcome}")
        self._found[index] = found
        if found.outcome == "flaky":  # then no clean run elsewhere can be trusted either
            raise _NoBoundary(f"on {name}, {found.reason}")
        return found

    def _make_sure(self, index: int) -> None:
        assert self._bug
        before = self._found[index].outcome
        if self._decide(index, bug_check.BOUNDARY_RUNS).outcome != before:
            raise _NoBoundary(f"{self._releases[index].name} could not be confirmed: {self._found[index].reason}")
        if before == "bug":
            with self._runners[index] as runner:
                if doubt := self._bug.too_few_runs_reason(runner):
                    raise _NoBoundary(f"on {self._releases[index].name}, {doubt}")

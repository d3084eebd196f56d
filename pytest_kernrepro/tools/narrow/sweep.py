"""Searches launch options, kernel arguments and switches for a change that avoids a bug."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytest_kernrepro import vendors
from pytest_kernrepro.engine import bug_check
from pytest_kernrepro.engine.bug_check import BugCheck, Request, TrackedBug
from pytest_kernrepro.engine.jobs import Hooks
from pytest_kernrepro.engine.oracle import Run
from pytest_kernrepro.engine.pool import Pool
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.guest import wire
from pytest_kernrepro.model import KernreproError
from pytest_kernrepro.rules.versions import satisfies
from pytest_kernrepro.vendors import Vendor

#: These two are crossed. Every other setting is changed alone, or together with the user's others.
GRID: Mapping[str, tuple[Any, ...]] = {"num_warps": (1, 2, 4, 8), "num_stages": (1, 2, 3, 4)}
MOST_COMBINATIONS = 1000
#: What a clean run can mean, the strongest first.
CLEAN = ("correct", "compiles", "runs")


@dataclass(frozen=True)
class Setting:
    name: str
    value: Any
    in_env: bool = False

    @property
    def key(self) -> str:
        """Return the name by which a vendor says what this setting needs."""
        return f"{self.name}={self.value}"

    def __str__(self) -> str:
        return f"{self.name}={self.value if self.in_env else repr(self.value)}"


Change = tuple[Setting, ...]
#: The values to try for one name.
Axis = tuple[Setting, ...]
#: The values that the script's own launches had, by name.
Launched = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Trial:
    change: Change
    outcome: str  # one of CLEAN, "not applied", or the check's outcome for a failure
    reason: str
    runs: tuple[Run, ...]


@dataclass(frozen=True)
class Sweep:
    bug: TrackedBug
    launched: Launched
    grid: tuple[Axis, ...]
    trials: tuple[Trial, ...]  # the first changes nothing
    unreached: tuple[str, ...]
    smallest: Trial | None

    def at(self, *settings: Setting) -> Trial:
        change = _differing(settings, self.launched)
        return next(trial for trial in self.trials if set(trial.change) == set(change))


def axis(name: str, values: Sequence[Any], in_env: bool = False) -> Axis:
    return tuple(dict.fromkeys(Setting(name, value, in_env) for value in values))


def sweep(
    request: Request, runner: Runner, given: Sequence[Axis], jobs: int | None, tell: Callable[[str], None]
) -> Sweep:
    if math.prod(len(each) + 1 for each in given) > MOST_COMBINATIONS:
        raise KernreproError(f"--set and --env make more than {MOST_COMBINATIONS} combinations: give fewer values")
    vendor = vendors.get(runner.stack.vendor)
    axes = list({(each[0].name, each[0].in_env): each for each in (*_usual_axes(runner, vendor), *given)}.values())
    trial_runner = TrialRunner(runner, [each[0].name for each in axes if not each[0].in_env])
    bug, check = bug_check.reproduce(request, runner, trial_runner.hooks(()))
    launched = check.runs[-1].notes.get("launched", {})
    reached = [each for each in axes if each[0].in_env or each[0].name in launched]
    grid = tuple(_with_launched(each, launched) for each in reached if each[0].name in GRID and not each[0].in_env)
    changes = _changes(grid, reached, [each for each in given if each in reached], launched, vendor)
    trials = [Trial((), "bug", check.reason, check.runs)]
    with Pool([runner], jobs) as pool:
        for change, trial in pool.map(lambda lane, change: trial_runner.run(bug, lane[0], change), changes):
            tell(f"{len(trials)}/{len(changes)} {in_words(change)}: {trial.outcome}")
            trials.append(trial)
    smallest = _confirmed_smallest(trial_runner, bug, runner, trials, launched)
    unreached = tuple(each[0].name for each in axes if each not in reached)
    return Sweep(bug, launched, grid, tuple(trials), unreached, smallest)


def in_words(change: Change) -> str:
    return " ".join(map(str, change)) or "no change"


def _changes(
    grid: Sequence[Axis], axes: Sequence[Axis], given: Sequence[Axis], launched: Launched, vendor: Vendor
) -> list[Change]:
    """Return each change once, without the settings that the script has anyway."""
    groups = [grid, *([each] for each in axes), given]
    whole = (_with_needed(settings, vendor, launched) for group in groups for settings in _combinations(group))
    changes = (_differing(settings, launched) for settings in whole)
    return list({frozenset(change): change for change in changes if change}.values())


def _with_needed(change: Change, vendor: Vendor, launched: Launched) -> Change:
    """Add the launch options without which one of the settings would do nothing, if this backend has them."""
    needed = {name: value for each in change for name, value in vendor.needs_options.get(each.key, {}).items()}
    free = launched.keys() - {each.name for each in change}
    return (*(Setting(name, value) for name, value in needed.items() if name in free), *change)


def _size(change: Change, launched: Launched) -> tuple[int, int, float]:
    """Rank a change: fewer settings first, then launch options before switches, then the nearest values."""
    return len(change), sum(each.in_env for each in change), sum(_distance(each, launched) for each in change)


def _distance(setting: Setting, launched: Launched) -> float:
    values = [setting.value, *launched.get(setting.name, ())]
    if len(values) < 2 or not all(type(value) is int and value > 0 for value in values):
        return 1.0
    return min(abs(math.log2(setting.value / value)) for value in values[1:])


def _combinations(axes: Sequence[Axis]) -> Iterator[Change]:
    for settings in itertools.product(*((None, *each) for each in axes)):
        yield tuple(each for each in settings if each)


def _differing(settings: Sequence[Setting], launched: Launched) -> Change:
    return tuple(each for each in settings if each.in_env or list(launched.get(each.name, ())) != [each.value])


def _with_launched(values: Axis, launched: Launched) -> Axis:
    name = values[0].name
    every = [*(each.value for each in values), *(value for value in launched[name] if value is not None)]
    return axis(name, sorted(every) if all(type(value) is int for value in every) else every)


def _usual_axes(runner: Runner, vendor: Vendor) -> Iterator[Axis]:
    """Yield the settings that this build knows, leaving out the switches that are set already."""
    axes = [axis(name, values) for name, values in {**GRID, **vendor.launch_options}.items()]
    for name, values in vendor.switches.items() if runner.stack.mode != "interpret" else ():
        axes.append(axis(name, [value for value in values if value != runner.build.switches.get(name)], in_env=True))
    triton = runner.build.version("triton") or "0"
    for settings in axes:
        if known := tuple(each for each in settings if satisfies(triton, vendor.needs_triton.get(each.key, ""))):
            yield known


class TrialRunner:
    """Runs the case with a change, and says what a clean run of it is worth."""

    def __init__(self, runner: Runner, names: list[str]) -> None:
        self._names = names
        self._options = [*GRID, *vendors.get(runner.stack.vendor).launch_options]
        self._compiling = runner.stack.mode == "compile"

    def hooks(self, change: Change) -> Hooks:
        values = {each.name: each.value for each in change if not each.in_env}
        overrides: wire.OverridesSettings = {"values": values, "names": self._names, "options": self._options}
        return {"overrides": overrides} if self._compiling else {"overrides": overrides, "valuechecks": {}}

    def run(self, bug: TrackedBug, runner: Runner, change: Change, earlier: Sequence[Run] = ()) -> Trial:
        """Run the case with the change applied. Given its `earlier` runs, add those that confirm their outcome."""
        env = {each.name: each.value for each in change if each.in_env}
        bug = bug.for_variant(bug.repro, replace(bug.case, env={**bug.case.env, **env}))
        if earlier:
            return self._trial(change, bug.confirm(runner, self.hooks(change), earlier, bug_check.BOUNDARY_RUNS))
        return self._trial(change, bug.run_unconfirmed(runner, self.hooks(change)))

    def _trial(self, change: Change, check: BugCheck) -> Trial:
        notes = [run.notes for run in check.runs]
        missed = [each.name for each in change if not each.in_env and each.name not in notes[-1].get("launched", {})]
        if missed and check.outcome in ("bug", "gone"):
            return Trial(change, "not applied", f"{', '.join(missed)} reached no launch", check.runs)
        if check.outcome != "gone":
            return Trial(change, check.outcome, check.reason, check.runs)
        if any(each.get("check_failed") for each in notes):
            return Trial(change, "other", "a value check failed, and the script went on", check.runs)
        checked = all(each.get("checked") for each in notes)
        return Trial(change, "compiles" if self._compiling else "correct" if checked else "runs", "", check.runs)


def _confirmed_smallest(
    trial_runner: TrialRunner, bug: TrackedBug, runner: Runner, trials: list[Trial], launched: Launched
) -> Trial | None:
    """Return the best clean trial that stays clean while the unchanged script keeps failing, and update `trials`."""
    clean = [index for index, trial in enumerate(trials) if trial.outcome in CLEAN]
    for index in sorted(clean, key=lambda i: (CLEAN.index(trials[i].outcome), _size(trials[i].change, launched))):
        for each in (0, index):
            trials[each] = trial_runner.run(bug, runner, trials[each].change, trials[each].runs)
            if trials[each].outcome == "flaky" or trials[0].outcome != "bug":
                raise KernreproError(f"with {in_words(trials[each].change)}, {trials[each].reason}")
        if trials[index].outcome in CLEAN:
            if reason := bug.too_few_runs_reason(runner):
                raise KernreproError(reason)
            return trials[index]
    return None

"""Says which conditions the recorded results support, and refuses where they support none."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pytest_kernrepro.guest.wire import is_tree
from pytest_kernrepro.history.components import differing, summary
from pytest_kernrepro.history.records import ResultRef
from pytest_kernrepro.model import Condition, Entry, KernreproError
from pytest_kernrepro.rules import conditions
from pytest_kernrepro.tools.accept import bounds
from pytest_kernrepro.tools.accept.bounds import BuildOnStack
from pytest_kernrepro.tools.accept.repro_history import ReproHistory


def confirmed_build(ref: ResultRef, past: ReproHistory) -> BuildOnStack:
    """Return the build of a result, or refuse if the result is not good enough to base an edit on."""
    result, target = past.history.result(ref), past.build_of(ref)
    if result.verdict == "error":
        raise KernreproError(f"an error says nothing about the build; correct it and run again ({result.reason})")
    if target is None:
        raise KernreproError("the results folder does not say which build gave this result; run the case again")
    if not past.is_current(ref):
        raise KernreproError(f"the script has been edited since it gave `{result.verdict}`; run it again")
    if result.verdict == "flaky":
        raise KernreproError("a flaky result is no evidence; if the bug comes and goes, give its entry `flaky = true`")
    if ref.state.partial:
        raise KernreproError("only each autotuner's first configuration was compiled; run again with `--configs all`")
    if ref.batch.misdated:
        raise KernreproError("the result is dated in the future, so its order is unknown; set the clock and run again")
    if result.runs < 2:
        raise KernreproError(f"`{result.verdict}` was not confirmed by a second run; run the case again")
    return target


@dataclass(frozen=True)
class Evidence:
    """Writes conditions for one build."""

    past: ReproHistory
    target: BuildOnStack
    components: Sequence[str]  # the condition keys of the parts of the build that can decide how the cases behave

    def fix(self, entry: Entry, seen_failing: str, cases: Collection[str]) -> tuple[Condition, str]:
        """Return a new `fixed` for those of the entry's cases, and a note on what changed since one of them failed."""
        since, note = self._change_since_last_failure(seen_failing)
        self._refuse_checkouts("so no release has been seen to have the fix; run a release that has it")
        wide = {**bounds.target_condition(self.target.build, entry), **since}
        return self._excluding_failures(wide, entry, cases), note

    def when_failing(
        self, cases: Collection[str], fixed_before: Entry | None, apart: Sequence[BuildOnStack] = ()
    ) -> Condition:
        """Return the `when` of a new entry, which leaves out the builds in `apart`."""
        self._refuse_checkouts("and an entry would blame that release; run a release, or write the entry by hand")
        when = self._when(cases, apart)
        if fixed_before and not any(value.startswith(">=") for values in when.values() for value in values):
            raise KernreproError(
                "the case regressed, but no version has gone up since a clean run, so the `fixed` of the entry on line "
                f"{fixed_before.line} may be wrong; correct that, or find the cause"
            )
        return when

    def _refuse_checkouts(self, consequence: str) -> None:
        if hidden := bounds.checkouts(self.target.build, self.components):
            raise KernreproError(f"a checkout hides the installed {' and '.join(hidden)}, {consequence}")

    def _excluding_failures(self, condition: Condition, entry: Entry, cases: Collection[str]) -> Condition:
        """Narrow a new `fixed` until it leaves out every release that is on record as failing, or refuse."""
        keys = self.components
        releases = (each for each in self.past.failing_builds(cases) if not bounds.checkouts(each.build, keys))
        failing = [each for each in releases if bounds.may_be_open(entry, each)]
        condition = bounds.excluding(condition, self.target, failing, keys)
        if covered := next((other for other in failing if bounds.may_hold(condition, other)), None):
            changed = summary(differing(covered.build, self.target.build))
            raise KernreproError(
                f"build {covered.build.id} is on record as failing, and no version range can tell it from this one "
                f"({f'what differs: {changed}' if changed else 'it is the same build'}); "
                "find the cause, and edit the entry by hand"
            )
        return condition

    def _change_since_last_failure(self, case: str) -> tuple[Condition, str]:
        """Return bounds on the versions that changed since the case last failed, and a note that names them."""
        failure, good = self.past.last_failure(case, self.target), self.target
        bad = self.past.build_of(failure) if failure else None
        if not failure or not bad:
            raise KernreproError(
                "the case has never been seen to fail with this vendor, mode and arch, so nothing shows what fixed it; "
                "run a build that has the bug, or narrow the entry's `when`"
            )
        if not self.past.is_current(failure):
            raise KernreproError(
                "the script has been edited since it last failed, so the edit may be why it passes; "
                "run the current script on the old build"
            )
        changes = bounds.version_changes(self.components, bad.build, good.build)
        if not changes:
            changed = summary(differing(bad.build, good.build))
            raise KernreproError(
                "no version changed since the case last failed, among the components that it depends on "
                f"({f'what did change: {changed}' if changed else 'the build is the same'}), so no version range can "
                "describe the fix; if a package fixed it, list that in `dependencies`, or else edit the entry by hand"
            )
        steps = ", ".join(f"{k} {conditions.fact(k, *bad) or 'none'} -> {conditions.fact(k, *good)}" for k in changes)
        if all(bound.startswith("<") for bound in changes.values()):
            raise KernreproError(f"going back ({steps}) is not a fix; give the entry's `when` a lower bound")
        note = f"fixed by {steps}"
        settings = [key for key in ("switches", "properties") if getattr(bad.build, key) != getattr(good.build, key)]
        if settings:
            note += f"; {' and '.join(settings)} changed too, so check that they are not what fixed it"
        if trees := [name for name in good.build.compilers if is_tree(name) and name.partition(" ")[2] in changes]:
            note += f"; the build has {' and '.join(trees)}, so check that the release has the fix"
        return {key: (bound.replace("<=", "=="),) for key, bound in changes.items()}, note

    def _when(self, cases: Collection[str], apart: Sequence[BuildOnStack]) -> Condition:
        """Return a `when` for this build that leaves out versions and stacks where the cases ran clean or never ran."""
        when = bounds.target_condition(self.target.build)
        for clean in {b.id: b for case in cases for b in self.past.clean_builds(case, self.target)}.values():
            if bounds.may_hold(when, BuildOnStack(clean, self.target.stack)):
                changes = bounds.version_changes(self.components, clean, self.target.build)
                when.update({key: (",".join([*when.get(key, ()), bound]),) for key, bound in changes.items()})
        others = [*self.past.not_failing_elsewhere(cases, self.target), *self.past.untried_stacks(cases, self.target)]
        return bounds.excluding(when, self.target, [*others, *apart])

"""Says which results continue one another. A track is the history of one stack name on one kind of hardware."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pytest_kernrepro.history.records import BuildSummary, Part, Sheet

#: A device and an architecture. None is a fact that could not be probed.
_Hardware = tuple[str | None, str | None]


def assign(parts: Sequence[Part]) -> tuple[list[Part], list[str]]:
    """Return the parts with each sheet's `track` and `code` set, and a sentence on each stack name that clashes."""
    builds = {id: summary for part in parts for id, summary in part.builds.items()}
    hardware_by_id = {id: (summary.device, summary.arch) for id, summary in builds.items()}
    used = {(sheet.stack, hardware_by_id.get(sheet.build or "")) for part in parts for sheet in part.sheets}
    kinds = Counter(stack for stack, kind in used if kind)
    stacks: dict[str, list[Sheet]] = {}
    mixed = (sheet for part in parts for sheet in part.sheets if kinds[sheet.stack] > 1)
    for sheet in sorted(mixed, key=lambda sheet: sheet.time):
        stacks.setdefault(sheet.stack, []).append(sheet)
    tracks: dict[Sheet, str] = {}
    problems = []
    for stack, sheets in sorted(stacks.items()):
        hardware = _hardware_of(sheets, builds)
        names = {kind: f"{stack} ({_in_words(kind)})" for kind in set(hardware.values())}
        if len(names) < 2:
            continue
        tracks.update({sheet: names[hardware[sheet]] for sheet in sheets})
        # Rented machines differ in their processors from one job to the next, and nobody can help that.
        if any(builds[sheet.build].vendor != "cpu" for sheet in sheets if sheet.build in builds):
            problems.append(
                f"the stack name {stack} has stood for different hardware, so its results are kept apart, as "
                f"{' and '.join(sorted(names.values()))}; give each kind of machine a stack name of its own"
            )
    has_trees = any(summary.id_without_trees for summary in builds.values())
    if not tracks and not has_trees:
        return list(parts), []
    successors = _ids_with_source_trees(parts)

    def assigned(sheet: Sheet, part: Part) -> Sheet:
        own = part.builds.get(sheet.build or "")
        successor = successors.get((sheet.stack, sheet.build)) if own and not own.looked_for_trees else None
        return replace(sheet, track=tracks.get(sheet, sheet.stack), code=successor or sheet.build)

    return [replace(part, sheets=tuple(assigned(sheet, part) for sheet in part.sheets)) for part in parts], problems


def _hardware_of(sheets: Sequence[Sheet], builds: Mapping[str, BuildSummary]) -> dict[Sheet, _Hardware]:
    """Return the hardware of one stack's sheets. One with no build goes with its file, or else with the one before."""
    probed = {sheet: (build.device, build.arch) for sheet in sheets if (build := builds.get(sheet.build or ""))}
    kinds = set(probed.values())
    completed = {kind: _completed(kind, kinds) for kind in kinds}
    by_file = {sheet.file: kind for sheet, kind in probed.items()}
    found = {}
    last = next(iter(probed.values()), (None, None))
    for sheet in sheets:
        last = probed.get(sheet) or by_file.get(sheet.file) or last
        found[sheet] = completed.get(last, last)
    return found


def _completed(kind: _Hardware, kinds: set[_Hardware]) -> _Hardware:
    """Fill in a fact that could not be probed, if the stack has only ever had one kind of hardware that fits."""
    fitting = [
        other
        for other in kinds
        if None not in other and all(fact in (None, known) for fact, known in zip(kind, other, strict=True))
    ]
    return fitting[0] if len(fitting) == 1 else kind


def _in_words(kind: _Hardware) -> str:
    device, arch = ("unknown" if fact is None else fact for fact in kind)
    return ", ".join(filter(None, (device, arch and f"arch {arch}"))) or "no device"


def _ids_with_source_trees(parts: Sequence[Part]) -> dict[tuple[str, str | None], str | None]:
    """Map a stack, and the id that its build had before source trees were hashed, to the first id it got after."""
    found: dict[tuple[str, str | None], str | None] = {}
    for part in sorted(parts, key=lambda part: part.time):
        for sheet in part.sheets:
            summary = part.builds.get(sheet.build or "")
            if summary and summary.looked_for_trees:
                found.setdefault((sheet.stack, summary.id_without_trees or sheet.build), sheet.build)
    return found

"""Writes the scripts that may reproduce a failed step, from the one with the least data to the one with the most."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from pytest_kernrepro.corpus import from_launch
from pytest_kernrepro.corpus.from_launch import computation, data
from pytest_kernrepro.guest.common.launch_record import LaunchRecord
from pytest_kernrepro.tools.capture.blame import Failure

_NEEDS_A_COMPILER = '# /// script\n# [tool.kernrepro]\n# requires = { mode = ["compile", "device"] }\n# ///\n'


@dataclass(frozen=True)
class Candidate:
    source: str
    holds: str  # which source and data it has from the job, to follow "it holds"
    copy_beside: Callable[[Path], object] = lambda script: None  # puts its data beside the script at that path
    #: For each tensor that has its values, the largest first, what makes this script with zeros in that one.
    without: Mapping[int, Callable[[], Candidate]] = field(default_factory=dict)


def candidates(failure: Failure, stem: str, scrub: Callable[[str], str]) -> list[Candidate]:
    """Return the scripts for a step that has no refusal. They will be saved as `stem`.py."""
    saved = failure.process.files / failure.step.get("data", "none")
    if "computation" in failure.step:
        return _of_computation(failure, saved, stem, scrub)
    record: LaunchRecord = failure.step["launch"]
    origin = f" from {record['module']}" if record["module"] else ""
    verb = "Compiles" if record["compile_only"] else "Launches"
    about = textwrap.fill(f"{verb} {record['kernel']}{origin} as a job did when it failed.", 110)
    header = _NEEDS_A_COMPILER if record["compile_only"] else ""
    others = len(record["definitions"]) - 1
    source = f"the source of {record['kernel']}{origin}"
    source += f" and of {others} definition{'s' * (others > 1)} that it uses" if others else ""

    def with_values(values: data.Data) -> Candidate:
        largest_first = sorted(values.kept, key=lambda index: -record["storages"][index]["bytes"])
        rests = {index: tuple(each for each in values.kept if each != index) for index in largest_first}
        return Candidate(
            header + from_launch.script(record, about, values.additions(stem), scrub),
            f"{source}, and {values.words}",
            values.copy_beside,
            {index: partial(with_values, replace(values, kept=kept)) for index, kept in rests.items() if kept},
        )

    return list(map(with_values, data.steps(record, saved)))


def _of_computation(failure: Failure, saved: Path, stem: str, scrub: Callable[[str], str]) -> list[Candidate]:
    record = failure.step["computation"]
    verb = "Compiles and runs" if record["runs"] else "Compiles"
    about = f"{verb} the StableHLO of {failure.name} as a job did when it failed."
    return [
        Candidate(
            computation.script(each, stem, about, scrub),
            f"the StableHLO of {failure.name}, and {each.words}",
            partial(data.put_beside, files=each.files),
        )
        for each in computation.versions(record, saved)
    ]

"""Turns the launches that `--kernel` recorded into scripts that compare their results with the recorded ones."""

from __future__ import annotations

import base64
import itertools
import re
import shlex
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_kernrepro import corpus
from pytest_kernrepro.corpus import edit, from_launch
from pytest_kernrepro.corpus.from_launch import comparison, data
from pytest_kernrepro.engine.bug_check import summary
from pytest_kernrepro.engine.command import Finished, Process
from pytest_kernrepro.engine.jobs import Hooks
from pytest_kernrepro.engine.pool import Pool
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.files.text import quoted, shown_path, write_atomic
from pytest_kernrepro.guest import wire
from pytest_kernrepro.guest.common.launch_data import NOT_CHOSEN, NOT_RECORDED, RECORDED, RECORDING_ENDED, kept_at
from pytest_kernrepro.guest.common.launch_record import LaunchRecord
from pytest_kernrepro.logs.faults import classify
from pytest_kernrepro.model import KernreproError, Stack
from pytest_kernrepro.tools.capture import verify
from pytest_kernrepro.tools.capture.session import Session

_MOST_NAMED = 12


@dataclass(frozen=True)
class Recording:
    """Holds what came of `--kernel`."""

    scripts: Sequence[tuple[Path, LaunchRecord]] = ()  # in launch order
    remarks: Sequence[str] = ()  # why launches are missing

    def as_data(self, out: Path) -> list[dict[str, Any]]:
        """Return the scripts as `capture.json` lists them."""
        return [
            {
                "path": path.relative_to(out).as_posix(),
                "kernel": record["kernel"],
                "reproduced": None,
                "holds": f"the source of {record['kernel']}, and all of its values ({data.size_of(_files_of(path))})",
                "interpreted": record["interpreted"],
            }
            for path, record in self.scripts
        ]

    def lines(self, out: Path) -> Iterator[str]:
        yield from self.remarks
        if not self.scripts:
            return
        first, last = self.scripts[0][0], self.scripts[-1][0]
        size = data.size_of(file for path, _ in self.scripts for file in _files_of(path))
        count, span = len(self.scripts), f"{shown_path(first)}{f' to {last.name}' * (first != last)}"
        yield f"recorded {count} launch{'es' * (count > 1)} in {span}"
        yield f"the recording holds the kernels' source, and all the values in their tensors' memory ({size})"
        if any(record["interpreted"] for _, record in self.scripts):
            yield "the values come from Triton's interpreter, which has bugs of its own: prefer a device's"
        yield f"next: {shlex.join(['kernrepro', 'run', shown_path(out)])} --device=STACK names the kernels that differ"


@dataclass(frozen=True)
class _Launch:
    record: LaunchRecord
    saved: Path
    process: Process


def hooks(globs: Sequence[str], variables: Sequence[str], stack: Stack | None) -> Hooks:
    """Return the hook that records the kernels with such names, if there are any globs."""
    if globs and stack and stack.mode == "compile":
        raise KernreproError(
            f"the stack {stack.name} only compiles, so --kernel has no values to record there: record on a stack that "
            "runs kernels, or see what compiles with `kernrepro kernels`"
        )
    return {"recording": {"kernels": globs, "variables": variables}} if globs else {}


def write(
    finished: Finished, globs: Sequence[str], session: Session, out: Path, tell: Callable[[str], None]
) -> Recording:
    """Write a script for each recorded launch that passes by itself. They are numbered after any that `out` holds."""
    launches, remarks = _launches(finished), _left_out(finished)
    if not launches:
        return Recording((), remarks or ([_nothing_matched(finished, globs)] if globs else []))
    runner = session.runner_for(launches[0].process, interpreted=launches[0].record["interpreted"])
    tell(f"running each recorded launch by itself to measure its tolerances ({len(launches)} in all)")
    scrub = verify.scrubber(runner, finished.observation.log)
    numbers = (re.match(r"\d{3,}(?=_)", path.name) for path in out.glob("*.py"))
    earlier = max((int(number[0]) for number in numbers if number), default=0)
    paths = (
        out / f"{number:03}_{scrub(each.record['kernel']).lstrip('_')[:80]}.py"
        for number, each in enumerate(launches, earlier + 1)
    )
    scripts: list[tuple[Path, LaunchRecord]] = []
    ending = ""
    with Pool([runner]) as pool:
        pairs = itertools.takewhile(lambda _: not ending, zip(launches, paths, strict=True))
        for (launch, path), why in pool.map(lambda lane, pair: _write(*pair, lane[0], scrub), pairs):
            if not why:
                scripts.append((path, launch.record))
            elif (fault := classify(why)) and fault.name == "disk-full":
                ending = ending or _ended(launch.record["kernel"], "the disk that holds --out or TMPDIR is full")
            else:
                remarks.append(_skipped(launch.record["kernel"], why))
    return Recording(scripts, list(dict.fromkeys(filter(None, [*remarks, ending]))))


def _files_of(script: Path) -> list[Path]:
    return list(data.folder_beside(script).glob("*"))


def _told(finished: Finished, kind: str) -> list[tuple[str, str]]:
    told = ((each["kernel"], each["why"]) for process in finished.processes for each in process.of_kind(kind))
    return list(dict.fromkeys(told))


def _left_out(finished: Finished) -> list[str]:
    return [
        *itertools.starmap(_skipped, _told(finished, NOT_RECORDED)),
        *itertools.starmap(_ended, _told(finished, RECORDING_ENDED)),
    ]


def _skipped(kernel: str, why: str) -> str:
    return f"a launch of {kernel} is left out: {why}"


def _ended(kernel: str, why: str) -> str:
    return f"the recording ended at a launch of {kernel}: {why}"


def _nothing_matched(finished: Finished, globs: Sequence[str]) -> str:
    others = sorted(kernel for kernel, _ in _told(finished, NOT_CHOSEN))
    if not others:
        return "nothing was recorded, since no launch of a Triton kernel ran to its end"
    named = ", ".join(others[:_MOST_NAMED]) + (" and more" if others[_MOST_NAMED:] else "")
    return f"nothing was recorded, since no kernel matches {' or '.join(map(quoted, globs))}: the job launched {named}"


def _launches(finished: Finished) -> list[_Launch]:
    """Return the distinct launches of all processes, in the order in which they ended."""
    found = [(each, process) for process in finished.processes for each in process.of_kind(RECORDED)]
    first: dict[str, _Launch] = {}
    for each, process in sorted(found, key=lambda pair: pair[0]["time"]):
        first.setdefault(each["folder"], _Launch(each["launch"], process.files / each["folder"], process))
    return list(first.values())


def _write(launch: _Launch, path: Path, runner: Runner, scrub: Callable[[str], str]) -> str:
    """Write the script and its data, or return why not. It is first tried in a folder of its own."""
    try:
        with tempfile.TemporaryDirectory(prefix="kernrepro-") as scratch:
            draft = Path(scratch, path.name)
            write_atomic(draft, _source(launch, draft.stem, runner, scrub))
            data.put_beside(draft, launch.saved.glob("*"))
            _calibrate(draft, launch.record, runner)
            data.put_beside(path, _files_of(draft))
            write_atomic(path, draft.read_bytes())
    except (KernreproError, OSError) as error:
        return re.sub(rf"^\S*{re.escape(path.name)}: ", "", str(error))
    return ""


def _source(launch: _Launch, stem: str, runner: Runner, scrub: Callable[[str], str]) -> str:
    record = launch.record
    place = "from Triton's interpreter" if record["interpreted"] else f"from {runner.build.device or 'the processor'}"
    origin = f" of {record['module']}" if record["module"] else ""
    about = (
        f"Repeats one launch of {record['kernel']}{origin}, and fails if a result differs from the recorded one by "
        f"more than rounding explains.\n\nRecorded on {runner.build.label}."
    )
    if record["interpreted"]:
        about += " The values come from Triton's interpreter and not from a device, so they may be the wrong ones."
    everything = data.Data(record, launch.saved, tuple(kept_at("all", record)))
    source = from_launch.script(record, about, comparison.additions(everything, stem, place), scrub)
    title = f"{record['kernel']} against its recording {place}"
    return edit.describe(source, title=scrub(title), dependencies=["torch", "triton"])


def _calibrate(script: Path, record: LaunchRecord, runner: Runner) -> None:
    """Run the script with the hook that completes its data. Raise `KernreproError` unless it passes."""
    folder, traits = data.folder_beside(script), comparison.traits_of(record)
    settings = wire.CalibrationSettings(
        launch=record,
        folder=folder.name,
        may_use_tf32=traits.may_use_tf32,
        has_atomics=traits.has_atomics,
        in_any_order=traits.in_any_order,
    )
    repro = corpus.load(script, script.stem)
    run = runner.attempt(repro, repro.cases[0], hooks={"calibration": settings})
    if not run.observation.clean:
        why = run.observation.fault or summary(run.observation)
        raise KernreproError(f"by itself it does not give the job's results on {runner.stack.name}, but {why}")
    for name, content in run.notes.get("calibrated", {}).items():
        write_atomic(folder / Path(name).name, base64.b64decode(content))
    corpus.files_of(repro)  # With its tolerances it may be too large to travel.

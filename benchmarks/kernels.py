"""Times a job on fla-core 0.4.0 from an empty cache: under the library's own autotuner on an NVIDIA card, and on a
compile stack for sm_90 under `kernrepro kernels` and `kernrepro run`. It needs fla-core in this Python. Use `taskset`
to choose the cores."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import timing

JOBS = Path(__file__).parent.parent / "tests" / "guest" / "libraries"
MATRIX = "version: 1\nstacks:\n  sm90: {vendor: nvidia, mode: compile, arch: 90}\n"
FIGURES = ("name", "num_warps", "num_stages", "shared", "registers", "spills")
#: Runs the job with every Nth configuration of each autotuner, and writes down how long their trials took. Every part
#: builds the same launchers in C, so that time is left out of the trials.
PART = """
import pathlib, runpy, sys, time
from triton.runtime import Autotuner, build

part, parts = map(int, sys.argv[1:])
bench, build_launcher, trials, builds = Autotuner._bench, build._build, [], []

def timed(times, function, *args, **kwargs):
    began = time.perf_counter() - sum(builds)
    result = function(*args, **kwargs)
    times.append(time.perf_counter() - sum(builds) - began)
    return result

def bench_this_part(tuner, *args, config, **kwargs):
    is_ours = any(config is each for each in tuner.configs[part::parts])
    return timed(trials, bench, tuner, *args, config=config, **kwargs) if is_ours else [1e9] * 3

Autotuner._bench = bench_this_part
build._build = lambda *args, **kwargs: timed(builds, build_launcher, *args, **kwargs)
runpy.run_path("job.py")
pathlib.Path("trials").write_text(str(sum(trials)))
"""


def prepare(folder: Path, job: str) -> Path:
    folder.mkdir()
    (folder / "matrix.yaml").write_text(MATRIX)
    shutil.copy(JOBS / f"{job}.py", folder / "job.py")
    return folder


def autotuner(scratch: Path, job: str, parts: int) -> tuple[float, str]:
    """Return the trials of all parts plus the rest of one: the time that the job takes in one process."""

    def run(part: int) -> tuple[float, float]:
        folder = prepare(scratch / str(part), job)
        cost = timing.run(["-c", PART, part, parts], folder, {"TRITON_CACHE_DIR": str(folder / "cache")})
        trials = float((folder / "trials").read_text())
        return trials, cost.seconds - trials

    with ThreadPoolExecutor(parts) as pool:
        trials, rest = zip(*pool.map(run, range(parts)), strict=True)
    variants = len({path.parent.name for path in scratch.glob("*/cache/*/*.cubin")})
    return sum(trials) + min(rest), f"{variants} variants; {min(rest):.1f} s were outside the trials"


def ours(scratch: Path, job: str, command: str) -> tuple[float, str]:
    folder = prepare(scratch / command, job)
    target = ["--", "python", "job.py"] if command == "kernels" else ["job.py"]
    cost = timing.run(["-m", "pytest_kernrepro", command, "--device=sm90", *target], folder)
    (path,) = folder.glob("results/*.jsonl")
    lines = {line["type"]: line for line in map(json.loads, path.read_text().splitlines())}
    if command == "run":
        return cost.seconds, f"{lines['result']['observation']['kernels']} variants"
    on_card = json.loads((JOBS / f"{job}.sm90.json").read_text())
    found, expected = (
        sorted([each[name] for name in FIGURES] for each in listed["kernels"])
        for listed in (lines["inventory"], on_card)
    )
    return cost.seconds, f"{len(found)} variants, {'equal to' if found == expected else 'other than'} an H200's"


def main() -> None:
    runners = ["autotuner", "kernels", "run"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runners", nargs="+", default=runners, choices=runners)
    parser.add_argument("--job", default="fla_gla", choices=["fla_gla", "fla_gated_delta"])
    parser.add_argument("--parts", type=int, default=1, help="share the autotuner's trials among so many processes")
    args = parser.parse_args()
    for runner in args.runners:
        with tempfile.TemporaryDirectory() as name:
            if runner == "autotuner":
                seconds, work = autotuner(Path(name), args.job, args.parts)
            else:
                seconds, work = ours(Path(name), args.job, runner)
        print(f"{args.job} {runner:10}{len(os.sched_getaffinity(0)):3} cores {seconds:6.1f} s  {work}", flush=True)


if __name__ == "__main__":
    main()

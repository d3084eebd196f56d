"""Times a job on fla-core 0.4.0 from an empty cache: under the library's own autotuner on an NVIDIA card, and on a
compile stack for sm_90 under `kernrepro kernels` and `kernrepro run`. It needs fla-core in this Python. Use `taskset`
to choose the cores."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import timing

JOBS = Path(__file__).parent.parent / "tests" / "guest" / "libraries"
MATRIX = "version: 1\nstacks:\n  sm90: {vendor: nvidia, mode: compile, arch: 90}\n"
FIGURES = ("name", "num_warps", "num_stages", "shared", "registers", "spills")


def prepare(folder: Path, job: str) -> Path:
    folder.mkdir()
    (folder / "matrix.yaml").write_text(MATRIX)
    shutil.copy(JOBS / f"{job}.py", folder / "job.py")
    return folder


def compiled(folder: Path) -> str:
    return f"{len(list(folder.glob('cache/*/*.cubin')))} variants"


def autotuner(scratch: Path, job: str) -> tuple[float, str]:
    folder = prepare(scratch / "autotuner", job)
    return timing.run(["job.py"], folder, {"TRITON_CACHE_DIR": str(folder / "cache")}).seconds, compiled(folder)


def beside_autotuner(scratch: Path, job: str, command: str) -> tuple[float, str]:
    """Start both at once, and say how far the autotuner has got when our command ends."""
    folder = prepare(scratch / "autotuner", job)
    env = {**os.environ, "TRITON_CACHE_DIR": str(folder / "cache")}
    with subprocess.Popen([sys.executable, "job.py"], cwd=folder, env=env) as bare:
        try:
            seconds, work = ours(scratch, job, command)
            if bare.poll():
                sys.exit("the job failed by itself, so its count means nothing")
            return seconds, f"{work}; the autotuner had compiled {compiled(folder)}"
        finally:
            bare.kill()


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
    parser.add_argument("--beside", action="store_true", help="run the autotuner for as long as our commands take")
    args = parser.parse_args()
    for runner in args.runners:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
            if runner == "autotuner":
                seconds, work = autotuner(Path(name), args.job)
            else:
                seconds, work = (beside_autotuner if args.beside else ours)(Path(name), args.job, runner)
        print(f"{args.job} {runner:10}{len(os.sched_getaffinity(0)):3} cores {seconds:6.1f} s  {work}", flush=True)


if __name__ == "__main__":
    main()

"""Times a job on fla-core 0.4.0 from an empty cache: under the library's own autotuner on an NVIDIA card, and on a
compile stack for sm_90 under `kernrepro kernels` and `kernrepro run`. It needs fla-core in this Python. Use `taskset`
to choose the cores."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import tempfile
from pathlib import Path

import timing

JOBS = Path(__file__).parent.parent / "tests" / "guest" / "libraries"
MATRIX = "version: 1\nstacks:\n  sm90: {vendor: nvidia, mode: compile, arch: 90}\n"
KERNREPRO = ["-m", "pytest_kernrepro"]
RUNNERS = {
    "autotuner": ["job.py"],
    "kernels": [*KERNREPRO, "kernels", "--device=sm90", "--", "python", "job.py"],
    "run": [*KERNREPRO, "run", "--device=sm90", "job.py"],
}


def variants_compiled(folder: Path) -> int:
    """Count them in the results, or else in the cache that the bare job has filled."""
    for path in folder.glob("results/*.jsonl"):
        for line in map(json.loads, path.read_text().splitlines()):
            if line["type"] in ("inventory", "result"):
                return len(line["kernels"]) if "kernels" in line else int(line["observation"]["kernels"])
    return len(list(folder.glob("cache/*/*.cubin")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runners", nargs="*", metavar="RUNNER", help=f"of {', '.join(RUNNERS)} (default: all)")
    parser.add_argument("--job", default="fla_gla", choices=["fla_gla", "fla_gated_delta"])
    args = parser.parse_args()
    for runner in args.runners or RUNNERS:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "matrix.yaml").write_text(MATRIX)
            shutil.copy(JOBS / f"{args.job}.py", folder / "job.py")
            cost = timing.run(RUNNERS[runner], folder, {"TRITON_CACHE_DIR": str(folder / "cache")})
            cores, variants = len(os.sched_getaffinity(0)), variants_compiled(folder)
            print(f"{runner:10}{variants:4} variants on {cores:2} cores in {cost.seconds:6.1f} s", flush=True)


if __name__ == "__main__":
    main()

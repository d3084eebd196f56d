"""Measures what `kernrepro capture` costs a job in which nothing fails, beside the bare job and tritonparse.

    pip install --target /tmp/peers tritonparse==0.6.0
    python benchmarks/capture.py --peers /tmp/peers [--rounds 7]

It needs an NVIDIA card and liger-kernel. Each way is one process. They take turns, and a figure is the rounds' median.
Processes differ by more than capture costs, so what it adds is measured within one, by lifting its wrapper for every
other batch. The same figure for the bare job shows the noise of that.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import timing

from pytest_kernrepro.cli.table import Page

Figures = dict[str, list[float]]

JOB = [sys.executable, str(Path(__file__).with_name("capture_job.py").absolute())]
WAYS = {
    "bare": JOB,
    "kernrepro capture": [sys.executable, "-m", "pytest_kernrepro", "capture", "--", *JOB],
    "tritonparse": [*JOB, "--trace", "trace"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, help="the folder with tritonparse; without it that row is left out")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    paths = [args.peers and str(args.peers.absolute()), os.environ.get("PYTHONPATH")]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths))}
    rounds: dict[str, list[Figures]] = {way: [] for way in WAYS if args.peers or way != "tritonparse"}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        jobs = {
            way: running.enter_context(
                subprocess.Popen(WAYS[way], cwd=folder, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            )
            for way in rounds
        }
        _measure(list(jobs.values()))  # This round compiles the kernels, and does not count.
        for _ in range(args.rounds):
            for way, job in jobs.items():
                rounds[way] += _measure([job])
                print(way, rounds[way][-1], file=sys.stderr)
    rows = [(way, *_columns(figures, is_paired=way != "tritonparse")) for way, figures in rounds.items()]
    Page(as_markdown=True).table(("Run", "Step, ms", "Launch, µs", "Added to a step, %", "Added to a launch, µs"), rows)


def _measure(jobs: list[subprocess.Popen[bytes]]) -> list[Figures]:
    """Have these jobs measure once, at the same time."""
    for job in jobs:
        assert job.stdin
        os.write(job.stdin.fileno(), b"\n")
    return [json.loads(next(line for line in job.stdout or () if line.startswith(b'{"step"'))) for job in jobs]


def _columns(figures: list[Figures], is_paired: bool) -> list[str]:
    steps, launches = ([each[name] for each in figures] for name in ("step", "launch"))
    return [
        timing.spread([seconds * 1e3 for seconds, _ in steps], 2),
        timing.spread([seconds * 1e6 for seconds, _ in launches]),
        timing.spread([100 * (seconds / lifted - 1) for seconds, lifted in steps]) if is_paired else "",
        timing.spread([1e6 * (seconds - lifted) for seconds, lifted in launches]) if is_paired else "",
    ]


if __name__ == "__main__":
    main()

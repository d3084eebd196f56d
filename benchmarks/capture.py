"""Measures what `kernrepro capture` costs a job in which nothing fails, beside the bare job and tritonparse.

    pip install --target /tmp/peers tritonparse==0.6.0
    python benchmarks/capture.py --peers /tmp/peers [--rounds 3]

It needs an NVIDIA card and liger-kernel. The ways of running take turns, and each figure is the median of the rounds.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

import timing

from pytest_kernrepro.cli.table import Page

JOB = [Path(__file__).with_name("capture_job.py").absolute(), "figures.json"]
WAYS: dict[str, list[object]] = {
    "bare": [*JOB],
    "kernrepro capture": ["-m", "pytest_kernrepro", "capture", "--", sys.executable, *JOB],
    "tritonparse": [*JOB, "--trace", "trace"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, help="the folder with tritonparse; without it that row is left out")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    rounds: dict[str, list[dict[str, float]]] = {way: [] for way in WAYS if args.peers or way != "tritonparse"}
    for _ in range(args.rounds):
        for way, figures in rounds.items():
            with tempfile.TemporaryDirectory() as folder:
                env = {"PYTHONPATH": str(args.peers.absolute())} if way == "tritonparse" else {}
                timing.run(WAYS[way], Path(folder), env)
                figures.append(json.loads(Path(folder, "figures.json").read_text()))
            print(way, figures[-1], file=sys.stderr)
    steps = {way: [each["step"] * 1e3 for each in figures] for way, figures in rounds.items()}
    launches = {way: [each["launch"] * 1e6 for each in figures] for way, figures in rounds.items()}
    rows = [
        (
            way,
            timing.spread(steps[way], 2),
            f"{statistics.median(steps[way]) / statistics.median(steps['bare']) - 1:+.1%}",
            timing.spread(launches[way]),
            f"{statistics.median(launches[way]) - statistics.median(launches['bare']):+.1f}",
        )
        for way in rounds
    ]
    Page(as_markdown=True).table(("Run", "Step, ms", "Against bare", "Launch, µs", "Against bare"), rows)


if __name__ == "__main__":
    main()

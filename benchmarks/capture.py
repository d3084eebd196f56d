"""Measures what `kernrepro capture` costs a job in which nothing fails, beside the bare job and tritonparse.

    pip install --target /tmp/peers tritonparse==0.6.0
    python benchmarks/capture.py --peers /tmp/peers [--rounds 3]

It needs an NVIDIA card and liger-kernel. The ways of running take turns, and each figure is the median of the rounds.
Processes differ by more than capture costs, so what it adds is measured within one, by lifting its wrapper for every
other batch. The same figure for the bare job shows the noise of that.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import timing

from pytest_kernrepro.cli.table import Page

Figures = dict[str, list[float]]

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
    with_peers = os.pathsep.join(
        filter(None, [args.peers and str(args.peers.absolute()), os.environ.get("PYTHONPATH")])
    )
    rounds: dict[str, list[Figures]] = {way: [] for way in WAYS if args.peers or way != "tritonparse"}
    for _ in range(args.rounds):
        for way, figures in rounds.items():
            with tempfile.TemporaryDirectory() as folder:
                env = {"PYTHONPATH": with_peers} if way == "tritonparse" else {}
                timing.run(WAYS[way], Path(folder), env)
                figures.append(json.loads(Path(folder, "figures.json").read_text()))
            print(way, figures[-1], file=sys.stderr)
    rows = [(way, *_columns(figures, is_paired=way != "tritonparse")) for way, figures in rounds.items()]
    Page(as_markdown=True).table(("Run", "Step, ms", "Launch, µs", "Added to a step, %", "Added to a launch, µs"), rows)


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

"""Splits the time of one kernrepro run into its parts, by clock readings that the scripts take themselves.

    python benchmarks/parts.py [--device nvidia] [--kind jax]

The cases are those of throughput.py, one at a time. The parts add up to the whole command.
"""

from __future__ import annotations

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path

import timing
import workloads
from throughput import Work, lay_out, time_kernrepro

from pytest_kernrepro.cli.table import Page

_OPEN_DEVICE = {"triton": "torch.empty(1, device=device)", "jax": "jax.devices()"}
_BEFORE = "import time\nbegan = time.monotonic()\n{open_device}\nopened = time.monotonic()\n"
_AFTER = "with open({path!r}, 'a') as file:\n    print(began, opened, time.monotonic(), file=file)\n"


def measure(work: Work) -> tuple[float, list[list[float]]]:
    """The seconds of the command, and for each case when it began, had its device, and was done."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        readings = folder / "readings"
        before, after = _BEFORE.format(open_device=_OPEN_DEVICE[work.kind]), _AFTER.format(path=str(readings))
        lay_out(work, folder, before, after)
        whole = time_kernrepro(work, folder)
        return whole, [[float(word) for word in line.split()] for line in readings.read_text().splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu", help="a vendor")
    parser.add_argument("--kind", choices=list(workloads.IMPORTS), default="triton")
    args = parser.parse_args()
    whole, cases = measure(Work(args.kind, args.device, workloads.usual_count(args.kind, args.device), workers=1))
    parts = {
        "Opening the device": [opened - began for began, opened, _ in cases],
        "Compiling and running": [done - opened for _, opened, done in cases],
        "The exit, the record and the next fork": [later[0] - earlier[2] for earlier, later in pairwise(cases)],
    }
    once = whole - sum(map(sum, parts.values()))
    page = Page(as_markdown=True)
    page.heading(f"{len(cases)} {args.kind} cases on {args.device}: {whole:.1f} s")
    page.table(
        ("Part", "Seconds", "For each case"),
        [
            ("Once: pytest, the probe and the imports", f"{once:.1f}", ""),
            *((name, f"{sum(each):.1f}", timing.spread(each, 2)) for name, each in parts.items()),
        ],
    )


if __name__ == "__main__":
    main()

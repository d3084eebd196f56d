"""Write the recorded results as a static web site, with badges and CSV files, and print its first page's URL."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

from pytest_kernrepro.cli import options, query
from pytest_kernrepro.dashboard import site
from pytest_kernrepro.history.records import DAY


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default="site", metavar="DIR", help="the folder to write (default: site)")
    options.add(parser, "matrix", "results", "recorded device")
    query.add_stale_after(parser)


def run(args: argparse.Namespace) -> int:
    now = time.time()
    site.write(query.history(args), args.out, now, now - args.stale_after * DAY)
    print((args.out / "index.html").resolve().as_uri())
    return 0

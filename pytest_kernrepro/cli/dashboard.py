"""Write the recorded results as a static web site, with badges and CSV files, and print its first page's URL."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

from pytest_kernrepro.cli import options, query
from pytest_kernrepro.dashboard import site
from pytest_kernrepro.history.records import DAY
from pytest_kernrepro.model import KernreproError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default="site", metavar="DIR", help="the folder to write (default: site)")
    options.add(parser, "matrix", "results", "recorded device")
    query.add_stale_after(parser)
    data = "also publish the captured data and other files that the results withhold, from the scripts in this folder"
    parser.add_argument("--with-data", type=Path, metavar="DIR", help=data)


def run(args: argparse.Namespace) -> int:
    if args.with_data and not args.with_data.is_dir():
        raise KernreproError(f"{args.with_data} is not a folder: give --with-data the folder that holds the scripts")
    history, now = query.history(args, site.has_findings), time.time()
    query.warn(site.write(history, args.out, now, now - args.stale_after * DAY, args.with_data))
    print((args.out / "index.html").resolve().as_uri())
    return 0

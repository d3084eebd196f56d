"""`kernrepro dashboard`"""

from __future__ import annotations

import argparse
import time
from pathlib import Path

from pytest_kernrepro.cli import query
from pytest_kernrepro.dashboard import site
from pytest_kernrepro.history.records import DAY


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("site"), metavar="DIR", help="the folder to write (default: %(default)s)"
    )
    query.add_source(parser)
    query.add_stale_after(parser)


def run(args: argparse.Namespace) -> int:
    now = time.time()
    site.write(query.history(args), args.out, now, now - args.stale_after * DAY)
    print((args.out / "index.html").resolve().as_uri())
    return 0

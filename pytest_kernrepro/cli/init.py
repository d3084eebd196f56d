"""`kernrepro init`"""

from __future__ import annotations

import argparse
from importlib.util import find_spec
from pathlib import Path

from pytest_kernrepro.files.text import shown_path
from pytest_kernrepro.history.display import one_line
from pytest_kernrepro.tools.init import init


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="the repository's root (default: here)"
    )


def run(args: argparse.Namespace) -> int:
    started = init(args.folder)
    for action, path in started.changed:
        print(f"{action} {one_line(shown_path(path))}")
    if not started.changed:
        print("The corpus is already set up.")
    plugin = "pytest-playwright" if find_spec("pytest_playwright") else ""
    rival = one_line(shown_path(started.rival)) if started.rival else plugin
    if rival:
        print(f"{rival} has a --device of its own, which stays as it is.")
    print(f"Run the reproducers with: pytest {'--kernrepro-device' if rival else '--device'}=cpu")
    return 0

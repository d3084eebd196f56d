"""Set up a repository for reproducers: a matrix.yaml, an example reproducer, and a --device option in conftest.py.
It writes only what is missing."""

from __future__ import annotations

import argparse
from importlib.util import find_spec
from pathlib import Path

from pytest_kernrepro.files.text import shown_path
from pytest_kernrepro.history.display import one_line
from pytest_kernrepro.tools.init import init


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".", metavar="DIR", help="the repository's root (default: .)")


def run(args: argparse.Namespace) -> int:
    setup = init(Path(args.folder))
    for action, path in setup.changed:
        print(f"{action} {one_line(shown_path(path))}")
    if not setup.changed:
        print("This repository is already set up.")
    plugin = "pytest-playwright" if find_spec("pytest_playwright") else ""
    owner = one_line(shown_path(setup.device_owner)) if setup.device_owner else plugin
    if owner:
        print(f"{owner} has a --device of its own, which stays as it is.")
    print(f"Run the reproducers with: pytest {'--kernrepro-device' if owner else '--device'}=cpu")
    return 0

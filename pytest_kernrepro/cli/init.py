"""Set up a repository for reproducers: a matrix.yaml, an example reproducer, and a --device option in conftest.py.
With --ci, add a pipeline that runs them every night. It writes only what is missing."""

from __future__ import annotations

import argparse
from importlib.util import find_spec
from pathlib import Path

from pytest_kernrepro.corpus.project import text_in
from pytest_kernrepro.files.text import shown_path
from pytest_kernrepro.history.display import one_line
from pytest_kernrepro.matrix.load import load_matrix
from pytest_kernrepro.tools.init import init, pipeline


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".", metavar="DIR", help="the repository's root (default: .)")
    parser.add_argument(
        "--ci", choices=sorted(pipeline.PIPELINES), help="also write a nightly pipeline for this service"
    )


def run(args: argparse.Namespace) -> int:
    setup = init(Path(args.folder))
    for action, path in setup.changed:
        print(f"{action} {one_line(shown_path(path))}")
    root = setup.matrix.parent
    written = pipeline.write(root, load_matrix(setup.matrix), args.ci) if args.ci else []
    for path in written:
        print(f"created {one_line(shown_path(path))}")
    if not (setup.changed or written):
        print("This repository is already set up.")
    plugin = "pytest-playwright" if find_spec("pytest_playwright") else ""
    owner = one_line(shown_path(setup.device_owner)) if setup.device_owner else plugin
    if owner:
        print(f"{owner} has a --device of its own, which stays as it is.")
    print(f"Run the reproducers with: pytest {'--kernrepro-device' if owner else '--device'}=cpu")
    if args.ci == "github":
        print("Commit these files, and the pipeline runs every night.")
    elif args.ci:
        if pipeline.PIPELINES["gitlab"] not in text_in(root / ".gitlab-ci.yml"):
            print(f"Add {pipeline.PIPELINES['gitlab']} to the `include` of your .gitlab-ci.yml.")
        print("Commit these files, add a pipeline schedule, and set KERNREPRO_HISTORY to a URL that may push here.")
    return 0

"""`kernrepro report REPRO --template NAME --out DIR`"""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_kernrepro.cli import bug_options, options
from pytest_kernrepro.cli.table import markdown
from pytest_kernrepro.engine import lookup
from pytest_kernrepro.history import folder
from pytest_kernrepro.history.display import one_line
from pytest_kernrepro.tools.report import gather, post


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repro", metavar="REPRO", help="a reproducer's id, or the path of a script")
    parser.add_argument(
        "--template", choices=post.TEMPLATES, default="github", help="the post's form (default: github)"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="a new folder for the post and its files"
    )
    options.add(parser, "device", "configs", "case", "matrix", "results")


def run(args: argparse.Namespace) -> int:
    tell = bug_options.teller("report")
    matrix = options.matrix(args)
    repro = lookup.find_repro(args.repro, matrix)
    post.check_folder(args.out, args.template, repro)
    history = folder.load(options.results(args))
    found = gather.gather(repro, args.case, args.device, matrix, history, tell, args.configs)
    files = post.files(found, history, args.template, markdown)
    post.write(args.out, files)
    *attached, name = files
    print(one_line(f"wrote {args.out / name} and {len(attached)} files to attach"))
    blanks = files[name].count(post.TEMPLATES[args.template])
    if blanks:
        print(f"to fill in: {blanks} marked {post.TEMPLATES[args.template].lstrip('*【')}")
    print("known names, paths and secrets are removed; read the files before you post them")
    return 0

"""Write a bug report for a vendor or a project, with the script, its log and the build's details to attach."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_kernrepro.cli import options
from pytest_kernrepro.cli.table import markdown
from pytest_kernrepro.engine import lookup
from pytest_kernrepro.files.text import write_atomic
from pytest_kernrepro.guest.common import carried
from pytest_kernrepro.history import folder
from pytest_kernrepro.history.display import one_line
from pytest_kernrepro.tools.report import gather, post


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repro", metavar="REPRO", help="a reproducer's id, or the path of a script")
    parser.add_argument("--template", choices=post.TEMPLATES, default="github", help="the format (default: github)")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder to write the report to")
    parser.add_argument("--device", metavar="STACK", help="the stack to report on (default: where it last failed)")
    options.add(parser, "configs", "case", "matrix", "results")


def run(args: argparse.Namespace) -> int:
    tell = options.progress("report")
    matrix = options.matrix(args)
    repro = lookup.find_repro(args.repro, matrix, args.case)
    post.check_folder(args.out, args.template, repro)
    history = folder.load(options.results(args))
    found = gather.gather(repro, args.case, args.device, matrix, history, tell, args.configs)
    files = post.files(found, history, args.template, markdown)
    for name, text in files.items():
        write_atomic(args.out / name, carried.bytes_of(text))
    *attached, name = files
    print(one_line(f"wrote {args.out / name} and {len(attached)} files to attach"))
    if blanks := files[name].count(post.TEMPLATES[args.template]):
        print(f"places to fill in: {blanks}, marked {post.TEMPLATES[args.template].lstrip('*【')}")
    print("names, paths and secrets were removed where recognised; read the files before you post them")
    return 0

"""Find mistakes in reproducers' headers, kernrepro-xfail.toml and the matrix, without running anything. The exit status
is 1 on an error."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_kernrepro.cli import options
from pytest_kernrepro.files.text import shown_path
from pytest_kernrepro.history.display import count, one_line
from pytest_kernrepro.matrix.load import locate
from pytest_kernrepro.model import KernreproError
from pytest_kernrepro.tools.lint.checks import lint


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="a file or a folder (default: all)")
    options.add(parser, "matrix", "json")


def run(args: argparse.Namespace) -> int:
    named = [path for path in args.paths if path.suffix in (".yaml", ".yml")]
    paths = [path for path in args.paths if path not in named]
    if len({path.resolve() for path in (*named, args.matrix) if path}) > 1:
        raise KernreproError("more than one matrix was given: name one matrix at a time")
    matrix = locate(named[0] if named else args.matrix, Path.cwd())
    problems, scripts, xfail_files = lint(matrix, paths)
    if not (matrix or paths or xfail_files):
        raise KernreproError("no matrix.yaml here or above: give --matrix, name some scripts, or run `kernrepro init`")
    errors = sum(problem.level == "error" for problem in problems)
    if args.json:
        options.print_json({"findings": [{**vars(each), "path": shown_path(each.path)} for each in problems]})
    else:
        for each in problems:
            print(one_line(f"{shown_path(each.path)}:{each.line}: {each.level}: {each.message}"))
        parts = [count(scripts, "reproducer")] if scripts or not xfail_files else []
        checked = " and ".join([*parts, *map(shown_path, xfail_files), *(["the matrix"] if matrix else [])])
        print(f"Checked {checked}: {count(errors, 'error')}, {count(len(problems) - errors, 'warning')}.")
    return 1 if errors else 0

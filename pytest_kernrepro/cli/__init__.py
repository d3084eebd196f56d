"""Implements the `kernrepro` command.

Each subcommand is a module here with `configure(parser)` and `run(args) -> int`, and its docstring is the description
in its `--help`. Only the subcommand that runs is imported, which keeps start-up quick.
"""

from __future__ import annotations

import argparse
import importlib
import os
import sys

from pytest_kernrepro import __version__

COMMANDS = {
    "run": "run reproducers, or any script, and record the verdicts",
    "kernels": "list which of a command's kernels compile on each stack, and at what cost",
    "doctor": "show what is installed on each stack, and check that tiny kernels run",
    "cache": "list or delete the packages that were installed for stacks",
    "init": "set up a matrix and a folder of reproducers in this repository",
    "lint": "find mistakes in reproducers' headers and the matrix, without running anything",
    "status": "show the latest verdict of each case on each stack",
    "diff": "show what changed between two builds, stacks or runs",
    "log": "show when a reproducer broke, was fixed or broke again",
    "merge": "gather result files from other machines, and check that no shard is missing",
    "accept": "record confirmed fixes and new failures in reproducers' headers",
    "dashboard": "write the recorded results as a static web site",
    "triage": "tell whether a log shows a broken machine, a known bug or a new one",
    "capture": "run a job, and save the kernel that makes it fail as a standalone reproducer",
    "add": "run a failing script, and save it as a reproducer",
    "sweep": "search launch options and environment variables for a workaround",
    "check": "test whether a bug is present, with an exit status for `git bisect run`",
    "bisect": "find the release that fixed or introduced a bug",
    "reduce": "shrink a script for as long as it shows the same bug",
    "report": "write a bug report and its attachments",
}

#: The exit status after bad input. A subcommand with its own `EXIT_ERROR` exits with that after any error.
EXIT_ERROR = 2


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    about = "Run reproducers of compiler and kernel bugs on vendors' stacks, and track each bug from build to build."
    terms = (
        "A reproducer is a script that shows a bug, and a case is one way to run it. A stack is a named environment "
        "to run in, listed in the matrix (matrix.yaml). A build is the hardware and software found on a stack."
    )
    parser = argparse.ArgumentParser(prog="kernrepro", description=about, epilog=terms)
    parser.add_argument("--version", action="version", version=f"kernrepro {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    parsers = {name: commands.add_parser(name, help=text) for name, text in COMMANDS.items()}
    if not argv or argv[0] not in COMMANDS:
        parser.parse_args(argv or ["--help"])
        parser.error("the command must come first")
    return _dispatch(parsers[argv[0]], argv[0], argv[1:])


def _dispatch(parser: argparse.ArgumentParser, name: str, argv: list[str]) -> int:
    from pytest_kernrepro.model import KernreproError

    command = importlib.import_module(f"{__name__}.{name}")
    error_status: int = getattr(command, "EXIT_ERROR", EXIT_ERROR)
    parser.description = command.__doc__
    command.configure(parser)
    try:
        if parser.get_default("rest") is None:
            args = parser.parse_args(argv)
        else:  # the subcommand has asked for the arguments that it does not know
            args, rest = parser.parse_known_args(argv)
            args.rest = rest
    except SystemExit as stop:
        sys.exit(stop.code and error_status)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        status: int = command.run(args)
        if sys.stdout:  # it may be closed
            sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print(f"kernrepro {name}: interrupted", file=sys.stderr)
        return 130
    except (KernreproError, OSError) as error:
        print(f"kernrepro {name}: {error}", file=sys.stderr)
        return error_status
    except Exception:
        if error_status == EXIT_ERROR:
            raise
        sys.excepthook(*sys.exc_info())  # Python would exit with 1, which is one of this subcommand's answers
        return error_status

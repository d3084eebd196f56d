"""The `kernrepro` command.

Each subcommand is a module here with `configure(parser)` and `run(args) -> int`. Only the one that
is asked for gets imported, which keeps `--help` instant.
"""

from __future__ import annotations

import argparse
import importlib
import os
import sys

from pytest_kernrepro import __version__

COMMANDS = {
    "run": "run reproducers, or any script, and record the verdicts",
    "doctor": "show each stack's build, and run a tiny kernel on it",
    "cache": "list or clear the installed `packages` stacks",
    "init": "start a corpus in this repository",
    "lint": "find mistakes in headers and the matrix, without running anything",
    "status": "the latest verdict of each case on each stack",
    "diff": "what changed between two builds, stacks or runs",
    "log": "when one reproducer broke, was fixed or came back",
    "merge": "join the shards of a run into one",
    "accept": "turn confirmed results into header edits",
    "dashboard": "write the history as a static site",
    "triage": "say whether a log shows a sick machine or a bug, and which",
    "add": "run a failing script and put it in the corpus with its signature",
    "sweep": "search launch options and switches for a workaround",
    "check": "an oracle for `git bisect run`: 0 gone, 1 the same bug, 125 anything else",
    "bisect": "find the release that fixed or broke a script",
    "reduce": "shrink a script while the same bug stays",
    "report": "write a bug report and its attachments",
}

#: The exit status after bad input, unless the subcommand's module has its own `EXIT_ERROR`.
EXIT_ERROR = 2


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="kernrepro", description="Run reproducers of compiler and kernel bugs across vendors' stacks."
    )
    parser.add_argument("--version", action="version", version=f"kernrepro {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    parsers = {name: commands.add_parser(name, help=text, description=text) for name, text in COMMANDS.items()}
    if not argv or argv[0] not in COMMANDS:
        parser.parse_args(argv or ["--help"])
        parser.error("the command must come first")
    return _dispatch(parsers[argv[0]], argv[0], argv[1:])


def _dispatch(parser: argparse.ArgumentParser, name: str, argv: list[str]) -> int:
    from pytest_kernrepro.model import KernreproError

    command = importlib.import_module(f"{__name__}.{name}")
    command.configure(parser)
    args, rest = parser.parse_known_args(argv)
    if "rest" in args:  # a subcommand asks for the options it does not know with set_defaults(rest=[])
        args.rest = rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        status: int = command.run(args)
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
        return int(getattr(command, "EXIT_ERROR", EXIT_ERROR))

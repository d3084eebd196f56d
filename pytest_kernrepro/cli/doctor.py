"""Show the hardware and software of each stack, run tiny torch, Triton and JAX programs on it, and suggest a remedy for
what fails. It records no result. The exit status is 1 if a check fails."""

from __future__ import annotations

import argparse
import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_kernrepro import vendors
from pytest_kernrepro.cli import options
from pytest_kernrepro.engine.lookup import one_stack
from pytest_kernrepro.engine.probe.hardware import WARNINGS
from pytest_kernrepro.files.text import flattened
from pytest_kernrepro.matrix.load import select
from pytest_kernrepro.model import CORE_PACKAGES, Build
from pytest_kernrepro.rules.signature import plain
from pytest_kernrepro.tools.doctor.examine import Examination, default_stacks, examine


def configure(parser: argparse.ArgumentParser) -> None:
    options.add(parser, "matrix", "json")
    default = "the accelerator that is present, and the matrix's stacks that have no `packages`"
    parser.add_argument("--device", metavar="STACKS", help=f"{options.STACKS} (default: {default})")
    evidence = "also run the founding reproducers on one stack, and write all readings and results, without private "
    parser.add_argument("--evidence", type=Path, metavar="FILE", help=f"{evidence}details, to a file that you can post")


def run(args: argparse.Namespace) -> int:
    matrix = options.matrix(args)
    stacks = default_stacks(matrix) if args.device is None else select(matrix, args.device)
    evidence = None
    if args.evidence:
        from pytest_kernrepro.tools.doctor.evidence import EvidenceFile

        stacks = (one_stack(matrix, args.device),)
        evidence = EvidenceFile(stacks[0], args.evidence, _say)
    examinations = []
    for stack in stacks:
        examinations.append(examine(stack, _say))
        if not args.json:
            print("\n".join(map(_printable, _lines(examinations[-1]))), end="\n\n", flush=True)
    if args.json:
        options.print_json([_as_json(examination) for examination in examinations])
    if evidence:
        evidence.complete(examinations[0])
        _say(f"Wrote {args.evidence}. Nothing was sent: read it, and attach it to an issue of pytest-kernrepro.")
    others = [name for name in (*matrix.stacks, *matrix.incomplete) if name not in {stack.name for stack in stacks}]
    if args.device is None and not args.evidence and matrix.path and others:
        _say(f"Not examined unless --device names them: {', '.join(others)}")
    return 0 if all(examination.healthy for examination in examinations) else 1


def _say(text: str) -> None:
    print(_printable(text), file=sys.stderr)


def _printable(line: str) -> str:
    return flattened(plain(line))


def _lines(examination: Examination) -> Iterator[str]:
    build = examination.build
    yield f"{examination.stack.name}: {build.label if build else 'could not be probed'}"
    rows = _facts(build) if build else {}
    rows["cards"] = ", ".join(examination.devices)
    yield from (f"  {name:<10} {'unknown' if value is None else value}" for name, value in rows.items() if value != "")
    for check in examination.checks:
        outcome = {"pass": "ok", "fail": "FAILED", "skip": "skipped"}[check.outcome]
        yield f"  {outcome:<10} {check.name}{f': {check.reason}' if check.reason else ''}"
        if check.remedy:
            yield f"  {'':<10} {check.remedy}"
    yield from (f"  {'warning':<10} {warning}" for warning in examination.warnings)


def _facts(build: Build) -> dict[str, str | None]:
    names = dict.fromkeys([*CORE_PACKAGES, *sorted(vendors.distributions())])
    return {
        "build": build.id,
        **{name: getattr(build, name) for name in ("device", "arch", "sdk", "driver", "python")},
        "packages": ", ".join(f"{name} {build.version(name)}" for name in names if build.version(name)),
        "switches": " ".join(f"{name}={value}" for name, value in build.switches.items()),
    }


def _as_json(examination: Examination) -> dict[str, Any]:
    stack, build = examination.stack, examination.build
    facts = dataclasses.asdict(build or Build(stack.vendor, stack.mode, None, None, None, None))
    facts["details"].pop(WARNINGS, None)
    return {
        "stack": stack.name,
        "ok": examination.healthy,
        "build": build.id if build else None,
        **facts,
        "cards": examination.devices,
        "checks": [dataclasses.asdict(check) for check in examination.checks],
        "warnings": examination.warnings,
    }

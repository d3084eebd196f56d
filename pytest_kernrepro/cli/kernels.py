"""Run a command on each stack, and list every Triton kernel that it compiles, in every variant, with its shared memory,
registers and spills. A compile stack goes on past kernels that fail. The exit status is 1 if any kernel failed, and
otherwise 2 if the list may not be whole."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pytest_kernrepro.cli import kernel_tables, options
from pytest_kernrepro.cli.kernel_tables import Finding
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.files.text import MIB, quoted, read_text, shown_path
from pytest_kernrepro.history import inventory
from pytest_kernrepro.history.folder import load
from pytest_kernrepro.history.inventory import Inventory
from pytest_kernrepro.history.writer import RunWriter
from pytest_kernrepro.matrix.load import select
from pytest_kernrepro.model import DEFAULT_TIMEOUT, KernreproError
from pytest_kernrepro.tools import kernels
from pytest_kernrepro.tools.kernels.listing import Failure

_LARGEST_BASELINE = 256 * MIB
_EXIT_INTERRUPTED = 130


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_command(parser, "pytest tests/ops")
    options.add(parser, "device", "configs")
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help="write a reproducer for each group of failures there")
    add("--baseline", type=Path, metavar="FILE", help="compare with this output of an earlier --json")
    add("--only-new", action="store_true", help="exit 1 only for a failure that the baseline does not have")
    limit = f"count one compile as a hang after this long (default: {DEFAULT_TIMEOUT:.0f})"
    add("--timeout", type=options.positive, default=DEFAULT_TIMEOUT, metavar="SECONDS", help=limit)
    options.add(parser, "matrix", "results")
    options.add(parser.add_mutually_exclusive_group(), "json", "markdown")


def run(args: argparse.Namespace) -> int:
    say = options.progress("kernels")
    request = kernels.Request(
        options.command(args, "kernels"), args.timeout, bool(args.out), args.json or args.markdown
    )
    if args.only_new and not args.baseline:
        raise KernreproError("--only-new compares with a baseline: give --baseline the output of an earlier --json")
    stacks = select(options.matrix(args), args.device, args.configs)
    for stack in stacks:
        kernels.require_a_compiler(stack)
    if args.out:
        options.require_writable(args.out)
    baselines = _baselines(args.baseline, [stack.name for stack in stacks]) if args.baseline else {}
    results = options.results(args)
    earlier = [*baselines.values(), *inventory.read(load(results))[0]]
    findings: list[Finding] = []
    with contextlib.ExitStack() as held:
        writer = RunWriter(results)
        held.callback(lambda: writer.close(whole=False, finished=len(findings) == len(stacks)))
        for stack in stacks:
            with Runner(stack, progress=say) as runner, tempfile.TemporaryDirectory(prefix="kernrepro-") as scratch:
                expected = _expected_count(earlier, request.argv, stack.configs)
                listing = kernels.list_kernels(request, runner, Path(scratch), expected, say)
                inventory.write(writer, listing.inventory, listing.build)
                earlier.append(listing.inventory)
                groups = listing.groups if args.out and not listing.interrupted else ()
                scripts = [_reproduce(group[0], runner, args, say) for group in groups]
            findings.append(Finding(listing, scripts, baselines.get(stack.name)))
            if listing.interrupted:
                break
    _print(findings, args)
    say(f"recorded in {shown_path(writer.path)}")
    return _status(findings, args.only_new)


def _baselines(path: Path, names: Sequence[str]) -> dict[str, Inventory]:
    """Read an earlier `--json`. Stacks are paired by name, but a single one is compared with a single one."""
    try:
        data = json.loads(read_text(path, _LARGEST_BASELINE))
        stacks = data.get("stacks") if isinstance(data, dict) else None
        if not isinstance(stacks, dict) or not all(isinstance(each, dict) for each in stacks.values()):
            raise ValueError("it has no table `stacks`")
        found = {name: inventory.from_json({**each, "stack": name}) for name, each in stacks.items()}
    except (ValueError, RecursionError) as error:
        raise KernreproError(
            f"{path}: is no baseline ({error}): save the output of `kernrepro kernels --json`"
        ) from None
    if len(found) == len(names) == 1:
        return dict(zip(names, found.values(), strict=True))
    if found.keys().isdisjoint(names):
        raise KernreproError(
            f"{path}: has only the stacks {quoted(', '.join(found))}: give --device one of those names"
        )
    return found


def _expected_count(earlier: Sequence[Inventory], argv: Sequence[str], configs: str) -> int:
    alike = [each for each in earlier if (each.command, each.configs) == (tuple(argv), configs) and each.kernels]
    return len(alike[-1].kernels) if alike else 0


def _reproduce(
    failure: Failure, runner: Runner, args: argparse.Namespace, say: Callable[[str], None]
) -> dict[str, Any]:
    """Write the reproducer of a failure, and return what `--json` says of it."""
    from pytest_kernrepro.tools.capture import blame, verify

    assert failure.step
    if "refusal" in failure.step:
        return {"path": None, "reproduced": False, "reason": failure.step["refusal"]}
    say(f"{runner.stack.name}: writing a reproducer of {failure.variant.name}, and running it by itself")
    step = blame.Failure(failure.step, failure.observation, failure.process)
    reproducer, path = verify.reproduce(step, runner, args.out, args.timeout if failure.observation.timed_out else None)
    return {"path": str(path), "reproduced": reproducer.reproduced, "reason": reproducer.why_not}


def _print(findings: Sequence[Finding], args: argparse.Namespace) -> None:
    if args.json:
        options.print_json({"stacks": {each.inventory.stack: _as_json(each) for each in findings}})
        for each in findings:
            for gap in each.inventory.gaps:
                options.progress("kernels")(f"{each.inventory.stack}: the list is not whole. {gap}")
    elif args.markdown:
        kernel_tables.print_for_pull_request(findings)
    else:
        kernel_tables.print_all(findings)


def _as_json(finding: Finding) -> dict[str, Any]:
    data = dataclasses.asdict(finding.inventory)
    del data["stack"]
    data["failures"] = [
        {
            "signature": group[0].signature,
            "error": group[0].variant.error,
            "kernels": list(dict.fromkeys(failure.variant.name for failure in group)),
            "variants": len(group),
            "reproducer": script,
        }
        for group, script in finding.groups
    ]
    if finding.baseline:
        data["changes"] = list(map(dataclasses.asdict, finding.changes))
    return data


def _status(findings: Sequence[Finding], only_new: bool) -> int:
    if findings[-1].listing.interrupted:
        return _EXIT_INTERRUPTED
    new = [change.after for each in findings for change in each.changes]
    if any(variant.failed for variant in new) if only_new else any(each.listing.groups for each in findings):
        return 1
    return 2 if any(each.inventory.gaps for each in findings) else 0

"""List or delete the cached installs of stacks' `packages`. The exit status is 1 if one was in use and was kept."""

from __future__ import annotations

import argparse
from typing import Any

from pytest_kernrepro.cli import options
from pytest_kernrepro.engine.client import bare_probes
from pytest_kernrepro.engine.lookup import one_stack
from pytest_kernrepro.guest.common import packages
from pytest_kernrepro.model import KernreproError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action", nargs="?", choices=["list", "clear"], default="list", help="what to do (default: list)"
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="clear only these: an id, triton or triton==3.0.0")
    parser.add_argument("--device", metavar="STACK", help="use the cache on this stack's machine, not the local one")
    options.add(parser, "matrix", "json")


def run(args: argparse.Namespace) -> int:
    entries = _listing(args, args.names if args.action == "clear" else None)
    if args.names and not any(entry["state"] in ("removed", "in use") for entry in entries):
        raise KernreproError(f"nothing was cleared for {' '.join(args.names)}: run `kernrepro cache` to list the cache")
    if args.json:
        options.print_json(entries)
    else:
        for entry in entries:
            size = f"{entry['bytes'] / 1e6:,.1f} MB"
            print(f"{entry['id']:<25}  {size:>12}  {entry['state']:<10}  {' '.join(entry['packages'])}")
        kept = [entry["bytes"] for entry in entries if entry["state"] != "removed"]
        print(f"{len(kept)} cached, {sum(kept) / 1e6:,.1f} MB in all")
    return int(any(entry["state"] == "in use" for entry in entries))


def _listing(args: argparse.Namespace, clear: list[str] | None) -> list[dict[str, Any]]:
    if args.device is None:
        return packages.cached_overlays(clear)
    with bare_probes(one_stack(options.matrix(args), args.device)) as probes:
        return probes.cached_overlays(clear)

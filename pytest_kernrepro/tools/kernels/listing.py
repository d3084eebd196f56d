"""Turns what a command's processes recorded into an inventory, and groups its failures."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from pytest_kernrepro.engine.command import Finished, Process
from pytest_kernrepro.guest.common import secrets
from pytest_kernrepro.guest.common.inventory_records import OUT_OF_RESOURCES, OutcomeRecord, errors_of
from pytest_kernrepro.history.display import count, one_line
from pytest_kernrepro.history.inventory import Inventory, Variant
from pytest_kernrepro.logs import faults
from pytest_kernrepro.logs.derive import derive_broad
from pytest_kernrepro.model import EXIT_SKIP, Build, Observation, Verdict, from_plain
from pytest_kernrepro.rules import grouping, signature

_DESCRIPTION = ("name", "num_warps", "num_stages", "signature", "constexprs", "options")
_FIGURES = ("shared", "registers", "spills")
_LONGEST_ERROR = 300
#: What `threading` and `multiprocessing` print when an exception ends a worker. The exit status does not tell of it.
_LOST_WORKER = re.compile(r"^(?:Exception in thread|Process) .*:\r?\nTraceback \(most", re.M)


@dataclass(frozen=True)
class Failure:
    """Holds a variant that would stop the command on a card. Its last three fields are those that group results."""

    variant: Variant
    observation: Observation
    step: Mapping[str, Any] | None  # its launch, if reproducers were asked for
    process: Process
    signature: str
    verdict: Verdict = "fail"
    bug: str = ""


@dataclass(frozen=True)
class Listing:
    inventory: Inventory
    build: Build | None = None
    groups: tuple[list[Failure], ...] = ()  # failures with one signature, the largest group first
    interrupted: bool = False


def listing_of(finished: Finished, empty: Inventory, build: Build, env: Mapping[str, str]) -> Listing:
    """Fill the `empty` inventory. `env` holds the secrets that must not get into it."""
    outcomes = dict(_outcomes(finished))
    caught = defaultdict(list)
    for use in (use for process in finished.processes for use in process.of_kind("use")):
        caught[use["key"]].append(use["caught"])
    described = {each["key"]: (each, process) for process in finished.processes for each in process.of_kind("variant")}
    variants, failures, unknown = [], [], defaultdict(list)
    for key, (record, process) in described.items():
        outcome = outcomes.get(key, {"limit": "the command ended first"})
        observation = _observation(outcome, env)
        if limit := outcome.get("limit") or (observation and _limit(observation, build)):
            unknown[secrets.redact(limit, env)].append(record["name"])
            continue
        is_handled = all(errors_of(outcome).intersection(names) for names in caught[key] or [()])
        variant = _variant(record, outcome, observation, is_handled)
        if variant.status == "fails" and is_handled:
            continue  # The kernel's own `static_assert` rules out this configuration, or the command expects as much.
        variants.append(variant)
        if observation and variant.failed:
            broad = signature.describe(derive_broad(observation))
            failures.append(Failure(variant, observation, outcome.get("step"), process, broad))
    gaps = [*_gaps_of_command(finished, bool(described), env), *map(_gap_of_variants, unknown.items())]
    names = {name: place for place, name in enumerate(dict.fromkeys(variant.name for variant in variants))}
    kernels = tuple(sorted(variants, key=lambda variant: names[variant.name]))
    groups = grouping.by_bug(failures, lambda failure: failure).values()
    inventory = replace(empty, build=build.id, kernels=kernels, gaps=tuple(dict.fromkeys(gaps)))
    return Listing(inventory, build, tuple(groups), bool(finished.signals))


def _outcomes(finished: Finished) -> Iterator[tuple[str, OutcomeRecord]]:
    """Yield each outcome with its key. On a device, a compile in which the command died or hung ends as that did."""
    ended = finished.observation
    for process in finished.processes:
        records = process.of_kind("outcome")
        if (ended.signal or ended.timed_out) and not finished.signals:
            failure = {"signal": ended.signal, "timed_out": ended.timed_out, "log": ended.log}
            records += [{**record, "failure": failure} for record in process.unfinished]
        yield from ((record["key"], cast(OutcomeRecord, record)) for record in records)


def _observation(outcome: OutcomeRecord, env: Mapping[str, str]) -> Observation | None:
    if "failure" not in outcome:
        return None
    seen = from_plain(Observation, outcome["failure"])
    log, message = (secrets.redact(signature.plain(text), env) for text in (seen.log, seen.message))
    return replace(seen, log=log, message=message)


def _limit(failure: Observation, build: Build) -> str:
    """Return why a failure says nothing about the compiler, or ""."""
    if failure.exit == EXIT_SKIP:
        return failure.log.strip().rpartition("\n")[2]
    if failure.signal in ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP"):
        return f"the compiler was stopped from outside, with {failure.signal}"
    fault = faults.classify(signature.text_of(failure), build.vendor, mode=build.mode)
    return fault.meaning if fault and fault.kind in ("machine", "limit") else ""


def _variant(
    record: Mapping[str, Any], outcome: Mapping[str, Any], failure: Observation | None, is_handled: bool
) -> Variant:
    facts = {**{name: record[name] for name in _DESCRIPTION}, **{name: outcome.get(name) for name in _FIGURES}}
    if not failure:
        return Variant(status="compiles", **facts)
    error = one_line(_cause(failure), _LONGEST_ERROR)
    if OUT_OF_RESOURCES in errors_of(cast(OutcomeRecord, outcome)):
        return Variant(status="out of resources", error=error, optional=is_handled, **facts)
    return Variant(status="fails", error=error, **facts)


def _cause(failure: Observation) -> str:
    """Return how the compile ended, with the line that says why."""
    lines = [each for each in signature.searched_text(failure).split("\n") if not each.lstrip().startswith("raise ")]
    hits = (re.search(f"{pattern}.*", "\n".join(lines)) for pattern in derive_broad(failure).match)
    line = next((hit[0] for hit in hits if hit), "")
    line = line[max(line.find("Assertion "), 0) :]  # A C++ function's whole prototype comes first.
    return ": ".join(filter(None, [failure.ending, " ".join(line.split())]))


def _gaps_of_command(finished: Finished, has_compiled: bool, env: Mapping[str, str]) -> Iterator[str]:
    if finished.code:
        yield f"The command ended with {finished.observation.ending}, so it may not have reached all of its kernels."
    elif _LOST_WORKER.search(finished.observation.log):
        yield "An exception ended one of the command's threads or processes, which may not have reached its kernels."
    for process in finished.processes:
        if process.fault:
            yield f"The command met a limit of kernrepro: {secrets.redact(process.fault, env).rstrip('.')}."
        for doubt in process.doubts:
            yield f"On a card the command may launch other kernels: {secrets.redact(doubt, env).rstrip('.')}."
    if not has_compiled:
        yield "The command compiled no Triton kernel."


def _gap_of_variants(item: tuple[str, list[str]]) -> str:
    reason, names = item
    kernels = ", ".join(dict.fromkeys(names))
    return f"Left out for want of an outcome: {count(len(names), 'variant')} of {kernels} ({reason.rstrip('.')})."

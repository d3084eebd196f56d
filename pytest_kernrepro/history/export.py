"""Turns the answers to queries into the plain data of `--json` and the dashboard. Fields are only ever added."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pytest_kernrepro.history.compare import Comparison, Side
from pytest_kernrepro.history.display import iso
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import Cell, stack_statuses
from pytest_kernrepro.history.records import ResultRef, seconds
from pytest_kernrepro.history.runs import Run
from pytest_kernrepro.history.timeline import Change, Timeline

Plain = dict[str, Any]


def status(history: History, cells: Iterable[Cell], now: float, stale_before: float) -> Plain:
    stacks = [
        {
            "stack": each.stack,
            "track": each.track,
            **_build(history, each.build),
            "reported": None if each.reported is None else iso(each.reported),
            "age": None if each.reported is None else round(now - each.reported),
            "stale": each.stale(stale_before),
            "error": each.error,
            "run": run(each.run),
        }
        for each in stack_statuses(history)
    ]
    results = [latest_result(history, cell, now, stale_before) for cell in cells]
    return {"time": iso(now), "stacks": stacks, "results": results, "problems": history.problems}


def latest_result(history: History, cell: Cell, now: float, stale_before: float) -> Plain:
    state, batch, line = cell.ref.state, cell.ref.batch, history.line(cell.ref)
    time = batch.time if batch.misdated else seconds(line.get("time", "")) or batch.time
    error = cell.error and {**_result(cell.error), "reason": history.line(cell.error).get("reason", "")}
    return {
        **_case_and_stack(cell.ref),
        **_result(cell.ref),
        **_build(history, batch.build),
        "time": iso(time),
        "age": round(now - time),
        "stale": time < stale_before,
        "reason": line.get("reason", ""),
        "title": state.title,
        "url": state.url,
        "later_error": error,
        "expected": state.expected,
        "bug": state.bug,
        "bug_title": state.bug_title,
        "bug_url": state.bug_url,
        "signature": state.signature,
    }


def run(run: Run) -> Plain:
    return {
        "id": run.id,
        "time": iso(run.time),
        "results": run.size,
        "whole": run.whole,
        "missing_shards": run.missing,
        "gaps": run.gaps,
    }


def change(history: History, change: Change) -> Plain:
    differing = history.difference(change.before.batch.build_key, change.after.batch.build_key) if change.before else []
    return {
        **_case_and_stack(change.after),
        "kind": change.kind,
        "cause": change.cause,
        "before": change.before and _result(change.before),
        "after": {**_result(change.after), **_build(history, change.after.batch.build)},
        "components": [c._asdict() for c in differing],
    }


def timeline(history: History, line: Timeline) -> Plain:
    first = {each.kind: each.after.batch.build for each in reversed(line.changes)}
    vendors_fixes = (each for each in line.changes if each.kind == "fixed" and each.cause == "build")
    names = ("repro", "case", "stack", "track", "vendor", "mode", "observed", "flakes")
    return {
        **{name: getattr(line, name) for name in names},
        "flake_rate": line.flakes / line.observed if line.observed else None,
        "first_bad_build": first.get("first bad") or first.get("broken") or first.get("regressed"),
        "first_fixed_build": next((each.after.batch.build for each in vendors_fixes), None),
        "changes": [change(history, each) for each in line.changes],
    }


def comparison(history: History, found: Comparison) -> Plain:
    def side(side: Side) -> Plain:
        return {"name": side.name, **_build(history, side.build)}

    return {
        "a": side(found.a),
        "b": side(found.b),
        "worse": found.worse,
        "compared": found.compared,
        "same_mode": found.same_mode,
        "same_hardware": found.same_hardware,
        "components": [component._asdict() for component in found.components],
        "changes": [change(history, each) for each in found.changes],
        "unneeded_workarounds": [{"repro": repro, "case": case} for repro, case in found.unneeded],
        "only_in_a": [{**_case_and_stack(ref), **_result(ref)} for ref in found.only_a],
        "only_in_b": [{**_case_and_stack(ref), **_result(ref)} for ref in found.only_b],
        "clean_only_in_b": [{**_case_and_stack(ref), **_result(ref)} for ref in found.clean_only_b],
    }


def _case_and_stack(ref: ResultRef) -> Plain:
    batch, state = ref.batch, ref.state
    return {"repro": state.repro, "case": state.case, "stack": batch.stack, "track": batch.track, "role": state.role}


def _result(ref: ResultRef) -> Plain:
    batch, state = ref.batch, ref.state
    return {
        "verdict": state.verdict,
        "ending": state.ending,
        "kernel": state.kernel,
        "config": state.config,
        "configs": state.configs,
        "build": batch.build,
        "run": batch.run,
        "time": iso(batch.time),
        "misdated": batch.misdated,
    }


def _build(history: History, id: str | None) -> Plain:
    build = history.build(id)
    return {
        "build": id,
        "label": history.label(id),
        "vendor": build and build.vendor,
        "mode": build and build.mode,
        "properties": build.properties if build else {},
    }

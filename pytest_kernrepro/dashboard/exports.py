"""Writes the JSON and CSV files that other tools can use, without holding a whole one in memory."""

from __future__ import annotations

import csv
import functools
import json
import operator
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator

from pytest_kernrepro.dashboard.facts import Facts
from pytest_kernrepro.dashboard.output import Output
from pytest_kernrepro.history import export
from pytest_kernrepro.history.display import one_line, shown_verdict
from pytest_kernrepro.history.export import Plain

_STATUS = (
    *("repro", "case", "role", "stack", "vendor", "mode", "verdict", "ending", "build", "label", "time", "stale"),
    *("run", "reason", "title", "url", "track", "configs", "kernel", "config", "shown"),
)
_CHANGES = (
    *("repro", "case", "role", "stack", "kind", "cause", "time", "vendor", "mode", "verdict", "build"),
    *("verdict_before", "build_before", "track", "configs", "kernel", "config", "shown"),
)


def write(facts: Facts, out: Output) -> None:
    history, times = facts.history, (facts.now, facts.stale_before)
    results = (export.latest_result(history, cell, *times) for cell in facts.cells)
    _write_both(out, "status", export.status(history, (), *times), "results", results, _STATUS, dict)
    changes = (export.change(history, change) for line in facts.timelines for change in line.changes)
    _write_both(out, "changes", {}, "changes", changes, _CHANGES, _flat_change)


def _flat_change(change: Plain) -> Plain:
    before = {f"{name}_before": (change["before"] or {}).get(name) for name in ("verdict", "build")}
    return {**change["after"], **change, **before}


def _write_both(
    out: Output,
    stem: str,
    head: Plain,
    key: str,
    items: Iterable[Plain],
    columns: tuple[str, ...],
    flat: Callable[[Plain], Plain],
) -> None:
    """Write the items as the list `key` of the JSON object `head`, and as the rows of a CSV file."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="backslashreplace", newline="") as rows:
        table = csv.writer(rows)
        table.writerow(columns)

        values = operator.itemgetter(*columns)

        def pieces() -> Iterator[str]:
            others = {name: value for name, value in head.items() if name != key}
            yield json.dumps({**others, key: []}).removesuffix("]}")
            for number, item in enumerate(items):
                row = flat(item)
                row["shown"] = shown_verdict(row["verdict"], row["mode"])
                table.writerow(map(_cell, values(row)))
                yield ", " * bool(number) + json.dumps(item)
            yield "]}"

        out.stream(f"{stem}.json", pieces())
        rows.seek(0)
        out.stream(f"{stem}.csv", rows)


@functools.lru_cache(maxsize=4096)  # columns repeat themselves
def _cell(value: object) -> str:
    """Return a CSV cell. One that begins like a formula gets an apostrophe, or a spreadsheet would run it."""
    return re.sub(r"^(?=[-=+@])", "'", "" if value is None else one_line(value))

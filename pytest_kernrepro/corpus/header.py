"""Turns a script's header into a `Repro`."""

from __future__ import annotations

import re
import shlex
import signal
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast, get_args

from pytest_kernrepro.corpus.block import find_block
from pytest_kernrepro.corpus.regex_check import regex_problem
from pytest_kernrepro.corpus.testfile import is_test_file
from pytest_kernrepro.corpus.values import Table
from pytest_kernrepro.files.text import quoted, suggest
from pytest_kernrepro.guest.wire import EXIT_SKIP, canonical
from pytest_kernrepro.model import (
    CORE_PACKAGES,
    DEFAULT_TIMEOUT,
    Case,
    Condition,
    Entry,
    Mode,
    Repro,
    Role,
    Signature,
    digest,
)
from pytest_kernrepro.rules import conditions, versions
from pytest_kernrepro.rules.signature import describe

MAX_CASES = 1000
MAX_ENTRIES = 200

SCRIPT_KEYS = ("dependencies", "requires-python", "tool")
REPRO_KEYS = ("title", "url", "timeout", "requires", "cases", "xfail")
CASE_KEYS = ("args", "env", "role", "requires", "dependencies", "timeout")
ENTRY_KEYS = ("when", "cases", "match", "raises", "signal", "exit", "hang", "flaky", "fixed")

_MODES, _ROLES = get_args(Mode), get_args(Role)
BUILT_IN_KEYS = frozenset((*conditions.FACT_KEYS, *CORE_PACKAGES))
_CASE_NAME = re.compile(r"\w[\w.+=-]{0,99}")


def parse(source: str, path: Path, id: str, known: Collection[str] = ()) -> Repro:
    """Read a script's header. `known` lists the distributions that vendors name, which conditions may use as keys."""
    block = find_block(source, path)
    if block is None:
        return Repro(id, path, source)
    script = Table(block, (), block.data()).only(SCRIPT_KEYS, "at the top of the header")
    ours = _our_table(script.table("tool")).only(REPRO_KEYS, "in [tool.kernrepro]")
    case_tables = _case_tables(ours)
    keys = BUILT_IN_KEYS.union(known, *map(_dependency_names, [script, *case_tables.values()]))
    cases = tuple(_case(name, table, keys) for name, table in case_tables.items()) or (Case(line=block.first),)
    entries = ours.tables("xfail")
    if len(entries) > MAX_ENTRIES:
        raise ours.error("xfail", f"{len(entries)} xfail entries are more than the limit of {MAX_ENTRIES}")
    # The cases of a test file are its tests, whose names only pytest knows.
    names = None if entries and not case_tables and is_test_file(source, path.name) else [case.name for case in cases]
    python = script.text("requires-python").strip()
    if python:
        _check_value(script, "requires-python", python)
    return Repro(
        id,
        path,
        source,
        title=" ".join(ours.text("title").split()),
        url=ours.text("url").strip(),
        timeout=ours.seconds("timeout") or DEFAULT_TIMEOUT,
        requires=_condition(ours.table("requires"), keys),
        dependencies=_dependencies(script),
        requires_python=python,
        cases=cases,
        entries=with_bug_ids([read_entry(t.only(ENTRY_KEYS, "in an xfail entry"), names, keys) for t in entries], id),
    )


def holds_tests(repro: Repro) -> bool:
    """Whether each test in the file is a case: it has tests, does not run them itself, and declares no cases."""
    if not is_test_file(repro.source, repro.path.name):
        return False
    block = find_block(repro.source, repro.path)
    return block is None or not _our_table(Table(block, (), block.data()).table("tool")).table("cases").data


def with_bug_ids(entries: Sequence[Entry], owner: str) -> tuple[Entry, ...]:
    """Give each entry an id that `accept` never changes. `owner` is the id of the reproducer whose header has them."""
    seen: Counter[str] = Counter()
    named = []
    for entry in entries:
        identity = repr((owner, describe(entry.signature), sorted(entry.when.items())))
        seen[identity] += 1
        named.append(replace(entry, bug=digest(f"{identity} {seen[identity]}")[:8]))
    return tuple(named)


def _our_table(tools: Table) -> Table:
    for name, value in tools.data.items():
        if name == "kernrepro":
            continue
        has_our_keys = isinstance(value, dict) and ("xfail" in value or "cases" in value)
        if has_our_keys or name in REPRO_KEYS or "kernrepro" in name.lower() or "?" in suggest(name, ["kernrepro"]):
            raise tools.error(name, f"the table {quoted('tool.' + name)} would be ignored: write [tool.kernrepro]")
    return tools.table("kernrepro")


def _dependencies(table: Table) -> tuple[str, ...]:
    return tuple(text.strip() for text in table.texts("dependencies"))


def _dependency_names(table: Table) -> list[str]:
    names = []
    for text in _dependencies(table):
        try:
            names.append(conditions.dependency_name(text))
        except (ValueError, RecursionError):
            example = '["torch", "triton>=3.1"]'
            raise table.error("dependencies", f"{quoted(text)} is not a requirement: write {example}") from None
    return names


def _case_tables(ours: Table) -> dict[str, Table]:
    cases = ours.table("cases")
    if len(cases.data) > MAX_CASES:
        raise ours.error("cases", f"{len(cases.data)} cases are more than the limit of {MAX_CASES}")
    for name, value in cases.data.items():
        if not _CASE_NAME.fullmatch(name):
            raise cases.error(name, f"the case name {quoted(name)} must be at most 100 letters, digits and _ . + = -")
        if name in (*REPRO_KEYS, *SCRIPT_KEYS) and not isinstance(value, dict):
            raise cases.error(name, f"{name} would be read as a case here: move it above [tool.kernrepro.cases]")
    return {name: cases.table(name).only(CASE_KEYS, f"in the case {name}") for name in cases.data}


def _case(name: str, table: Table, keys: frozenset[str]) -> Case:
    role = table.text("role", "bug").strip().lower()
    if role not in _ROLES:
        raise table.error("role", f"unknown role {quoted(role)}: {suggest(role, _ROLES)}")
    return Case(
        name,
        args=_args(table),
        env=_env(table.table("env")),
        role=cast(Role, role),
        requires=_condition(table.table("requires"), keys),
        dependencies=_dependencies(table),
        timeout=table.seconds("timeout"),
        line=table.block.line_of(table.place),
    )


def _args(case: Table) -> tuple[str, ...]:
    if not isinstance(case.data.get("args"), str):
        return case.texts("args")
    try:
        return tuple(shlex.split(case.text("args")))
    except ValueError as error:
        raise case.error("args", f"args cannot be split into words ({error}): write a list") from None


def _env(table: Table) -> dict[str, str]:
    for name in table.data:
        if not name or "=" in name or "\0" in name:
            raise table.error(name, f"{quoted(name)} cannot be the name of an environment variable")
    return {
        name: str(value).lower() if isinstance(value, bool) else table.text(name) for name, value in table.data.items()
    }


def _condition(table: Table, keys: frozenset[str]) -> Condition:
    condition: dict[str, tuple[str, ...]] = {}
    for written in table.data:
        key = written if written in keys else canonical(written)
        if key not in keys:
            rule = "must be among the dependencies" if table.block.first else 'takes a version, such as ">=1.2"'
            advice = f"{suggest(key, sorted(keys))} (a distribution {rule})"
            raise table.error(written, f"unknown condition key {quoted(written)}: {advice}")
        if key in condition:
            raise table.error(written, f"the condition key {key} is given twice; keep one")
        condition[key] = tuple(value.strip() for value in table.texts(written))
        if not condition[key] or not all(condition[key]):
            raise table.error(written, f"{key} is empty, so the condition could never hold: give it a value")
        for value in condition[key]:
            _check_value(table, written, value)
    return condition


def _check_value(table: Table, written: str, value: str) -> None:
    key = written.lower()
    if key not in conditions.NAME_KEYS:
        try:
            versions.clauses(value)
        except ValueError as error:
            raise table.error(written, f"{written} = {quoted(value)} cannot be compared: {error}") from None
    elif value[0] in "<>=!~" or (key != "device" and "," in value):
        raise table.error(written, f"{key} takes a name, a glob or a list of them, not {quoted(value)}")
    elif key == "mode" and value not in _MODES and not any(conditions.accepts(key, value, mode) for mode in _MODES):
        raise table.error(written, f"unknown mode {quoted(value)}: {suggest(value, _MODES)}")


def read_entry(table: Table, names: list[str] | None, keys: frozenset[str]) -> Entry:
    """Read an `xfail` table. `names` lists the cases that it may name, and `keys` those of its conditions."""
    covered = table.texts("cases")
    for name in covered:
        if names is not None and name not in names:
            raise table.error("cases", f"there is no case {quoted(name)}: {suggest(name, names)}")
    if "cases" in table.data and not covered:
        raise table.error("cases", "cases is empty: name some, or leave it out to cover the bug cases")
    if table.data.get("fixed") is True or not all(each.data for each in table.tables("fixed")):
        raise table.error("fixed", 'fixed must say where, as in fixed = { triton = ">=3.1" }')
    return Entry(
        _signature(table),
        when=_condition(table.table("when"), keys),
        fixed=tuple(_condition(each, keys) for each in table.tables("fixed")),
        cases=covered,
        flaky=table.flag("flaky"),
        line=table.block.line_of(table.place),
    )


def _signature(table: Table) -> Signature:
    for pattern in (patterns := table.texts("match")):
        if reason := regex_problem(pattern):
            raise table.error("match", f"match = {quoted(pattern)} {reason}")
    signature = Signature(patterns, _raises(table), _signal(table), _exit(table), table.flag("hang"))
    if not (signature.match or signature.raises or signature.signal or signature.exit or signature.hang):
        raise table.error("match", "an xfail entry must say how it fails: give match, raises, signal, exit or hang")
    endings = [key for key in ("hang", "signal", "exit") if getattr(signature, key)]
    if len(endings) > 1:
        raise table.error(endings[1], f"no run ends with both {endings[0]} and {endings[1]}: write an entry for each")
    return signature


def _raises(table: Table) -> str | None:
    if "raises" not in table.data:
        return None
    name = table.text("raises").strip()
    if not all(part.isidentifier() for part in name.split(".")):
        raise table.error("raises", f"raises takes a class name, not {quoted(name)}: the message goes in match")
    return name


def _signal(table: Table) -> str | None:
    if "signal" not in table.data:
        return None
    text = table.text("signal").strip().upper()
    try:
        number, name = text.removeprefix("-"), f"SIG{text.removeprefix('SIG')}"
        return (signal.Signals(int(number)) if number.isdigit() else signal.Signals[name]).name
    except (KeyError, ValueError):
        usual = ("SIGABRT", "SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGTRAP", "SIGKILL")
        raise table.error("signal", f"unknown signal {quoted(text)}: {suggest(text, usual)}") from None


def _exit(table: Table) -> int | None:
    if "exit" not in table.data:
        return None
    text = table.text("exit").strip()
    if not re.fullmatch("[0-9]{1,3}", text) or not 0 < int(text) < 256 or int(text) == EXIT_SKIP:
        raise table.error(
            "exit", f"exit must be a failing status from 1 to 255 other than {EXIT_SKIP}; for a crash, give signal"
        )
    return int(text)

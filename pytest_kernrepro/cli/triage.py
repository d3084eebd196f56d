"""Read the log of a failure, and tell whether the machine or a compiler bug is at fault. If a reproducer has the same
signature, show its latest verdicts and its workarounds."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

from pytest_kernrepro.cli import options
from pytest_kernrepro.cli.table import Page
from pytest_kernrepro.engine.lookup import whole_corpus
from pytest_kernrepro.files.text import MIB, read_bytes
from pytest_kernrepro.history import folder, latest
from pytest_kernrepro.history.display import in_words, minute, shown_verdict, with_configs
from pytest_kernrepro.history.records import OBSERVED, ResultRef
from pytest_kernrepro.history.timeline import place_of
from pytest_kernrepro.logs.triage import Known, triage_file
from pytest_kernrepro.model import Case, KernreproError

MAX_LOG = 64 * MIB
_HEADINGS = {
    "machine": "machine: the machine or its installation is at fault, not a compiler",
    "bug": "bug: a fault of the compiler or the framework, not of the machine",
    "unknown": "unknown: this log does not show whether the machine or a bug is at fault",
}
_NEXT = (
    "Run `kernrepro doctor` on that machine. If it is healthy, save the script as a reproducer with `kernrepro add`."
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="LOG", help="a log file, or - for standard input")
    options.add(parser, "matrix", "results", "json")


def run(args: argparse.Namespace) -> int:
    data = _read(args.log)
    repros, problems = whole_corpus(options.matrix(args))
    found = triage_file(data, repros)
    for problem in (*problems, *found.problems):
        options.progress("triage")(f"left out {problem}")
    history = folder.load(options.results(args)) if found.known else None
    cells = latest.cells(history) if history else []
    facts = {
        "class": found.kind,
        "lines": list(found.lines),
        "fault": found.fault and found.fault.name,
        "meaning": found.fault.meaning if found.fault else "",
        "remedy": found.fault.remedy if found.fault else "" if found.known else _NEXT,
        "known": [_known_bug(each, history, cells) for each in found.known if history],
        "similar": list(found.similar),
    }
    if args.json:
        options.print_json(facts)
    else:
        _print(facts)
    return 0


def _read(name: str) -> bytes:
    if name != "-":
        return read_bytes(Path(name), MAX_LOG)
    if len(data := sys.stdin.buffer.read(MAX_LOG + 1)) > MAX_LOG:
        raise KernreproError(f"standard input is larger than the limit of {MAX_LOG // MIB} MiB: pass the failing part")
    return data


def _known_bug(known: Known, history: folder.History, cells: list[latest.Cell]) -> dict[str, Any]:
    repro = known.repro
    own = [cell for cell in cells if cell.ref.state.repro == repro.id]
    states = [cell.ref.state for cell in own]  # The cases of a test file are known only from its results.
    covered = {state.case for state in states if known.entry.covers(Case(state.case, role=state.role))}
    workarounds = [case for case in repro.cases if case.role == "workaround"]
    observed = [cell.ref for cell in own if cell.ref.state.case in covered and cell.ref.state.verdict in OBSERVED]
    proven = [ref for ref in latest.proven_workarounds(own) if place_of(history, ref.batch)[2] != "compile"]
    proven_on = {c.name: [ref.batch.stack for ref in proven if ref.state.case == c.name] for c in workarounds}
    return {
        "repro": repro.id,
        "title": repro.title,
        "url": repro.url,
        "when": in_words(known.entry.when),
        "fixed": [in_words(each) for each in known.entry.fixed],
        "status": [_status(history, ref) for ref in observed],
        "workarounds": [
            {"case": c.name, "command": c.command(repro.path.name), "proven_on": proven_on[c.name]} for c in workarounds
        ],
    }


def _status(history: folder.History, ref: ResultRef) -> dict[str, str]:
    state, batch = ref.state, ref.batch
    build = {"build": history.label(batch.build), "mode": place_of(history, batch)[2]}
    result = {"case": state.case, "stack": batch.stack, "verdict": state.verdict}
    return {**result, **build, "time": minute(batch.time), "configs": state.configs}


def _print(facts: dict[str, Any]) -> None:
    page = Page()
    page.heading(_HEADINGS[facts["class"]])
    page.say(*facts["lines"] or ["The log holds no message. Capture stderr too, with 2>&1."])
    page.say(*(f"{key.capitalize()}: {facts[key]}" for key in ("meaning", "remedy") if facts[key]))
    for known in facts["known"]:
        page.heading(f"Known: {known['repro']}")
        page.say(*_describe(known))
        page.table(("case", "stack", "verdict", "build", "time"), map(_status_row, known["status"]))
    if facts["similar"]:
        page.say(f"Not a known bug, but the log holds a part of the signature of {', '.join(facts['similar'])}.")
    elif not facts["known"] and facts["class"] != "machine":
        page.say("No reproducer in the corpus has this signature.")


def _status_row(status: dict[str, str]) -> tuple[str, ...]:
    verdict = with_configs(shown_verdict(status["verdict"], status["mode"]), status["configs"])
    return status["case"], status["stack"], verdict, status["build"], status["time"]


def _describe(known: dict[str, Any]) -> list[str]:
    lines = [known["title"], known["url"], known["when"] and f"Fails with: {known['when']}"]
    lines.append(f"Fixed with: {'; or '.join(known['fixed'])}" if known["fixed"] else "No fix is known.")
    for each in known["workarounds"]:
        proof = f"right values on {', '.join(each['proven_on'])}" if each["proven_on"] else "not yet verified by a run"
        lines.append(f"Workaround {each['case']}: {each['command']} ({proof})")
    return [*filter(None, lines), *([] if known["status"] else ["The results folder has no verdict on it."])]

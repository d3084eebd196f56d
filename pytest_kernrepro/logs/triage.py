"""Says what a log shows: a sick machine, a known bug, a new one, or nothing that we recognise."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pytest_kernrepro.files.text import decode
from pytest_kernrepro.logs.condense import SMALL, condensed
from pytest_kernrepro.logs.excerpt import FAILURE_PATTERNS, MAX_LINES, causes, identifying_lines
from pytest_kernrepro.logs.faults import Fault, classify, wanted_texts
from pytest_kernrepro.logs.generic import identifies
from pytest_kernrepro.logs.pasted import loosened, repair, squashed
from pytest_kernrepro.logs.wanted import Wanted
from pytest_kernrepro.model import Entry, KernreproError, Repro, Signature
from pytest_kernrepro.rules.log_lines import crash_frames, last_exception, read
from pytest_kernrepro.rules.signature import found


@dataclass(frozen=True)
class Known:
    repro: Repro
    entry: Entry


@dataclass(frozen=True)
class Triage:
    kind: Literal["machine", "bug", "unknown"]
    lines: tuple[str, ...]
    fault: Fault | None
    known: tuple[Known, ...]  # the likeliest first: two scripts may show one bug
    similar: tuple[str, ...]  # reproducers of whose signature the log matches only the first pattern
    problems: tuple[str, ...] = ()  # entries that were left out, and why


class _Log:
    def __init__(self, pasted: str, may_be_wrapped: bool) -> None:
        self.text = repair(pasted, may_be_wrapped)
        self.lines = read(self.text)
        end = last_exception(self.lines)
        self.ending = [line.text for line in self.lines[end:]] if end is not None else []
        self.fault = classify(self.text, hints=True) or self._missing_module()

    @cached_property
    def squashed(self) -> str:
        return squashed(self.text)

    @cached_property
    def complaints(self) -> str:
        """Return the lines about the failure, as opposed to what the script printed on its way there."""
        return "\n".join([*causes(self.lines), *self.ending, self.fault.line if self.fault else ""])

    def matches(self, pattern: str) -> bool:
        return bool(found(pattern, self.text)) or _loosely(pattern, self.squashed)

    def _missing_module(self) -> Fault | None:
        if not self.ending or not self.ending[0].startswith("ModuleNotFoundError"):
            return None
        remedy = "Install it into the Python that ran the script."
        return Fault("missing-module", "machine", "A Python package is not installed.", remedy, self.ending[0])


def triage_file(data: bytes, repros: Sequence[Repro]) -> Triage:
    """Triage the content of a log file, of which a large one is first cut down to the parts that matter."""
    if len(data) <= SMALL:
        return triage(decode(data), repros)
    patterns = {pattern for repro in repros for entry in repro.entries for pattern in entry.signature.match}
    regexes = [Wanted.regex(pattern) for pattern in (*FAILURE_PATTERNS, *sorted(patterns))]
    # A signature also counts where a prefix or other quotes keep its regex from matching.
    loose = [Wanted(each.parts) for each in regexes[len(FAILURE_PATTERNS) :] if each.parts]
    return triage(condensed(data, [*wanted_texts(), *regexes, *loose]), repros, may_be_wrapped=False)


def triage(pasted: str, repros: Iterable[Repro], *, may_be_wrapped: bool = True) -> Triage:
    log = _Log(pasted, may_be_wrapped)
    first_matched, all_matched, problems = _candidates(repros, log)
    # One bug can change how it ends, so another ending only counts against an entry when a rival has the right one.
    all_matched = [each for each in all_matched if _ends_alike(each.entry.signature, log)] or all_matched
    best = {each.repro.id: each for each in reversed(all_matched)}
    known = tuple(sorted(best.values(), key=lambda each: (-_shared_names(each.repro, log), each.repro.id)))
    alike = (each.repro.id for each in first_matched if identifies(Signature(each.entry.signature.match[:1])))
    similar = () if known else tuple(dict.fromkeys(alike))
    fault = log.fault
    lines = identifying_lines(log.text, known[0].entry.signature.match if known else ())
    # A debugger's frames are never among the identifying lines.
    is_named = fault and (not fault.symptom or fault.line in crash_frames(log.text))
    if fault and is_named and not any(fault.line.strip(".")[:80] in line for line in lines):
        lines = (fault.line, *lines)[:MAX_LINES]
    if known:
        return Triage("bug", lines, fault if fault and fault.kind != "machine" else None, known, similar, problems)
    if fault is None or fault.kind in ("unclear", "limit"):
        return Triage("unknown", lines, fault, known, similar, problems)
    return Triage("machine" if fault.kind == "machine" else "bug", lines, fault, known, similar, problems)


def _candidates(repros: Iterable[Repro], log: _Log) -> tuple[list[Known], list[Known], tuple[str, ...]]:
    """Return the entries whose first pattern is in the log, those of which all are, and the errors."""
    first_matched, all_matched, problems = [], [], []
    for each in (Known(repro, entry) for repro in repros for entry in repro.entries):
        signature = each.entry.signature
        try:
            if identifies(signature) and log.matches(signature.match[0]) and _plausible(each.entry, log):
                first_matched.append(each)
                if all(map(log.matches, signature.match[1:])):
                    all_matched.append(each)
        except KernreproError as error:
            problems.append(f"{each.repro.path}:{each.entry.line}: {error}")
    return first_matched, all_matched, tuple(problems)


def _loosely(pattern: str, text: str) -> bool:
    loose = loosened(pattern)
    return bool(loose and found(loose, text))


def _plausible(entry: Entry, log: _Log) -> bool:
    """Whether a match counts. One in a progress line or in quoted source needs the log to end as the bug does."""
    patterns = entry.signature.match
    if any(found(pattern, log.complaints) or _loosely(pattern, squashed(log.complaints)) for pattern in patterns):
        return True
    if log.fault and log.fault.kind == "machine":
        return False
    printed = squashed("\n".join(line.text for line in log.lines))
    return _ends_alike(entry.signature, log) or (
        bool(log.fault and log.fault.kind == "compiler") and any(_loosely(each, printed) for each in patterns)
    )


def _ends_alike(signature: Signature, log: _Log) -> bool:
    if not log.ending:
        return True  # cut short, for all we know
    if signature.signal or signature.hang:
        return False
    return signature.raises is None or signature.raises.rpartition(".")[2] in log.ending[0]


def _shared_names(repro: Repro, log: _Log) -> int:
    """Count the script's functions, and the words in its id, that the log mentions."""
    names = {*re.findall(r"def (\w{6,})", repro.source), *re.findall(r"[^/]{3,}", repro.id)}
    return sum(squashed(name) in log.squashed for name in names)

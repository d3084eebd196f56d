"""Lists, for the search in the browser, the words by which each page can be found."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from pytest_kernrepro.dashboard import hardware
from pytest_kernrepro.dashboard.bugs import Bug
from pytest_kernrepro.dashboard.facts import Facts
from pytest_kernrepro.dashboard.names import Link
from pytest_kernrepro.history.display import one_line
from pytest_kernrepro.history.export import Plain
from pytest_kernrepro.history.records import ResultRef
from pytest_kernrepro.logs.generic import BOILERPLATE

_MOST_FAILURES = 6
_MOST_CHARACTERS = 400
_DOCSTRING_LENGTH = 2000
#: What a shell prints for each signal.
_SIGNALS = {"SIGSEGV": "Segmentation fault (core dumped) 段错误", "SIGABRT": "Aborted (core dumped)"}
#: Of this line, only the name of the pass tells one bug from another.
_FAILED_PASS = "note: Pipeline failed while executing\non 'builtin.module' operation\non 'tt.func' operation\n"
_KERNEL = re.compile(r"^[ \t]*@[\w.]*jit\b.*\n(?:[ \t]*@.*\n){0,5}[ \t]*def (\w+)", re.MULTILINE)
_KERNEL_IN_IR = re.compile(r"\btt\.func (?:public )?@(\w+)")
_LONG_NAME = re.compile(r"\b[a-z][a-z0-9]*(?:_[a-z0-9]+){2,}\b")
_URL = re.compile(r"https?://[^\s<>\"')]+")
#: The parts of a regex that are not literal text.
_WILDCARD = re.compile(r"\\[A-Za-z0-9]|(?<!\\)(?:\[(?:\\.|[^]\\])*\]|\{[\d,]*\}|\(\?.|[.|()^$+*?])")


def index(facts: Facts, kernels: Iterable[Link]) -> Plain:
    pages = [_of_bug(facts, bug) for bug in facts.bugs]
    for file in facts.test_files:
        tests = _unique(cell.ref.state.case.partition("[")[0] for cell in file.cells)
        pages.append(_page("test file", file.link, [file.id, file.repro.url, *tests]))
    pages += [_page("kernel", link, [], names=[link.title]) for link in kernels]
    return {"boilerplate": BOILERPLATE + _FAILED_PASS, "pages": pages}


def _page(kind: str, link: Link, words: Iterable[str], **lists: Iterable[str]) -> Plain:
    text = one_line(" ".join(_unique(" ".join(words).lower().split())))
    extras = {name: _unique(texts) for name, texts in lists.items()}
    return {"kind": kind, "page": link.page, "title": one_line(link.title), "text": text, **extras}


def _of_bug(facts: Facts, bug: Bug) -> Plain:
    ways: dict[object, ResultRef] = {}
    builds = set()
    for ref in (span.last for line in bug.timelines for span in reversed(line.spans)):
        if facts.bugs.shows(bug, ref.state):
            ways.setdefault((ref.batch.track, ref.state.outcome, ref.state.expected, ref.state.kernel), ref)
            builds.add(ref.batch.build)
    lines = [line for ref in islice(ways.values(), _MOST_FAILURES) for line in facts.history.line(ref).get("lines", ())]
    script = None if bug.key else bug.reproducers[0]
    about = script.docstring[:_DOCSTRING_LENGTH] if script else ""
    names = [ref.state.kernel for ref in ways.values()]
    if script:
        names += [*_KERNEL.findall(script.repro.source), *_LONG_NAME.findall(about), script.id.rpartition("/")[2]]
        names += _KERNEL_IN_IR.findall(script.held_ir)
    cases = _unique(cell.ref.state.case.partition("[")[0] for cell in bug.cells)
    words = [
        *(each.id for each in bug.reproducers),
        bug.url,
        about,
        *cases,
        *(ref.state.ending for ref in ways.values()),
    ]
    singled_out, admitted = _hardware(facts, bug, filter(None, builds))
    words += [ref.batch.track for standing in facts.standings[bug] for ref in standing.failing]
    words += [*singled_out, *admitted, *(_SIGNALS.get(ref.state.ending, "") for ref in ways.values())]
    signatures = [_literal(pattern) for entry in bug.entries for pattern in entry.signature.match]
    lines = [one_line(line, _MOST_CHARACTERS) for line in lines]
    urls = [bug.url, *_URL.findall(about)]
    return _page("bug", bug.link, words, lines=lines, signatures=signatures, names=names, urls=urls, cards=singled_out)


def _hardware(facts: Facts, bug: Bug, failing_builds: Iterable[str]) -> tuple[list[str], list[str]]:
    """Return the names of the cards that have failed or that an entry singles out, and of those that it only admits."""
    singled_out = {(b.vendor, b.device or "", b.arch or "") for b in map(facts.history.build, failing_builds) if b}
    admitted: set[tuple[str, str, str]] = set()
    for vendor, claim in ((s.vendor, claim) for s in facts.standings[bug] if s.vendor for claim in s.claims):
        cards = singled_out if any("arch" in limit for limit in claim.limits) else admitted
        cards.update((vendor, "", arch) for arch in ("", *hardware.architectures(vendor, claim.limits)))
        singled_out.update((vendor, name.strip("*"), "") for limit in claim.limits for name in limit.get("device", ()))
    return list(_names(singled_out)), list(_names(admitted))


def _names(cards: Iterable[tuple[str, str, str]]) -> Iterator[str]:
    for vendor, device, arch in sorted(cards):
        yield from (*hardware.spellings(vendor), device, *(hardware.names_of(vendor, arch) if arch else ()))


def _literal(pattern: str) -> str:
    """Return the text that a regex asks for, with a line break for each gap. No visitor's browser runs the regex."""
    return re.sub(r"\\(.)", r"\1", _WILDCARD.sub("\n", pattern)).strip("\n")


def _unique(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))

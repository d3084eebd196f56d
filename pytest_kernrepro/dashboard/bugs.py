"""Divides the results into bugs. A script is one bug, and in test files each entry and each unknown failure is one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

from pytest_kernrepro.dashboard.columns import Columns, Place
from pytest_kernrepro.dashboard.names import Link
from pytest_kernrepro.dashboard.reproducers import Reproducer
from pytest_kernrepro.history.bisections import Bisection
from pytest_kernrepro.history.display import one_line
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import Cell
from pytest_kernrepro.history.records import CLEAN, FAILING, State
from pytest_kernrepro.history.timeline import Timeline
from pytest_kernrepro.model import Case, Entry, digest
from pytest_kernrepro.rules import grouping
from pytest_kernrepro.rules.grouping import BugKey
from pytest_kernrepro.rules.signature import describe

_LONGEST_TITLE = 140


@dataclass(eq=False)
class Bug:
    """Holds one bug with the results that bear on it."""

    link: Link
    url: str = ""
    key: BugKey | None = None  # None for a script
    reproducers: list[Reproducer] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)  # of every case of a script, or of the tests that have shown it
    timelines: list[Timeline] = field(default_factory=list)  # of the same cases
    masked: list[Cell] = field(default_factory=list)  # those tests' results that show some other failure
    bisections: list[Bisection] = field(default_factory=list)

    @cached_property
    def packages(self) -> frozenset[str]:
        return frozenset().union(*(each.packages for each in self.reproducers))

    @cached_property
    def tests(self) -> int:
        return len({cell.ref.state[:2] for cell in (*self.cells, *self.masked)})

    def is_about_this_version(self, bisection: Bisection) -> bool:
        hashes = {each.line.get(key) for each in self.reproducers for key in ("hash", "former_hash")} - {""}
        return bool(hashes & {bisection.script, bisection.former_script})

    def entries_for(self, state: State) -> list[Entry]:
        """Return the entries that cover a case. An entry's own tests are the only ones that its bug holds."""
        return self.entries if self.key else [e for e in self.entries if e.covers(Case(state.case, role=state.role))]


class Bugs:
    """Holds every bug, and says which one a result shows."""

    def __init__(self, history: History, reproducers: Sequence[Reproducer], columns: Columns) -> None:
        self._history = history
        self._key_of = cache(self._find_key)
        self._reproducers = {each.id: each for each in reproducers}
        self._scripts: dict[str, Bug] = {}
        self._in_tests: dict[BugKey, Bug] = {}
        #: For each reproducer, the places whose results are left out of its bugs.
        self.left_out = {each.id: columns.beside_the_point(each) for each in reproducers}
        for each in reproducers:
            left_out: Collection[Place] = self.left_out[each.id]
            cells = [cell for cell in each.cells if not left_out or columns.of(cell).place not in left_out]
            lines = [line for line in each.timelines if line.place not in left_out]
            if each.is_test_file:
                self._add_tests(each, cells, lines)
            else:
                entries, found = list(each.repro.entries), list(each.bisections)
                self._scripts[each.id] = Bug(each.link, each.repro.url, None, [each], entries, cells, lines, [], found)
        for key, bug in list(self._in_tests.items()):
            self._finish(key, bug)

    def __iter__(self) -> Iterator[Bug]:
        return iter((*self._scripts.values(), *self._in_tests.values()))

    def of(self, state: State) -> Bug | None:
        """Return the bug of a script's result, or the one that a test's result shows."""
        key = None if state.repro in self._scripts else self._key_of(state)
        return self._in_tests.get(key) if key else self._scripts.get(state.repro)

    def in_file(self, reproducer: Reproducer) -> list[Bug]:
        if script := self._scripts.get(reproducer.id):
            return [script]
        return [bug for bug in self._in_tests.values() if reproducer in bug.reproducers]

    def link_of(self, state: State) -> Link:
        """Return the page of the result's bug, or else that of its file."""
        return bug.link if (bug := self.of(state)) else self.file_link(state.repro)

    def file_link(self, repro: str) -> Link:
        return self._reproducers[repro].link

    def shows(self, bug: Bug, state: State) -> bool:
        """Whether a result is a failure of that bug, and not of a control, a workaround or some other bug."""
        return state.verdict in FAILING | {"flaky"} and state.role == "bug" and self.of(state) is bug

    def _find_key(self, state: State) -> BugKey | None:
        if state.verdict in ("pass", "skip", "error"):
            return None
        if key := grouping.key_of(state):
            return key
        # Older results do not name their bugs.
        if state.expected and state.verdict != "changed":
            entries = self._reproducers[state.repro].repro.entries
            entry = next((entry for entry in entries if describe(entry.signature) == state.expected), None)
            return BugKey(entry.bug if entry else f"{state.repro} {state.expected}", "")
        return BugKey("", f"{state.ending} {state.failure_checksum}") if state.red else None

    def _add_tests(self, file: Reproducer, cells: Sequence[Cell], lines: Sequence[Timeline]) -> None:
        names: dict[BugKey, set[str]] = defaultdict(set)
        for state in {span.first.state for line in lines for span in line.spans}:
            if key := self._key_of(state):
                names[key].add(state.case)
        cells_of, lines_of = _by_case(cells, lines)
        entries = {BugKey(entry.bug, ""): entry for entry in file.repro.entries}
        for key in entries.keys() - names.keys():  # no test has shown it, so any that it covers may
            names[key] = {name for name in cells_of if entries[key].covers(Case(name))}
        for key, cases in sorted(item for item in names.items() if item[1]):
            bug = self._in_tests.setdefault(key, Bug(Link(f"bugs/{digest(repr(tuple(key)))[:12]}.html", ""), key=key))
            bug.reproducers.append(file)
            if key in entries:
                bug.entries = [entries[key]]
            bug.bisections += [each for each in file.bisections if each.case in cases]
            for name in sorted(cases):
                bug.timelines += lines_of[name]
                for cell in cells_of[name]:
                    state = cell.ref.state
                    is_own = state.verdict in CLEAN | {"skip", "error"} or self._key_of(state) == key
                    (bug.cells if is_own else bug.masked).append(cell)

    def _finish(self, key: BugKey, bug: Bug) -> None:
        """Give the bug its title. One without an entry is dropped once no test shows it, unless it was cured."""
        shown = (span.last for line in bug.timelines for span in line.spans if self._key_of(span.last.state) == key)
        ref = max(shown, key=lambda ref: ref.batch.time, default=None)
        is_shown = any(self._key_of(cell.ref.state) == key for cell in bug.cells)
        if not (bug.entries or is_shown) and (bug.masked or key.signature):
            del self._in_tests[key]
            return
        entry, header = next(iter(bug.entries), None), bug.reproducers[0].repro
        if entry:
            title, bug.url = (entry.title, entry.url) if entry.prefix else (header.title, header.url)
        else:
            assert ref
            title, bug.url = ref.state.bug_title, ref.state.bug_url
            if key.bug and not ref.state.bug:
                title, bug.url = header.title, header.url
        if not title and ref and ref.state.verdict != "fixed":
            first, *others = self._history.line(ref).get("lines") or [ref.state.ending]
            title = f"{first} {others[-1]}" if others and first.endswith(":") else first
        title = title or (describe(entry.signature) if entry else ref.state.expected if ref else "")
        bug.link = bug.link._replace(title=one_line(title or header.id, _LONGEST_TITLE))


def _by_case(
    cells: Iterable[Cell], lines: Iterable[Timeline]
) -> tuple[dict[str, list[Cell]], dict[str, list[Timeline]]]:
    cells_of, lines_of = defaultdict(list), defaultdict(list)
    for cell in cells:
        cells_of[cell.ref.state.case].append(cell)
    for line in lines:
        lines_of[line.case].append(line)
    return cells_of, lines_of

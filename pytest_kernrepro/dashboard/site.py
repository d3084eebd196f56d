"""Writes the pages, badges and exports."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from importlib import resources
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jinja2

from pytest_kernrepro import __version__
from pytest_kernrepro.dashboard import bugs, builds, exports, grid, names, repros
from pytest_kernrepro.dashboard.names import slug
from pytest_kernrepro.files.text import UNPRINTABLE, write_atomic
from pytest_kernrepro.history import components, export, latest, records
from pytest_kernrepro.history.compare import compare
from pytest_kernrepro.history.display import count, duration, minute, shown_verdict
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.timeline import Timeline, place_of, timelines
from pytest_kernrepro.model import KernreproError, digest
from pytest_kernrepro.rules.signature import plain

NEWS_DAYS = 7
#: A longer log shows its end in the page, and gets a file of its own.
_LOG_IN_PAGE = 8000
_MANIFEST = "kernrepro-site.json"
_GENERATOR = b'<meta name="generator" content="kernrepro">'
_REMOVABLE = re.compile(r"(?:repros|builds|logs|badges/(?:stacks|repros))/[\w.+-]+\.(?:html|txt|svg)")


def write(history: History, folder: Path, now: float, stale_before: float) -> None:
    site = _Site(history, _Output(folder), now, stale_before)
    site.write_repros()
    site.write_builds()
    site.write_exports()
    site.write_overviews()
    site.out.finish()


class _Site:
    def __init__(self, history: History, out: _Output, now: float, stale_before: float) -> None:
        self.history, self.out, self.now, self.stale_before = history, out, now, stale_before
        self.cells = latest.cells(history)
        self.stack_statuses = latest.stack_statuses(history)
        self.badge_names = sorted({name for each in self.stack_statuses for name in (each.stack, each.track)})
        self.timelines = timelines(history)
        self.periods = builds.periods(history)
        self.columns, self.rows = grid.layout(history, self.cells, self.stack_statuses, stale_before)
        self.templates = _templates(history)

    def render(self, template: str, root: str, **values: Any) -> str:
        page = self.templates.get_template(f"{template}.html").render(root=root, **values)
        return UNPRINTABLE.sub("\ufffd", page)

    def write_overviews(self) -> None:
        last = max(part.time for run in self.history.runs for part in run.shards)
        open_bugs, plots = bugs.open_bugs(self.timelines)
        values = {
            "now": self.now,
            "last": last,
            "stale_before": self.stale_before,
            "stack_statuses": self.stack_statuses,
            "badge_names": self.badge_names,
            "columns": self.columns,
            "rows": self.rows,
            "news": grid.news(self.history, self.timelines, last - NEWS_DAYS * records.DAY),
            "repeated": any(line.observed > 1 for line in self.timelines),
            "bugs": open_bugs,
            "plots": plots,
            "periods": self.periods,
        }
        for asset in (resources.files(__package__) / "static").iterdir():
            self.out.put(asset.name, asset.read_text(encoding="utf-8"))
        self.out.put(".nojekyll", "")  # or GitHub Pages leaves out the names that begin with "_"
        for page in ("bugs", "builds", "data", "index"):
            self.out.put(f"{page}.html", self.render(page, "", **values))

    def write_repros(self) -> None:
        by_repro = {repro: list(lines) for repro, lines in groupby(self.timelines, key=lambda line: line.repro)}
        for row in self.rows:
            self.out.put(f"repros/{slug(row.state.repro)}.html", self._repro(row, by_repro.get(row.state.repro, [])))

    def _repro(self, row: grid.Row, lines: list[Timeline]) -> str:
        source = self.history.source(next(cell.ref for cell in row.cells if cell.ref.state == row.state))
        order = {column.track: number for number, column in enumerate(self.columns)}
        cells = sorted(row.cells, key=lambda c: (c.ref.state.role, c.ref.state.case, order[c.ref.batch.track]))
        changes = [change for line in lines for change in line.changes if change.kind != "first good"]
        observed = [line for line in lines if line.observed]
        observed.sort(key=lambda line: (line.spans[-1].last.state.role, line.case, order[line.track]))
        results = [(cell, list(repros.failure_details(self.history, cell, lines))) for cell in cells]
        results.sort(key=lambda pair: pair[0].ref.state.verdict in records.CLEAN)
        return self.render(
            "repro",
            "../",
            row=row,
            columns=self.columns,
            source=source,
            eventful=[line for line in observed if not repros.always_clean(line)],
            clean=[line for line in observed if repros.always_clean(line)],
            changes=sorted(changes, key=lambda change: -change.after.batch.time),
            failures=[pair for pair in results if repros.has_failure(pair[1])],
            others=[pair for pair in results if not repros.has_failure(pair[1])],
            workarounds=repros.workarounds(self.history, cells, source),
            shorten=self._shorten,
        )

    def _shorten(self, log: str) -> tuple[str, str]:
        """Return the part of a log that goes in the page and, if that is not all, the file that has the whole log."""
        if len(log) <= _LOG_IN_PAGE:
            return log, ""
        name = f"logs/{digest(log)}.txt"
        # The byte order mark tells a browser the encoding, which a .txt file cannot declare.
        self.out.keep(name, "log", lambda: "\ufeff" + UNPRINTABLE.sub("\ufffd", log))
        return log[-_LOG_IN_PAGE:], name

    def write_builds(self) -> None:
        folder = resources.files(__package__) / "templates"
        sources = [(folder / f"{name}.html").read_bytes() for name in ("base", "parts", "build")]
        design = digest(repr([__version__, names.MODES, *sources]))
        for period in self.periods.values():
            fingerprint = design + builds.fingerprint(self.history, period)
            self.out.keep(f"builds/{slug(period.id)}.html", fingerprint, partial(self._build, period))

    def _build(self, period: builds.BuildPeriod) -> str:
        refs = latest.known(self.history, period.batches)
        states = [refs[key].state for key in sorted(refs)]
        return self.render(
            "build",
            "../",
            period=period,
            build=self.history.build(period.id),
            found=period.before and compare(self.history, period.before.side, period.side),
            counts=Counter(state.verdict for state in states),
            partial=sum(state.partial for state in states),
            failing=[state for state in states if state.verdict in records.FAILING | {"flaky"}],
        )

    def write_exports(self) -> None:
        status = export.status(self.history, self.cells, self.now, self.stale_before)
        changes = [export.change(self.history, change) for line in self.timelines for change in line.changes]
        self.out.put("status.json", json.dumps(status))
        self.out.put("status.csv", exports.status_csv(status["results"]))
        self.out.put("changes.json", json.dumps({"changes": changes}))
        self.out.put("changes.csv", exports.changes_csv(changes))
        for row in self.rows:
            states = [(cell.ref.batch.track, cell.ref.state) for cell in row.cells]
            self.out.put(f"badges/repros/{slug(row.state.repro)}.svg", exports.repro_badge(row.state.repro, states))
        for name in self.badge_names:
            self.out.put(f"badges/stacks/{slug(name)}.svg", self._stack_badge(name))

    def _stack_badge(self, name: str) -> str:
        """Return the badge of a track, or of a stack name, which counts the bugs on all its hardware."""
        stack_statuses = [status for status in self.stack_statuses if name in (status.stack, status.track)]
        build = self.history.build(max(stack_statuses, key=lambda status: status.run.time).build)
        mode = build.mode if build else ""
        refs = (cell.ref for cell in self.cells if name in (cell.ref.batch.stack, cell.ref.batch.track))
        own = [ref.state for ref in refs if place_of(self.history, ref.batch)[2] == mode]
        stale = all(status.stale(self.stale_before) for status in stack_statuses)
        return exports.stack_badge(f"{name} ({names.MODES[mode][0].lower()})", own, stale)


def _templates(history: History) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update(slug=slug, minute=cache(minute), day=cache(lambda time: minute(time)[:10]))
    templates.filters.update(duration=duration, count=count, shown_verdict=shown_verdict, plain=plain)
    templates.tests["web_link"] = names.is_web_link
    templates.globals.update(
        history=history,
        components=components,
        label=history.label,
        mode_of=lambda batch: place_of(history, batch)[2],
        why=partial(grid.why, history),
        timeline_blocks=repros.timeline_blocks,
        MODES=names.MODES,
        VERDICTS=names.VERDICTS,
        NEWS_DAYS=NEWS_DAYS,
        HEADLINES=grid.HEADLINES,
        RETIRED_DAYS=bugs.RETIRED_DAYS,
        SHORTEST_AXIS=bugs.SHORTEST_AXIS,
    )
    # Every reproducer's page repeats the same few fragments, and rendering them anew would double the time.
    parts: Any = templates.get_template("parts.html").module
    fragments = ("chip", "configs", "mode", "stack", "build_link", "grid_head")
    repeated = {name: cache(getattr(parts, name)) for name in fragments}
    templates.globals["parts"] = SimpleNamespace(**repeated, repro_link=parts.repro_link, squares=parts.squares)
    return templates


class _Output:
    """Remembers what it wrote, so that it can skip pages that are up to date and remove only its own files."""

    def __init__(self, folder: Path) -> None:
        index = folder / "index.html"
        if index.exists() and _GENERATOR not in index.read_bytes():
            raise KernreproError(f"{index} is not a kernrepro dashboard and would be lost: give --out another folder")
        self._folder = folder
        self._new: dict[str, str] = {}
        try:
            self._old = dict(json.loads((folder / _MANIFEST).read_bytes())["files"].items())
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            self._old = {}
        # If this run is cut short, the next one must not trust what it left.
        write_atomic(folder / _MANIFEST, json.dumps({"files": dict.fromkeys(self._old, "")}))

    def put(self, name: str, content: str) -> None:
        self.keep(name, digest(content), lambda: content)

    def keep(self, name: str, fingerprint: str, make: Callable[[], str]) -> None:
        """Make and write the file, unless it is there already with this fingerprint."""
        if fingerprint not in (self._new.get(name), self._old.get(name)) or not (self._folder / name).exists():
            write_atomic(self._folder / name, make())
        self._new[name] = fingerprint

    def finish(self) -> None:
        for name in self._old.keys() - self._new.keys():
            if _REMOVABLE.fullmatch(name):
                (self._folder / name).unlink(missing_ok=True)
        write_atomic(self._folder / _MANIFEST, json.dumps({"files": self._new}, indent=0))

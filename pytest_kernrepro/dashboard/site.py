"""Writes the whole site."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from pytest_kernrepro.dashboard import (
    ages,
    badges,
    bug_pages,
    builds,
    downloads,
    exports,
    grid,
    kernels,
    news,
    search,
    sides,
    suites,
    vendor_reports,
)
from pytest_kernrepro.dashboard.bugs import Bug
from pytest_kernrepro.dashboard.facts import Facts
from pytest_kernrepro.dashboard.names import UNSETTLED, Link, slug
from pytest_kernrepro.dashboard.output import Output
from pytest_kernrepro.dashboard.pages import Pages, as_script
from pytest_kernrepro.history import bisections, inventory
from pytest_kernrepro.history.compare import Side
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.inventory import Inventory
from pytest_kernrepro.history.records import DAY

#: The first page has rows for at most this many bugs of test files. Its search finds the others too.
_MOST_BUGS_OF_TESTS = 150


def has_findings(history: History) -> bool:
    """Whether the results hold a bisection or an inventory, which are worth a site even without verdicts."""
    return any(bisections.read(history)) or bool(_inventories(history)[0])


def write(history: History, folder: Path, now: float, stale_before: float, data_folder: Path | None) -> list[str]:
    """Write the site, and return warnings. `data_folder` holds the scripts whose withheld files are to be published."""
    out = Output(folder)
    facts = Facts(history, now, stale_before)
    inventories, warnings = _inventories(history)
    pages = Pages(facts, out, [name for name, has in (("suites", facts.test_files), ("kernels", inventories)) if has])
    rows = {bug: grid.of_bug(facts, bug) for bug in facts.bugs}
    files = suites.by_file(facts)
    warnings += _write_bugs(facts, pages, rows, files, data_folder)
    _write_builds(facts, pages)
    _write_overviews(facts, pages, rows, files)
    out.put("search-index.js", as_script("search", search.index(facts, _write_kernels(facts, pages, inventories))))
    for name, badge in badges.every(facts):
        out.put(name, badge)
    exports.write(facts, out)
    out.finish()
    return warnings


def _inventories(history: History) -> tuple[list[Inventory], list[str]]:
    found, problems = inventory.read(history)
    return [each for each in found if history.wants(each.stack)], problems


def _write_bugs(
    facts: Facts, pages: Pages, rows: Mapping[Bug, grid.Row], files: Sequence[grid.Row], data_folder: Path | None
) -> list[str]:
    published = {each: downloads.publish(facts, pages.out, each, data_folder) for each in facts.reproducers}
    for bug, row in rows.items():
        bug_pages.write_bug(facts, pages, bug, row, published)
    by_link = {row.link: row for row in files}
    for file in facts.test_files:
        bug_pages.write_test_file(facts, pages, file, by_link[file.link], published[file])
    return [
        f"{each.id}: {name} is not published, because {data_folder} does not hold it as it was when the script ran"
        for each, download in published.items()
        for name in (download.left_out if data_folder else ())
    ]


def _write_builds(facts: Facts, pages: Pages) -> None:
    """Write the page of each build, and the data with which the browser compares builds and stacks."""

    def side(name: str, results: Side) -> str:
        return as_script(name, sides.describe(facts, results))

    periods = builds.periods(facts.history)
    for id, period in periods.items():
        fingerprint, name = builds.fingerprint(facts, period), f"sides/build-{slug(id)}.js"
        pages.keep(f"builds/{slug(id)}.html", "build", fingerprint, partial(builds.contents, facts, period))
        pages.out.keep(name, pages.design + fingerprint, partial(side, name, period.side))
    for track, batches in facts.history.tracks.items():
        name = f"sides/stack-{slug(track)}.js"
        pages.out.put(name, side(name, Side(track, batches)))
    pages.out.put("sides/reproducers.js", as_script("reproducers", sides.reproducers(facts)))
    for page in ("builds", "compare"):
        pages.put(f"{page}.html", page, periods=periods)


def _write_overviews(facts: Facts, pages: Pages, rows: Mapping[Bug, grid.Row], files: list[grid.Row]) -> None:
    reports = vendor_reports.reports(facts)
    open_bugs, plots = ages.open_bugs(facts)
    for report in reports:
        since = {each.bug: each.since for each in reversed(open_bugs) if each.vendor == report.vendor}
        pages.put(f"vendors/{slug(report.vendor)}.html", "vendor", report=report, since=since, plots=plots)
    pages.put("vendors.html", "vendors", reports=reports)
    unsettled = [(bug, each) for bug, own in facts.standings.items() for each in own if each.state in UNSETTLED]
    pages.put("bugs.html", "bugs", open_bugs=open_bugs, plots=plots, unsettled=unsettled)
    pages.put("data.html", "data", stacks=badges.stack_names(facts))
    of_tests = sorted((row for bug, row in rows.items() if bug.key), key=lambda row: (*row.urgency[:2], -row.tests))
    if files:
        pages.put("suites.html", "suites", bugs=of_tests, files=files)
    shown = [*(row for bug, row in rows.items() if not bug.key), *of_tests[:_MOST_BUGS_OF_TESTS]]
    last = max(shard.time for run in facts.history.runs for shard in run.shards)
    pages.put(
        "index.html",
        "index",
        reports=reports,
        rows=[*sorted(shown, key=lambda row: row.urgency), *suites.in_a_few_rows(facts, files)],
        unlisted=len(of_tests[_MOST_BUGS_OF_TESTS:]),
        last=last,
        recent=news.since(facts, last - news.DAYS * DAY),
        repeated=any(line.observed > 1 for line in facts.timelines),
    )


def _write_kernels(facts: Facts, pages: Pages, inventories: Sequence[Inventory]) -> list[Link]:
    overviews, of_kernels = kernels.tables(facts.history, inventories)
    if overviews:
        pages.put("kernels.html", "kernels", tables=overviews, kernel=None)
    for link, tables in of_kernels.items():
        pages.put(link.page, "kernels", tables=tables, kernel=link.title)
    return list(of_kernels)

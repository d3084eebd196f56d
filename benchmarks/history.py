"""Times the queries and the dashboard on an invented history of one million results.

    python benchmarks/history.py [--suite] [--nights N] [--build-every 7] [--keep DIR]

The peer is a bare `json.loads` pass over the same files: the least that a tool without an index would have to do.
The browser row needs Playwright and a `chromium` on the PATH.
"""

from __future__ import annotations

import argparse
import dataclasses
import importlib
import importlib.util
import math
import random
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import timing

from pytest_kernrepro.cli.table import Page
from pytest_kernrepro.history.display import iso
from pytest_kernrepro.history.records import DAY
from pytest_kernrepro.history.writer import RunWriter
from pytest_kernrepro.model import Build, Mode, Observation, Result, Script, Verdict

CASES = 500
TESTS_IN_A_FILE, TEST_FILES, BUGS_OF_TESTS = 100, 200, 80
STACKS: dict[str, tuple[str, Mode]] = {
    **{vendor: (vendor, "device") for vendor in ("nvidia", "amd", "metax", "ascend", "spacemit")},
    "sm61": ("nvidia", "compile"),
    "gfx942": ("amd", "compile"),
    "cpu": ("cpu", "interpret"),
}
PACKAGES = {f"package-{number}": f"1.{number}.0" for number in range(150)}
FRAMES = "".join(f'  File "/site-packages/triton/compiler/stage{n}.py", line {n}, in lower\n' for n in range(40))
PEER = (
    "import json, pathlib, sys\nfor p in pathlib.Path(sys.argv[1]).glob('*.jsonl'):\n for l in p.open(): json.loads(l)"
)


class Farm:
    """Eight stacks and 500 reproducers. A fifth fail, and each new build fixes or breaks a few."""

    size = CASES  # of one night on one stack

    def __init__(self, folder: Path, nights: int, build_every: int) -> None:
        self.folder, self.build_every = folder, build_every
        self.start = time.time() - nights * DAY - 3600
        self.random = random.Random(1)
        self.broken = {stack: set(self.random.sample(range(CASES), CASES // 5)) for stack in STACKS}
        self.scripts = [
            Script(f"suite{n % 20}/bug_{n}", f"Invented bug {n}", "", f"# {n}\n" + "x = 1\n" * 300, f"{n:016x}")
            for n in range(CASES)
        ]

    def night(self, night: int) -> None:
        """Each stack writes its own file, as separate runners would."""
        when = iso(self.start + night * DAY)
        for stack, (vendor, mode) in STACKS.items():
            packages = {**PACKAGES, "triton": f"3.{night // self.build_every}.0"}
            build = Build(vendor, mode, arch=stack, python="3.11.9", packages=packages)
            if night % self.build_every == 0:
                self.broken[stack] ^= set(self.random.sample(range(CASES), min(self.build_every, 5)))
            writer = RunWriter(self.folder, run_id=f"night-{night}")
            for script, case, bug in self.cases():
                result = Result(script.id, case, stack, build.id, "pass", time=when, script=script.hash, runs=1)
                writer.add(self.observed(result, bug), build, script)
            writer.close(True)

    def cases(self) -> Iterator[tuple[Script, str, int | None]]:
        """Yield each case with the number of the bug that it can show."""
        return ((script, "default", number) for number, script in enumerate(self.scripts))

    def observed(self, result: Result, number: int | None) -> Result:
        luck = self.random.random()
        if luck < 0.002:
            return dataclasses.replace(result, verdict="error", reason="the device stopped answering")
        if number is None or luck > 0.003 and number not in self.broken[result.stack]:
            return dataclasses.replace(result, observation=Observation(exit=0, duration=luck))
        verdict: Verdict = "xfail" if luck > 0.003 else "flaky"
        line = f"LLVM ERROR: Cannot select: intrinsic {number}"
        log = f"{FRAMES}{line}\n#0 0x7f{self.random.getrandbits(40):010x} in abort\n"
        seen = Observation(signal="SIGABRT", log=log, duration=luck)
        return dataclasses.replace(
            result, verdict=verdict, entry=0, expected="SIGABRT", lines=(line,), observation=seen
        )


class Suite(Farm):
    """Eight stacks and 20,000 tests in 200 files. A quarter of the tests can show one of 80 bugs."""

    size = TEST_FILES * TESTS_IN_A_FILE

    def cases(self) -> Iterator[tuple[Script, str, int | None]]:
        for file, script in enumerate(self.scripts[:TEST_FILES]):
            for test in range(TESTS_IN_A_FILE):
                bug = file % BUGS_OF_TESTS if test % 4 == 0 else None
                yield script, f"test_op{test % 4}[float16-{test}-4096]", bug

    def observed(self, result: Result, number: int | None) -> Result:
        result = super().observed(result, number)
        if not result.expected:
            return result
        return dataclasses.replace(result, bug=f"bug{number}", bug_title=f"Invented bug {number}")


def measure(name: str, target: str, *arguments: object) -> tuple[str, ...]:
    cost = timing.run(arguments, Path.cwd(), statuses=(0, 1) if "diff" in arguments else (0,))
    return name, f"{cost.seconds:.2f}", f"{cost.cpu_seconds:.2f}", f"{cost.mebibytes:.0f}", target


def in_browser(page: Path) -> tuple[str, ...]:
    """From the start of navigation until the grid is painted with its filters working. CPU: the page's thread."""
    name, chromium = "grid usable in Chromium", shutil.which("chromium")
    if not chromium or not importlib.util.find_spec("playwright"):
        return name, "not run", "", "", "1 s"
    with importlib.import_module("playwright.sync_api").sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        tab.goto(page.with_name("icon.svg").as_uri())  # starts the renderer
        devtools = tab.context.new_cdp_session(tab)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
        tab.goto(page.as_uri())
        painted = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
        wall = tab.evaluate(painted) / 1000
        metrics = {each["name"]: each["value"] for each in devtools.send("Performance.getMetrics")["metrics"]}
        return name, f"{wall:.2f}", f"{metrics['ThreadTime']:.2f}", "", "1 s"


def benchmark(folder: Path, kind: type[Farm], nights: int, build_every: int) -> None:
    results, site = folder / "results", folder / "site"
    farm = kind(results, nights, build_every)
    for night in range(nights):
        farm.night(night)

    def kernrepro(name: str, target: str, *arguments: object) -> tuple[str, ...]:
        return measure(name, target, "-m", "pytest_kernrepro", *arguments, "--results", results)

    rows = [
        measure("peer: json.loads of every line", "", "-c", PEER, results),
        kernrepro("first dashboard, no index", "25 s, 200 MB", "dashboard", "--out", site),
    ]
    index = results / ".cache" / "index"
    yesterday = index.read_bytes()
    farm.night(nights)
    rows.append(kernrepro("status after one more night", "1 s", "status"))
    index.write_bytes(yesterday)
    rows.append(kernrepro("dashboard after one more night", "5 s", "dashboard", "--out", site))
    rows.append(kernrepro("diff", "", "diff"))
    rows.append(kernrepro("log of one reproducer", "", "log", farm.scripts[0].id))
    rows.append(in_browser(site / "index.html"))

    def mebibytes(pattern: str) -> str:
        return f"{sum(path.stat().st_size for path in results.glob(pattern)) / 2**20:.0f} MiB"

    page = Page()
    page.say(
        f"{nights * farm.size * len(STACKS):,} results, a new build on each stack every {build_every} nights",
        f"result files {mebibytes('*.jsonl')}, texts {mebibytes('texts/*/*')}, index {mebibytes('.cache/*')}",
    )
    page.table(("Step", "Wall (s)", "CPU (s)", "Peak (MiB)", "Target"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--suite", action="store_true", help="run 20,000 tests each night, and not 500 reproducers")
    parser.add_argument("--nights", type=int, help="default: as many as make a million results")
    parser.add_argument("--build-every", type=int, default=7, metavar="NIGHTS")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="an empty folder to leave the history and the site in")
    args = parser.parse_args()
    kind = Suite if args.suite else Farm
    nights = args.nights or math.ceil(1_000_000 / kind.size / len(STACKS))
    with tempfile.TemporaryDirectory() as scratch:
        benchmark((args.keep or Path(scratch)).resolve(), kind, nights, args.build_every)


if __name__ == "__main__":
    main()

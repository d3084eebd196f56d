"""Runs the same scripts through kernrepro, lit, pytest-forked and a bare fork loop, in turn, several times.

    pip install --target /tmp/peers lit==23.1.8 pytest-forked==1.7.5 pytest==8.4.2
    python benchmarks/throughput.py --peers /tmp/peers [--device nvidia] [--kind jax] [--workers 1 2]

Each time is for the whole command. Every runner starts with an empty kernel cache for every case.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import timing
import workloads

from pytest_kernrepro.cli.table import Page

_LIT_CONFIG = """\
import os, lit.formats
config.name, config.suffixes, config.test_format = "cases", [".py"], lit.formats.ShTest()
config.environment = dict(os.environ)
"""
_FORKED_TEST = """\
import os, runpy, pytest, {imports}

@pytest.mark.parametrize("name", {names})
def test_script(name):
    os.environ["TRITON_CACHE_DIR"] += "/" + name
    runpy.run_path("repros/" + name, run_name="__main__")
"""
_ENV = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
RUNNERS = ("kernrepro", "lit", "pytest-forked", "floor")


@dataclass(frozen=True)
class Work:
    kind: str
    device: str
    count: int
    workers: int


def lay_out(work: Work, folder: Path, before: str = "", after: str = "") -> list[str]:
    """One copy of the scripts, and beside it what each runner needs."""
    scripts = workloads.scripts(work.kind, work.count, before, after)
    (folder / "repros").mkdir()
    for name, source in scripts.items():
        (folder / "repros" / name).write_text(f"# RUN: env TRITON_CACHE_DIR=%t.cache {sys.executable} %s\n{source}")
    (folder / "repros" / "lit.cfg").write_text(_LIT_CONFIG)
    slots = "" if work.device == "cpu" else f", slots: {work.workers}"
    (folder / "matrix.yaml").write_text(f"version: 1\nstacks:\n  it: {{vendor: {work.device}{slots}}}\n")
    imports = ", ".join(workloads.IMPORTS[work.kind])
    (folder / "test_forked.py").write_text(_FORKED_TEST.format(imports=imports, names=list(scripts)))
    return [f"repros/{name}" for name in scripts]


def _xdist(work: Work) -> list[object]:
    return ["-p", "xdist.plugin", "-n", work.workers] if work.workers > 1 else []


def time_kernrepro(work: Work, folder: Path) -> float:
    ours = ["-p", "pytest_kernrepro.plugin", "--kernrepro-device=it"]
    return timing.run(["-m", "pytest", *ours, *_xdist(work), "repros"], folder, _ENV, f"{work.count} passed").seconds


def time_once(runner: str, work: Work, peers: Path) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        scripts = lay_out(work, folder)
        if runner == "kernrepro":
            return time_kernrepro(work, folder)
        env = dict(_ENV, TRITON_CACHE_DIR=f"{folder}/cache", XLA_PYTHON_CLIENT_PREALLOCATE="false")
        if work.device == "cpu":
            env.update(KERNREPRO_DEVICE="cpu", TRITON_INTERPRET="1", JAX_PLATFORMS="cpu", CUDA_VISIBLE_DEVICES="")
        if runner == "floor":
            floor = Path(__file__).with_name("floor.py").resolve()
            return timing.run(
                [floor, work.workers, ",".join(workloads.IMPORTS[work.kind]), *scripts], folder, env
            ).seconds
        env["PYTHONPATH"] = str(peers)
        if runner == "lit":
            lit = ["-c", "from lit.main import main; main()", f"-j{work.workers}", "repros"]
            return timing.run(lit, folder, env, f"Passed: {work.count} ").seconds
        forked = ["-m", "pytest", "-p", "pytest_forked", "--forked", *_xdist(work), "test_forked.py"]
        return timing.run(forked, folder, env, f"{work.count} passed").seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", type=Path, required=True, help="the folder that lit and pytest-forked are in")
    parser.add_argument("--device", default="cpu", help="a vendor")
    parser.add_argument("--kind", choices=list(workloads.IMPORTS), default="triton")
    parser.add_argument("--cases", type=int, help="default: 100 for Triton on the CPU, and else 40")
    parser.add_argument("--workers", type=int, nargs="+", default=[1], help="on a device, also its slots")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--runners", nargs="+", choices=RUNNERS, default=RUNNERS)
    sample = "give the other runners only the first N cases, and scale their times up; fair where they have no start-up"
    parser.add_argument("--peer-cases", type=int, metavar="N", help=sample)
    args = parser.parse_args()
    count = args.cases or workloads.usual_count(args.kind, args.device)
    page = Page(as_markdown=True)
    for workers in args.workers:
        work = Work(args.kind, args.device, count, workers)
        times: dict[str, list[float]] = {runner: [] for runner in args.runners}
        for _ in range(args.rounds):
            for runner, seconds in times.items():
                given = count if runner == "kernrepro" else args.peer_cases or count
                seconds.append(time_once(runner, replace(work, count=given), args.peers.resolve()) * count / given)
        ours = statistics.median(times[args.runners[0]])
        page.heading(f"{count} {args.kind} cases on {args.device}, {workers} at a time, {args.rounds} rounds")
        page.table(
            ("Runner", "Seconds", f"Times {args.runners[0]}"),
            [(name, timing.spread(all_), f"{statistics.median(all_) / ours:.2f}") for name, all_ in times.items()],
        )


if __name__ == "__main__":
    main()

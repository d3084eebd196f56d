"""Times what kernrepro adds around the cases: one verdict, collection, an unrelated pytest run, and `--help`.

python benchmarks/overhead.py
"""

from __future__ import annotations

import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import timing
import workloads

from pytest_kernrepro.cli.table import Page

Row = tuple[str, str, str, str, str]

_HEADER = """\
# /// script
# dependencies = ["torch", "triton"]
#
# [tool.kernrepro]
# title = "Invented bug {number}"
#
# [[tool.kernrepro.xfail]]
# when = {{ vendor = "metax", sdk = "<3.{number}" }}
# match = 'failed to legalize operation number {number}'
# fixed = {{ triton = ">=3.{number}" }}
# ///
"""


def beside(
    name: str, ours: Callable[[], timing.Cost], peer: str, theirs: Callable[[], timing.Cost], rounds: int
) -> Row:
    """The two take turns, after one run each that fills the disk's cache."""
    pairs = [(ours().seconds, theirs().seconds) for _ in range(rounds + 1)][1:]
    mine, other = zip(*pairs, strict=True)
    added = statistics.median(one - two for one, two in pairs)
    return name, timing.spread(mine, 3), peer, timing.spread(other, 3), f"{added:+.3f} s"


def one_case(folder: Path) -> Row:
    ((name, source),) = workloads.scripts("triton", 1).items()
    (folder / name).write_text(source)
    env = {"KERNREPRO_DEVICE": "cpu", "TRITON_INTERPRET": "1"}
    return beside(
        "kernrepro run script.py",
        lambda: timing.run(["-m", "pytest_kernrepro", "run", name, "--device=cpu"], folder, expect="1 passed"),
        "python script.py",
        lambda: timing.run([name], folder, env),
        rounds=9,
    )


def unrelated_run(folder: Path) -> Row:
    (folder / "test_other.py").write_text("def test_other():\n    pass\n")
    pytest = ["-m", "pytest", "test_other.py"]
    return beside(
        "An unrelated pytest run",
        lambda: timing.run(pytest, folder, expect="kernrepro"),
        "the same, with the plugin blocked",
        lambda: timing.run([*pytest, "-p", "no:pytest_kernrepro.plugin"], folder),
        rounds=31,
    )


def help_text(folder: Path) -> Row:
    return beside(
        "kernrepro --help",
        lambda: timing.run(["-m", "pytest_kernrepro", "--help"], folder),
        "python -c pass",
        lambda: timing.run(["-c", "pass"], folder),
        rounds=21,
    )


def collection(folder: Path) -> Row:
    """No stack could start here: their Python does not exist."""
    source = workloads.scripts("triton", 1)["case_000.py"]
    stacks = "".join(f"  stack{n}: {{vendor: cpu, python: /nowhere}}\n" for n in range(4))
    costs = {}
    for count in (500, 5000):
        corpus = folder / f"corpus{count}"
        for number in range(count):
            path = corpus / "repros" / f"suite{number // 100}" / f"bug_{number}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(_HEADER.format(number=number) + source)
        (corpus / "matrix.yaml").write_text(f"version: 1\nstacks:\n{stacks}")
        command = ["-m", "pytest", "--kernrepro-device=stack*", "--collect-only", "-q"]
        costs[count] = [timing.run(command, corpus, expect=f"{4 * count} tests collected") for _ in range(5)]
    few, many = ([cost.seconds for cost in costs[count]] for count in costs)
    growth = f"{statistics.median(many) / statistics.median(few):.1f} times"
    name = f"Collecting 5,000 reproducers on 4 stacks, in {max(cost.mebibytes for cost in costs[5000]):.0f} MiB"
    return name, timing.spread(many, 3), "500 of them", timing.spread(few, 3), growth


def main() -> None:
    rows = []
    for benchmark in (one_case, unrelated_run, help_text, collection):
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(benchmark(Path(scratch)))
    Page(as_markdown=True).table(("Work", "Seconds", "Beside", "Seconds", "Difference"), rows)


if __name__ == "__main__":
    main()

"""Times the grouping of a suite's failures into bugs, and the commands on them, for suites of several sizes.

    python benchmarks/bugs.py [--tests 5000 20000]

The results are invented: 40 files, in which half the tests fail, with one of five bugs each. Which tests fail is
random, so that few globs fit. The peer is a bare `json.loads` pass over the result file.
"""

from __future__ import annotations

import argparse
import random
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import timing

from pytest_kernrepro import corpus
from pytest_kernrepro.cli.table import Page
from pytest_kernrepro.corpus.outside import Ids
from pytest_kernrepro.engine.testbugs import with_bug
from pytest_kernrepro.engine.testfiles import OneTest
from pytest_kernrepro.history.writer import RunWriter
from pytest_kernrepro.model import Build, Observation, Result

FILES = 40
BUILD = Build("cpu", "interpret", packages={"triton": "3.6.0"})
BUGS = ("fuse", "lower", "tile", "pipeline", "vectorise")
FRAMES = "".join(f'  File "/site-packages/triton/stage{n}.py", line {n}, in lower\n    go()\n' for n in range(20))
PEER = "import glob, json\nfor line in open(glob.glob('results/*.jsonl')[0]): json.loads(line)"


def invent(folder: Path, tests: int) -> float:
    """Write the suite and its results, and return the processor seconds that naming their bugs took."""
    (folder / "pytest.ini").touch()
    writer, ids = RunWriter(folder / "results"), Ids(folder / "repros", folder / "results")
    chance, seconds, in_file = random.Random(0), 0.0, tests // FILES
    for number in range(FILES):
        path = folder / f"test_{number}.py"
        path.write_text("import pytest\ndef test_op(rows, columns, dtype): pass\n")
        repro = corpus.load(path, ids.of(path, claim=True))
        script = corpus.script_of(repro, corpus.files_of(repro))
        for index in range(in_file):
            rows, columns, dtype = index // 20, index // 2 % 10, ("f16", "f32")[index % 2]
            test = OneTest(f"test_op[{rows}-{columns}-{dtype}]", variants=in_file)
            result = Result(repro.id, test.name, "cpu", BUILD.id, "pass", script=script.hash, runs=2)
            if chance.random() < 0.5:
                text = f"cannot {chance.choice(BUGS)} tensor<{rows}x{columns}x{dtype}> at {index}"
                log = f"Traceback (most recent call last):\n{FRAMES}RuntimeError: {text}\n"
                seen = Observation(exit=1, exception=("builtins.RuntimeError",), message=text, log=log)
                began = time.process_time()
                result = with_bug(replace(result, verdict="fail", observation=seen), repro, test)
                seconds += time.process_time() - began
            writer.add(result, BUILD, script)
    writer.close(False, finished=True)
    return seconds


def measure(tests: int) -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        naming = invent(folder, tests)
        commands = {"status": "shown only by bug", "accept --yes": "Wrote 1 file", "lint": "0 errors, 0 warnings"}
        costs = [timing.run(["-c", PEER], folder)]
        costs += [timing.run(["-m", "pytest_kernrepro", *c.split()], folder, expect=commands[c]) for c in commands]
        assert (folder / "kernrepro-xfail.toml").read_text().count("[[xfail]]") == len(BUGS)
    return [f"{tests:,}", f"{naming:.1f}", *(f"{cost.cpu_seconds:.1f}" for cost in costs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, nargs="+", default=[5000, 20000])
    rows = map(measure, parser.parse_args().tests)
    Page(as_markdown=True).table(("Tests", "Signatures", "json.loads", "status", "accept", "lint"), rows)


if __name__ == "__main__":
    main()

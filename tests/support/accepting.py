"""Makes up the results of cards that we lack, for the tests of `accept`."""

import dataclasses
import itertools
from collections import Counter

from pytest_kernrepro import corpus
from pytest_kernrepro.cli import main
from pytest_kernrepro.corpus import xfail_file
from pytest_kernrepro.corpus.outside import Ids
from pytest_kernrepro.engine.testbugs import with_bug
from pytest_kernrepro.engine.testfiles import OneTest
from pytest_kernrepro.history.writer import RunWriter
from pytest_kernrepro.model import Build, Observation, Result
from pytest_kernrepro.rules import verdict

OLD = Build(
    "metax", "device", "MetaX C500", "80", "3.5.3.20", "3.0.11", "3.10.10",
    {"triton": "3.0.0+metax3.5.3.9", "torch": "2.8.0+metax3.5.3.9", "requests": "2.0", "jax": "0.4.34"},
)  # fmt: skip


def upgraded(sdk=OLD.sdk, **packages):
    return dataclasses.replace(OLD, sdk=sdk, packages={**OLD.packages, **packages})


NEW = upgraded("3.10.0.1", triton="3.0.0+metax3.10.0.1", requests="3.0", jax="0.5")


class FakeHardware:
    """Writes the results that cards we lack would give, and runs `accept` on them."""

    def __init__(self, project, capsys):
        self.project, self.capsys, self.clock = project, capsys, itertools.count(10)
        self.script()

    def script(self, cases="", body="import triton\n"):
        header = f"{cases}\n[[tool.kernrepro.xfail]]\nmatch = 'cannot legalize'"
        self.path = self.project.repro("bug", body, header)

    def run(self, build, verdict, stack="lab", case="default", runs=3, log="error: cannot legalize", **fields):
        repro = corpus.load(self.path, "bug")
        script = corpus.script_of(repro, corpus.files_of(repro))
        seen = Observation(exit=0) if verdict in ("pass", "fixed") else Observation(exit=1, log=log)
        time = f"2026-01-01T00:00:{next(self.clock)}.000Z"
        result = Result(
            "bug", case, stack, build.id, verdict, time=time, script=script.hash, runs=runs, observation=seen
        )
        writer = RunWriter(self.project.path / "results")
        writer.stack(stack, build)
        writer.add(dataclasses.replace(result, **fields), build, script)
        writer.close(True)

    def accept(self, *args):
        status = main(["accept", "--yes", f"--matrix={self.project.path}", *args])
        self.said = self.capsys.readouterr().out
        self.entries = corpus.load(self.path, "bug").entries
        return status

    def refuses(self, words):
        before = self.path.read_text()
        return self.accept() == 1 and words in self.said and self.path.read_text() == before


class FakeSuite:
    """Writes the results that a suite would give on cards that we lack, and runs `accept` on them."""

    def __init__(self, project, capsys):
        self.project, self.capsys, self.clock = project, capsys, itertools.count(10)
        self.path = project.path / xfail_file.NAME
        for name in ("a", "b"):
            project.write(f"tests/test_{name}.py", "import pytest, triton\ndef test_x(n): pass\ndef test_y(n): pass\n")

    def run(self, build, outcomes, stack="lab", unselected=()):
        """`outcomes` has, for each name such as `a::test_x[1]`, the text that it fails with, or None if it passes."""
        writer = RunWriter(self.project.path / "results")
        writer.stack(stack, build)
        ids = Ids(self.project.path / "repros", self.project.path / "results")
        variants = Counter(name.partition("[")[0] for name in (*outcomes, *unselected))
        time = f"2026-01-01T00:00:{next(self.clock)}.000Z"
        verdicts = {}
        for name, text in outcomes.items():
            file, case = name.split("::")
            path = self.project.path / f"tests/test_{file}.py"
            repro = xfail_file.with_entries(corpus.load(path, ids.of(path, claim=True)), None, ())
            script = corpus.script_of(repro, corpus.files_of(repro))
            test = OneTest(case, variants=variants[name.partition("[")[0]])
            seen = Observation(exit=1, exception=("builtins.RuntimeError",), message=text) if text else Observation(0)
            judged = verdict.judge(seen, verdict.expected_failures(repro, test, build, stack))
            entry = judged.known and judged.known.index
            result = Result(repro.id, case, stack, build.id, judged.verdict, time=time, script=script.hash, runs=3)
            writer.add(with_bug(dataclasses.replace(result, entry=entry, observation=seen), repro, test), build, script)
            verdicts[name] = judged.verdict
        writer.close(False, finished=True)
        return verdicts

    def command(self, *args):
        status = main([*args, f"--matrix={self.project.path}"])
        self.said = "".join(self.capsys.readouterr())
        return status

    def accept(self, *args):
        status = self.command("accept", "--yes", *args)
        self.entries = xfail_file.parse(self.path.read_text() if self.path.exists() else "", self.path, ()).entries
        return status

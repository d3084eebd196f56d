"""Invented histories, written by the real writer, for what would take weeks or hardware to observe."""

import json
import time
from dataclasses import replace

from pytest_kernrepro.history.display import iso
from pytest_kernrepro.history.records import DAY
from pytest_kernrepro.history.writer import RunWriter
from pytest_kernrepro.model import Build, Observation, Result, Script

ROLES = {"control": "control", "eager": "workaround"}
HEADER = """\
# /// script
# [tool.kernrepro.cases]
# default = {}
# eager = { args = ["--eager"], env = { NO_FUSION = "1" }, role = "workaround" }
# ///
"""


def build(triton="3.1.0", vendor="metax", mode="device", **facts):
    return Build(vendor, mode, packages={"triton": triton}, **{"device": "C500", **facts})


def header(entry="", top=""):
    """A header with one entry, whose signature is the one that `night` gives to known failures."""
    lines = ["/// script", "[tool.kernrepro]", *top.splitlines(), "[[tool.kernrepro.xfail]]", 'signal = "SIGABRT"']
    return "".join(f"# {line}\n" for line in [*lines, *entry.splitlines(), "///"])


def night(project, days_ago, verdicts, on=None, *, stack="gpu", edit="", title="", url="", log=None, **options):
    """One run. `verdicts` maps `repro` or `repro::case` to a verdict, or to `verdict signal`.

    `fields` maps the same names to other fields of their results.
    """
    on = on or build()
    ending = options.pop("ending", {"whole": True})
    configs, kernel = options.pop("configs", "all"), options.pop("kernel", {})
    header, fields, files = options.pop("header", HEADER), options.pop("fields", {}), options.pop("files", {})
    writer = RunWriter(options.pop("folder", project.path / "results"), **options)
    for name, outcome in verdicts.items():
        repro, _, case = name.partition("::")
        verdict, _, signal = outcome.partition(" ")
        seen = Observation(exit=0)
        if verdict not in ("pass", "fixed", "skip"):
            text = log or "in lowering\n" * 20 + "LLVM ERROR: boom\n"
            seen = Observation(signal=signal or "SIGABRT", log=text, **kernel)
        result = Result(
            repro,
            case or "default",
            stack,
            on.id,
            verdict,
            role=ROLES.get(case, "bug"),
            time=iso(time.time() - days_ago * DAY),
            script=f"hash{edit}",
            reason=(log or "the card fell off the bus") if verdict == "error" else "",
            expected="SIGABRT" if verdict in ("xfail", "changed", "regressed", "fixed") else "",
            lines=tuple(seen.log.splitlines()[-1:]),
            observation=seen,
            configs=configs,
        )
        script = Script(repro, title, url, f"{header}print({repro + edit!r})\n", f"hash{edit}", files=files)
        writer.add(replace(result, **fields.get(name, {})), on, script)
    if ending:
        writer.close(**ending)
    else:  # as if killed
        writer._file.close()
    return writer


def ask(project, *args, status=0):
    done = project.kernrepro(*args, "--json")
    assert done.returncode == status
    return json.loads(done.stdout)


def latest(project, *args):
    return {f"{r['repro']}[{r['stack']}]": r["verdict"] for r in ask(project, "status", *args)["results"]}

"""Turns what was gathered into the post and its attachments."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import jinja2
import yaml

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.corpus import ir
from pytest_kernrepro.files.text import UNPRINTABLE
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import good_and_bad
from pytest_kernrepro.history.records import ResultRef
from pytest_kernrepro.logs.excerpt import headline, identifying_lines
from pytest_kernrepro.model import CORE_PACKAGES, Build, Case, KernreproError, Repro
from pytest_kernrepro.rules import conditions
from pytest_kernrepro.rules.signature import matches, text_of
from pytest_kernrepro.tools.report import standalone
from pytest_kernrepro.tools.report.gather import ReportData, says_cuda, vendor_of
from pytest_kernrepro.vendors.nvidia import LIBRARY_WHEELS

#: Each template, and how it marks what the user must fill in.
TEMPLATES = {"github": "**TODO", "metax": "【待填写"}
_INLINE_LINES = 150  # a longer script is only attached
_BUILDS = 10


def check_folder(out: Path, template: str, repro: Repro) -> None:
    """Refuse a folder with files of the user's. Only an earlier report's attachments may be overwritten."""
    if out.exists() and not out.is_dir():
        raise KernreproError(f"{out} is a file: give --out a folder")
    if (out / f"{template}.md").exists():
        raise KernreproError(
            f"{out / f'{template}.md'} exists and may hold your edits: remove it, or choose another --out"
        )
    try:
        ours = json.loads((out / "build.json").read_bytes())["repro"] == repro.path.stem
    except (OSError, ValueError, KeyError, TypeError):
        ours = False
    if not ours and out.exists() and any(out.iterdir()):
        raise KernreproError(f"{out} is not empty: give --out a new folder")


def files(data: ReportData, history: History, template: str, escape: Callable[[object], str]) -> dict[str, str]:
    """Return every file of the report by its relative path, scrubbed. The post comes last."""
    scrub, failure = data.scrub, data.failure
    log = "\n\n".join(part.strip("\n") for part in (text_of(failure), failure.where) if part.strip())
    facts = {"repro": data.repro.path.stem, **_scrubbed(_build_facts(data), scrub)}
    stages = {
        name: text for name, text in data.ir.items() if not Path(name).is_absolute() and ".." not in Path(name).parts
    }
    attached = {
        **{name: scrub(text) if "\0" not in text else text for name, text in data.siblings.items()},
        "log.txt": scrub(UNPRINTABLE.sub("", f"{log}\n\n[ended with: {failure.ending}]\n".lstrip("\n"))),
        "build.json": json.dumps(facts, indent=2) + "\n",
        **{f"ir/{scrub(name)}": scrub(text) for name, text in stages.items()},
    }
    if held := ir.held_by(data.repro):  # for a reader who has `triton-opt`
        attached[data.repro.path.stem + ir.suffix_of(data.repro.path)] = scrub(held)
    if data.build.mode == "compile":
        attached["matrix.yaml"] = _matrix(data.build)
    attached = {data.repro.script_name: data.script, **attached}
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(text=escape, code=_code, block=_block)
    facts = {**_scrubbed(_facts(data, history), scrub), "script": data.repro.script_name, "attached": list(attached)}
    facts["source"] = data.script if data.script.count("\n") <= _INLINE_LINES else ""
    return {**attached, f"{template}.md": environment.get_template(f"{template}.md.j2").render(facts)}


def _scrubbed(value: Any, scrub: Callable[[str], str]) -> Any:
    """Scrub every text in a value. This must come before any escaping, which would hide a name from the scrubber."""
    if isinstance(value, dict):
        return {key: _scrubbed(each, scrub) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_scrubbed(each, scrub) for each in value]
    return scrub(value) if isinstance(value, str) else value


def _build_facts(data: ReportData) -> dict[str, Any]:
    """Return the build's facts without unrelated distributions, whose names may be a company's own."""
    build, repro = data.build, data.repro
    needed = map(conditions.dependency_name, (*repro.dependencies, *data.case.dependencies))
    wanted = {*CORE_PACKAGES, *vendors.distributions(), *needed}
    related = re.compile(f"triton|^jax|^{LIBRARY_WHEELS}")
    packages = {name: version for name, version in build.packages.items() if name in wanted or related.search(name)}
    return {"id": build.id, **asdict(build), "packages": {**packages, **build.provides}}


def _facts(data: ReportData, history: History) -> dict[str, Any]:
    repro, case, build, failure = data.repro, data.case, data.build, data.failure
    script = history.hash_of(corpus.script_of(repro, corpus.files_of(repro)))
    good, bad = (_labels(history, refs, build) for refs in good_and_bad(history, repro.id, case.name, script))
    now = data.clean_on
    if now and now.id != build.id and not any(label.startswith(now.label) for label in good):
        good.insert(0, now.label + f" (build {now.id})" * (now.label == build.label))
    facts = _build_facts(data)
    lines = identifying_lines(text_of(failure), data.patterns)
    entries = [entry for entry in repro.entries if entry.covers(case)]
    matched = [entry for entry in entries if matches(entry.signature, failure)]
    title = repro.title if matched or not entries else ""  # it names the known bug, which this failure is not
    title, url = next(((entry.title, entry.url) for entry in matched if entry.file), (title, repro.url))
    vendor = vendor_of(build)
    unchanged = build.mode == "compile" or not data.self_contained
    return {
        "title": title or f"{repro.id}: {headline(lines[0]) if lines else failure.ending}",
        "target": vendor.arch_label(build.arch),
        "url": url if re.fullmatch(r"https?://[^\s<>`]+", url) else "",
        "build": {**facts, "label": build.label},
        "packages": [
            f"{name} {each}" for name, each in facts["packages"].items() if not name.startswith(LIBRARY_WHEELS)
        ],
        "ending": failure.ending,
        "timeout": (case.timeout or repro.timeout) if failure.timed_out else None,
        "lines": lines,
        "command": _command(data, case),
        "offline": shlex.join(["kernrepro", "run", repro.script_name, "--matrix=matrix.yaml", "--device=reported"]),
        "variables": [f"{name}={value}" for name, value in build.switches.items()],
        "redirected": vendor.torch_device if unchanged and vendor.torch_device != "cuda" and says_cuda(repro) else "",
        "recorded": data.recorded,
        "flaky": any(entry.flaky for entry in matched) or bool(now and now.id == build.id),
        "controls": _others(data, "control"),
        "workarounds": _others(data, "workaround"),
        "good": good,
        "bad": [build.label, *bad],
    }


def _labels(history: History, refs: list[ResultRef], reported: Build) -> list[str]:
    """Return the builds' labels. Each names its mode, so a pass in an interpreter is not read as one on hardware."""
    builds = (history.build(ref.batch.build) for ref in reversed(refs) if ref.batch.build != reported.id)
    named = [build for build in builds if build][:_BUILDS]
    labels = [build.label for build in (reported, *named)]
    return [build.label + f" (build {build.id})" * (labels.count(build.label) > 1) for build in named]


def _others(data: ReportData, role: str) -> list[dict[str, Any]]:
    return [
        {"name": case.name, "command": _command(data, case), "ending": data.endings.get(case.name)}
        for case in data.repro.cases
        if case.role == role and case != data.case
    ]


def _command(data: ReportData, case: Case) -> str:
    if not data.self_contained:
        return replace(case, env={**data.variables, **case.env}).command(data.repro.script_name)
    chosen = case != data.case and standalone.has_settings(data.repro)
    env = {standalone.SELECTOR: case.name} if chosen else {}
    return replace(case, args=(), env=env).command(data.repro.script_name)


def _matrix(build: Build) -> str:
    """Return a matrix with which anybody can repeat a compile-only result."""
    stack: dict[str, Any] = {"vendor": build.vendor, "mode": "compile", "arch": build.arch}
    return yaml.safe_dump({"version": 1, "stacks": {"reported": stack}}, sort_keys=False)


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    line = UNPRINTABLE.sub("", text).replace("\n", " ")
    fence, gap = _fence(line, 1), " " * ("`" in line)
    return f"{fence}{gap}{line}{gap}{fence}"


def _block(text: str, language: str = "text") -> str:
    body = UNPRINTABLE.sub("", text).strip("\n")
    return f"{_fence(body, 3)}{language}\n{body}\n{_fence(body, 3)}"

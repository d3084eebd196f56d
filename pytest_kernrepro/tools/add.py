"""Puts a failing script into the corpus, with the signature of its failure."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.corpus import edit
from pytest_kernrepro.corpus.files import read_source
from pytest_kernrepro.corpus.pasted import as_python
from pytest_kernrepro.engine import lookup, oracle
from pytest_kernrepro.engine.bug_check import require_verdict, summary
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.engine.testcopies import require_conftests
from pytest_kernrepro.files.parsers import parse_python
from pytest_kernrepro.files.text import quoted, write_atomic
from pytest_kernrepro.guest.wire import canonical
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.latest import cells
from pytest_kernrepro.history.records import FAILING
from pytest_kernrepro.logs.derive import derive, is_silent
from pytest_kernrepro.logs.generic import identifies
from pytest_kernrepro.matrix.load import Matrix
from pytest_kernrepro.model import Build, Case, Condition, Entry, KernreproError, Observation, Repro, Signature
from pytest_kernrepro.rules import conditions, verdict
from pytest_kernrepro.rules.signature import matches

_ID = re.compile(r"[^\W_][\w.+-]{0,99}(?:/[^\W_][\w.+-]{0,99})*")
_SUFFIX = re.compile(r"\.(?:py|ipynb|md)$")
#: Modules whose distribution has another name.
_DISTRIBUTIONS = {"yaml": "pyyaml", "PIL": "pillow", "sklearn": "scikit-learn", "fla": "fla-core"}
#: Endings that are seldom a stack's doing, and what to look at.
_OWN_MISTAKES = {
    "NameError": "check that the script is whole",
    "FileNotFoundError": "check that its data files lie beside it",
    "ImportError": "check that it was written for this release",
    "exit 2": "if it needs arguments, declare a case with `args`",
}


@dataclass(frozen=True)
class Draft:
    repro: Repro
    entry: Entry
    failure: Observation


def destination(matrix: Matrix, name: str, script: Path) -> Path:
    """Return where the reproducer goes. Ask before the script runs, which may take minutes."""
    if matrix.path is None:
        raise KernreproError("there is no corpus here: start one with `kernrepro init`, or name one with --matrix")
    path = matrix.repros / f"{re.sub(_SUFFIX, '', name)}.py"
    if not _ID.fullmatch(name) or not corpus.is_repro(path, matrix.repros):
        raise KernreproError(
            f"{quoted(name)} cannot be a reproducer's id: give --name something like mamba/layer_norm, "
            "of letters, digits and _ . + -, where each part starts with a letter or a digit"
        )
    if os.path.lexists(path) and not (path.exists() and path.samefile(script)):
        raise KernreproError(f"{path} exists already: choose another --name, or add that file to give it another entry")
    return path


def confirmed_draft(repro: Repro, case_name: str | None, runner: Runner) -> Draft:
    """Confirm the failure, and give the script the header that declares it."""
    case = lookup.pick_case(repro, case_name, runner)
    runs = _fail_twice(repro, case, runner)
    for entry in lookup.entries_here(repro, case, runner):
        if all(matches(entry.signature, failure) for failure in runs):
            if conditions.is_fixed(entry, runner.build, runner.stack.name):
                raise KernreproError(
                    f"{repro.path}:{entry.line}: this entry has the failure as fixed on {runner.stack.name}: "
                    "narrow its `fixed`, or run it and see `kernrepro accept`"
                )
            return Draft(repro, entry, runs[0])
    imported = _imported(corpus.own_files(repro), runner.build)
    alone = [each for each in repro.cases if each.role == "bug"] == [case]  # never so for a test of a test file
    entry = Entry(derive(*runs), _when(runner.build, imported), cases=() if alone else (case.name,))
    declared = {conditions.dependency_name(each) for each in repro.dependencies}
    # What only some of the cases import must not skip the others.
    declared.update(conditions.dependency_name(each) for other in repro.cases for each in other.dependencies)
    missing = [name for name in imported if name not in declared]
    source = edit.describe(repro.source, dependencies=[*repro.dependencies, *missing] if missing else ())
    source = edit.add_entry(source, entry)
    return Draft(corpus.parse(source, repro.path, repro.id, vendors.distributions()), entry, runs[0])


def _fail_twice(repro: Repro, case: Case, runner: Runner) -> tuple[Observation, Observation]:
    """Return two runs that failed in one way, the second in a new interpreter, or raise `KernreproError`."""
    twice = verdict.Policy(runs={"fail": 2, "changed": 2, "xfail": 2})
    decision = oracle.decide(runner, oracle.Question(repro, case, lookup.as_open(repro, case, runner), twice))
    require_verdict(repro, runner, decision)
    if not decision.judgements[0].failed:
        advice = "name a stack where it does with --device. If it only prints a wrong result, make it assert"
        if re.search(r"^def test", repro.source, re.MULTILINE):
            advice = f"it runs as a plain script, so see that it calls its test functions, or {advice}"
        raise KernreproError(f"{repro.path}: does not fail on {runner.stack.name}: {advice}")
    first, second = (run.observation for run in decision.runs)
    both_known = decision.settled.verdict == "xfail"
    if not decision.judgements[1].failed or not (both_known or matches(derive(first, second), second)):
        then = f"with {summary(second)}" if decision.judgements[1].failed else "ran cleanly"
        raise KernreproError(
            f"{repro.path}: does not fail in the same way twice on {runner.stack.name}: first with {summary(first)}, "
            f"then {then}. Seed its inputs, or write an xfail entry with `flaky = true`"
        )
    return first, second


def _imported(files: dict[str, str], build: Build) -> list[str]:
    """Return the stack's distributions that the files import at their top level, unguarded by `try` or `if`."""
    modules: list[str] = []
    for index, (name, source) in enumerate(files.items()):
        tree = parse_python(source if index == 0 or name.endswith(".py") else "")  # The first is the script.
        if tree is None:  # the stack's Python may be newer than ours
            modules += re.findall(r"^(?:import|from) (\w+)", source, re.MULTILINE)
            continue
        modules += [alias.name for node in tree.body if isinstance(node, ast.Import) for alias in node.names]
        modules += [node.module or "" for node in tree.body if isinstance(node, ast.ImportFrom) and not node.level]
    own = {re.split("[./]", name)[0] for name in files} | sys.stdlib_module_names
    tops = (module.partition(".")[0] for module in modules)
    names = (canonical(_DISTRIBUTIONS.get(top, top)) for top in tops if top not in own)
    return [name for name in dict.fromkeys(names) if build.version(name)]


def _when(build: Build, imported: list[str]) -> Condition:
    """Name this kind of chip and mode, from this release on. A clean run elsewhere, or earlier, is no fix."""
    when: dict[str, tuple[str, ...]] = {"vendor": (build.vendor,), "mode": (build.mode,)}
    compiler = next((name for name in ("triton", "jax", "torch") if name in imported), "")
    narrower = {
        "arch": (build.arch or "") if build.vendor != "cpu" and build.mode != "interpret" else "",
        compiler: compiler and f">={(build.version(compiler) or '').partition('+')[0]}",
    }
    return {**when, **{key: (value,) for key, value in narrower.items() if _holds(key, value, build)}}


def _holds(key: str, value: str, build: Build) -> bool:
    try:
        return bool(value) and conditions.holds({key: (value,)}, build, "")
    except (ValueError, KernreproError):  # a name or a version that a condition cannot spell
        return False


def doubts(draft: Draft, others: Iterable[Repro], history: History) -> Iterator[str]:
    """Yield the reasons why this may be no bug, or why the signature may not tell it from another."""
    signature = draft.entry.signature
    if advice := _OWN_MISTAKES.get(draft.failure.ending):
        yield f"{draft.failure.ending} is more often a mistake in the script than a bug: {advice}"
    if is_silent(draft.failure) or not identifies(signature):
        yield (
            f"the output does not say why it failed, so it cannot tell this bug from another {draft.failure.ending}: "
            "print a line just before the step that fails, or a wrong value, and have `match` hold it"
        )
    twins = {other.id for other in others for entry in other.entries if _covers_both(entry.signature, signature, draft)}
    for ref in (cell.ref for cell in cells(history) if cell.ref.state.verdict in FAILING):
        failure = history.result(ref).observation if ref.state.ending == draft.failure.ending else None
        if failure and matches(signature, failure):
            twins.add(ref.state.repro)
    if named := sorted(twins - {draft.repro.id}):
        yield f"the output cannot tell this bug from {', '.join(named)}: check that it is not the same one"


def _covers_both(theirs: Signature, ours: Signature, draft: Draft) -> bool:
    """Return whether their signature takes this failure for their bug, or differs only in the kernel's name."""
    same_cause = bool(ours.match) and "Assertion " in ours.match[0] and theirs.match[:1] == ours.match[:1]
    try:
        return same_cause or matches(theirs, draft.failure)
    except KernreproError:  # their regex never finishes, which their own run reports
        return False


def write(draft: Draft, path: Path) -> list[Path]:
    """Write the script and the files that it needs, or none of them. Return the paths of those files."""
    files = corpus.own_files(draft.repro)
    require_conftests(draft.repro, path, files)
    del files[draft.repro.path.name]
    new = {path.parent / name: text for name, text in files.items() if not (path.parent / name).exists()}
    for name, text in files.items():
        there = path.parent / name
        if there == path or (there not in new and _content(there) != text):
            raise KernreproError(f"{there} differs from the script's own {name}: choose a --name in another folder")
    if path.exists():  # It is being added to itself, so its files are there.
        edit.save(path, as_python(read_source(path), path), draft.repro.source)
        return []
    for there, text in new.items():
        write_atomic(there, text.encode("utf-8", "surrogateescape"))
        if os.access(draft.repro.path.parent / there.relative_to(path.parent), os.X_OK):
            there.chmod(0o755)
    write_atomic(path, draft.repro.source)
    return list(new)


def _content(path: Path) -> str:
    return read_source(path) if path.suffix == ".py" else path.read_bytes().decode("utf-8", "surrogateescape")

"""Confirms that a script fails, and gives it the header that declares the failure."""

from __future__ import annotations

import ast
import re
import sys
from dataclasses import dataclass

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.corpus import edit
from pytest_kernrepro.engine import lookup, oracle
from pytest_kernrepro.engine.bug_check import require_verdict, summary
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.files.parsers import parse_python
from pytest_kernrepro.guest.wire import canonical
from pytest_kernrepro.logs.derive import derive
from pytest_kernrepro.model import Build, Case, Condition, Entry, KernreproError, Observation, Repro
from pytest_kernrepro.rules import conditions, verdict
from pytest_kernrepro.rules.signature import matches

#: Modules whose distribution has another name.
_DISTRIBUTIONS = {"yaml": "pyyaml", "PIL": "pillow", "sklearn": "scikit-learn", "fla": "fla-core"}


@dataclass(frozen=True)
class Draft:
    repro: Repro
    entry: Entry
    failure: Observation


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

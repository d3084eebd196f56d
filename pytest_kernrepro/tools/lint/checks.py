"""Finds mistakes in headers and the matrix, without running anything."""

from __future__ import annotations

import ast
import builtins
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.corpus.block import find_block
from pytest_kernrepro.corpus.files import read_source
from pytest_kernrepro.engine.probe.compile import compile_profile
from pytest_kernrepro.files.text import quoted, suggest
from pytest_kernrepro.logs.generic import identifies
from pytest_kernrepro.matrix.load import Matrix, load_matrix
from pytest_kernrepro.matrix.stack import default_mode, vendor_named
from pytest_kernrepro.model import Build, Case, Condition, Entry, KernreproError, Mode, Repro, Signature, Stack
from pytest_kernrepro.rules import conditions
from pytest_kernrepro.rules.signature import describe, found
from pytest_kernrepro.tools.lint.examples import builds_on

#: Exceptions that wrap any failure of a compiler, and exit statuses that any crash gives.
_WRAPPERS = re.compile(
    r"(?:(?:MLIR)?Compilation|CalledProcess|(?:Xla|Jax)Runtime|Interpreter|Inductor|PTXAS|Accelerator)Error"
    r"|BackendCompilerFailed"
)
_USUAL_EXITS = (None, 1, 2, 134, 139, 255)


@dataclass(frozen=True)
class LintProblem:
    path: Path
    line: int
    message: str
    level: Literal["error", "warning"] = "error"


def lint(matrix_path: Path | None, paths: Sequence[Path]) -> tuple[list[LintProblem], int]:
    """The findings, and how many reproducers were read. With no paths, the matrix's whole corpus is."""
    matrix, findings = _read_matrix(matrix_path) if matrix_path else (None, [])
    folder = matrix.repros if matrix else (matrix_path or Path()).absolute().parent / "repros"
    scripts = _scripts(paths, folder) if paths else corpus.discover(folder)
    if matrix and matrix.path and not paths and not scripts:
        findings.append(
            LintProblem(matrix.path, 1, f"there is no reproducer in {folder}: add one, or correct `repros`")
        )
    known = vendors.distributions()
    for path in scripts:
        try:
            findings += sorted(_in_script(corpus.load(path, path.stem, known), matrix), key=lambda each: each.line)
        except KernreproError as error:
            findings.append(_refusal(path, error))
    return list(dict.fromkeys(findings)), len(scripts)


def _scripts(paths: Sequence[Path], folder: Path) -> list[Path]:
    scripts = []
    for path in (Path(os.path.abspath(path)) for path in paths):
        if path.is_dir():
            scripts += corpus.discover(path)
        elif path.suffix == ".ipynb" or not _is_passed_over(path, folder):
            scripts.append(path)
    return list(dict.fromkeys(scripts))


def _is_passed_over(path: Path, folder: Path) -> bool:
    """Whether this is a file of the corpus that is no reproducer, such as a helper that pre-commit names."""
    return path.is_relative_to(folder) and path.exists() and not corpus.is_repro(path, folder)


def _refusal(path: Path, error: KernreproError) -> LintProblem:
    place = re.match(rf"{re.escape(str(path))}:(?:(\d+):)? ", str(error))
    return (
        LintProblem(path, int(place[1] or 1), str(error)[place.end() :]) if place else LintProblem(path, 1, str(error))
    )


def _read_matrix(path: Path) -> tuple[Matrix | None, list[LintProblem]]:
    path = Path(os.path.abspath(path))
    try:
        matrix = load_matrix(path)
    except KernreproError as error:
        return None, [_refusal(path, error)]
    findings = []
    for stack in matrix.stacks.values():
        try:
            if stack.mode == "compile":
                compile_profile(stack, Build(stack.vendor, stack.mode))
        except KernreproError as error:
            findings.append(LintProblem(path, matrix.lines[stack.name.lower()], str(error)))
    return matrix, findings


def _in_script(repro: Repro, matrix: Matrix | None) -> Iterator[LintProblem]:
    yield from _syntax(repro)
    if repro.source != read_source(repro.path):
        message = "Python alone cannot run this notebook or pasted text: `kernrepro add` writes a plain copy"
        yield LintProblem(repro.path, 1, message, "warning")
    for case in repro.cases:
        line = case.line if case.requires else _requires_line(repro)
        yield from _unmeetable(repro, line, "requires", [_needs(repro, case)], matrix)
    for index, entry in enumerate(repro.entries):
        yield from _generic(repro, entry)
        yield from _in_entry(repro, entry, matrix)
        earlier = next((other for other in repro.entries[:index] if _overlap(repro, other, entry, matrix)), None)
        if earlier:
            message = f"this entry overlaps the one on line {earlier.line}: both match the same failure on some builds"
            yield LintProblem(repro.path, entry.line, f"{message}; join them, or narrow a `when`")


def _requires_line(repro: Repro) -> int:
    block = find_block(repro.source, repro.path)
    return block.line_of(("tool", "kernrepro", "requires")) if block else 1


def _syntax(repro: Repro) -> Iterator[LintProblem]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            is_empty = not ast.parse(repro.source).body
    except SyntaxError as error:
        yield LintProblem(repro.path, error.lineno or 1, f"not valid Python: {error.msg}")
    except (RecursionError, MemoryError):
        yield LintProblem(repro.path, 1, "not valid Python: it is nested too deeply")
    else:
        if is_empty:
            yield LintProblem(repro.path, 1, "there is no code in this script, so it would pass on every stack")


def _generic(repro: Repro, entry: Entry) -> Iterator[LintProblem]:
    signature = entry.signature
    raises = (signature.raises or "Exception").rpartition(".")[2]
    if (
        not identifies(signature)
        and (hasattr(builtins, raises) or _WRAPPERS.fullmatch(raises))
        and signature.exit in _USUAL_EXITS
    ):
        # Some bugs print nothing at all, and then the signal or the hang is all there is.
        silent = signature.hang or signature.signal not in (None, "SIGABRT")
        remedy = "print a line before the step that fails and match it" if silent else "match text that only it prints"
        message = f"the signature ({describe(signature)}) is too generic to identify a bug: {remedy}"
        yield LintProblem(repro.path, entry.line, message, "warning" if silent else "error")


def _needs(repro: Repro, case: Case) -> list[Condition]:
    return [repro.requires, case.requires, *([{"python": (repro.requires_python,)}] if repro.requires_python else [])]


def _where(repro: Repro, entry: Entry) -> list[list[Condition]]:
    """For each case that the entry covers, what holds where the entry applies to it."""
    when = [entry.when]
    if "vendor" in entry.when and "mode" not in entry.when and not _takes(entry.when, "vendor", "cpu"):
        when.append({"mode": ("device",)})
    return [[*when, *_needs(repro, case)] for case in repro.cases if entry.covers(case)]


def _takes(condition: Condition, key: str, actual: str) -> bool:
    return any(conditions.accepts(key, value, actual) for value in condition[key])


def _in_entry(repro: Repro, entry: Entry, matrix: Matrix | None) -> Iterator[LintProblem]:
    where = _where(repro, entry)
    if not where:
        yield LintProblem(
            repro.path, entry.line, "this entry covers no case, as none has the role bug: give it `cases`"
        )
        return
    findings = list(_unmeetable(repro, entry.line, "when", where, matrix))
    yield from findings
    if not any(finding.level == "error" for finding in findings):
        for fixed in entry.fixed:
            both = _unmeetable(repro, entry.line, "fixed", [[fixed, *each] for each in where], matrix)
            yield from (finding for finding in both if finding.level == "error")


def _unmeetable(
    repro: Repro, line: int, name: str, alternatives: list[list[Condition]], matrix: Matrix | None
) -> Iterator[LintProblem]:
    """Each alternative is a list of conditions that must hold together, and one alternative is enough."""
    own = alternatives[0][:2] if name == "requires" else alternatives[0][:1]
    unknown = [message for condition in own for message in _unknown_names(condition, matrix)]
    if unknown:
        yield from (LintProblem(repro.path, line, f"no stack can meet `{name}`: {message}") for message in unknown)
        return
    if _can_hold(alternatives, _stacks(matrix)):
        return
    words = " and ".join(f"{key} = {' or '.join(values)}" for each in alternatives[0] for key, values in each.items())
    if not _can_hold(alternatives, _imaginable(alternatives[0], matrix)):
        yield LintProblem(repro.path, line, f"no stack can meet `{name}`: {words} can never hold")
    elif matrix and not matrix.incomplete:
        yield LintProblem(repro.path, line, f"no stack in the matrix can meet `{name}`: it needs {words}", "warning")


def _unknown_names(condition: Condition, matrix: Matrix | None) -> Iterator[str]:
    names = {"vendor": vendors.names()}
    if matrix:
        names["stack"] = (*matrix.stacks, *matrix.incomplete, *vendors.names())
    for key, choices in names.items():
        for value in condition.get(key, ()):
            if not any(conditions.accepts(key, value, choice) for choice in choices):
                meant = vendor_named(value) or value
                yield f"there is no {key} {quoted(value)}; {suggest(meant, dict.fromkeys(choices))}"


def _can_hold(alternatives: list[list[Condition]], stacks: Sequence[Stack]) -> bool:
    return any(next(builds_on(stack, required), None) for required in alternatives for stack in stacks)


def _stacks(matrix: Matrix | None) -> list[Stack]:
    implicit = {name: Stack(name, name, default_mode(name)) for name in vendors.names()}
    return list({**implicit, **(matrix.stacks if matrix else {})}.values())


def _imaginable(required: Sequence[Condition], matrix: Matrix | None) -> list[Stack]:
    """Those of the matrix, and any that could be added to it."""
    named = [name for condition in required for name in condition.get("stack", ())]
    if named and matrix and not matrix.incomplete:
        return _stacks(matrix)
    return [
        Stack(name, vendor, mode)
        for name in named or [""]
        for vendor in vendors.names()
        for mode in get_args(Mode)
        if (vendor, mode) != ("cpu", "compile")
    ]


def _overlap(repro: Repro, one: Entry, other: Entry, matrix: Matrix | None) -> bool:
    """Whether both are open on some build, for some case, and one's failure is also the other's."""
    if not (_includes(one.signature, other.signature) or _includes(other.signature, one.signature)):
        return False
    case = next((case for case in repro.cases if one.covers(case) and other.covers(case)), None)
    if case is None:
        return False
    required = [one.when, other.when, *_needs(repro, case)]
    return any(
        all(conditions.is_open(entry, build, stack.name) for entry in (one, other))
        for stack in _imaginable(required, matrix)
        for build in builds_on(stack, required, [*one.fixed, *other.fixed])
    )


def _includes(loose: Signature, strict: Signature) -> bool:
    texts = "\n".join(re.sub(r"\\(\W)|^\^|\$$", r"\1", pattern) for pattern in strict.match)
    return (
        loose.hang == strict.hang
        and all(getattr(loose, part) in (None, getattr(strict, part)) for part in ("raises", "signal", "exit"))
        and all(pattern in strict.match or found(pattern, texts) for pattern in loose.match)
    )

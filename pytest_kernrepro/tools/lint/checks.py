"""Finds mistakes in headers, xfail files and the matrix, without running anything."""

from __future__ import annotations

import builtins
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.corpus import ir, project, xfail_file
from pytest_kernrepro.corpus.block import find_block
from pytest_kernrepro.corpus.files import read_source
from pytest_kernrepro.corpus.xfail_file import XfailFile
from pytest_kernrepro.engine.probe.compile import target_of
from pytest_kernrepro.files.parsers import parse_quietly
from pytest_kernrepro.files.text import quoted, read_text, suggest
from pytest_kernrepro.logs.generic import identifies
from pytest_kernrepro.matrix.load import Matrix, find_matrix, load_matrix
from pytest_kernrepro.model import Case, Condition, Entry, KernreproError, Mode, Repro, Signature, Stack
from pytest_kernrepro.rules import conditions
from pytest_kernrepro.rules.signature import describe, found
from pytest_kernrepro.tools.lint.examples import builds_on
from pytest_kernrepro.tools.lint.node_ids import NodeIds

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


def lint(matrix_path: Path | None, paths: Sequence[Path]) -> tuple[list[LintProblem], int, list[Path]]:
    """Return the problems, how many reproducers were checked, and which xfail files. With no paths, it checks all."""
    matrix, problems = _check_matrix(matrix_path) if matrix_path else (None, [])
    folder = matrix.repros if matrix else (matrix_path or Path()).absolute().parent / "repros"
    scripts = _scripts([path for path in paths if path.suffix != ".toml"], folder) if paths else corpus.discover(folder)
    top = matrix_path.absolute().parent if matrix_path else Path.cwd()
    xfail_files = _xfail_files(paths or [top], matrix.xfail if matrix else None)
    if matrix and matrix.path and not (paths or scripts or xfail_files):
        message = f"there is no reproducer in {folder}: add one, or correct `repros` in the matrix"
        problems.append(LintProblem(matrix.path, 1, message))
    known = vendors.distributions()
    for path in scripts:
        try:
            problems += sorted(_check_script(corpus.load(path, path.stem, known), matrix), key=lambda each: each.line)
        except KernreproError as error:
            problems.append(_as_problem(path, error))
    for path in xfail_files:
        try:
            file = xfail_file.parse(read_text(path, xfail_file.MAX_SIZE), path, known)
            problems += sorted(_check_xfail_file(file, matrix), key=lambda each: each.line)
        except KernreproError as error:
            problems.append(_as_problem(path, error))
    return list(dict.fromkeys(problems)), len(scripts), xfail_files


def _xfail_files(paths: Sequence[Path], named: Path | None) -> list[Path]:
    """Return the xfail files among the paths, those that apply to them, and those in folders below them."""
    found: list[Path | None] = []
    for path in (Path(os.path.abspath(path)) for path in paths):
        found.append(path if path.suffix == ".toml" else xfail_file.locate(path, named))
        found += [] if named else [each for each in project.files_under(path) if each.name == xfail_file.NAME]
    return list(dict.fromkeys(filter(None, found)))


def _check_xfail_file(file: XfailFile, matrix: Matrix | None) -> Iterator[LintProblem]:
    tests = NodeIds(file, matrix or find_matrix(None, Path.cwd()))
    holder = Repro("", file.path, "", entries=file.entries)
    lines = file.text.split("\n")
    for index, entry in enumerate(file.entries):
        for glob in entry.cases:
            if unmatched := tests.unmatched(glob):
                written = re.compile(f"[\"']{re.escape(glob)}[\"']")
                line = next((n for n in range(entry.line, len(lines) + 1) if written.search(lines[n - 1])), entry.line)
                message = f"{quoted(glob)} matches no test: {unmatched.why}"
                yield LintProblem(file.path, line, message, "error" if unmatched.is_certain else "warning")
        # Wrong values often print nothing else, and `cases` narrows such an entry.
        yield from (replace(problem, level="warning") for problem in _check_signature(holder, entry))
        yield from _check_entry(holder, replace(entry, cases=()), matrix)
        sharing = (other for other in file.entries[:index] if _share_tests(other, entry))
        yield from _check_overlaps(holder, replace(entry, cases=()), (replace(e, cases=()) for e in sharing), matrix)


def _share_tests(one: Entry, other: Entry) -> bool:
    """Return whether a glob of one entry includes a glob of the other."""
    return any(map(one.names, other.cases)) or any(map(other.names, one.cases))


def _scripts(paths: Sequence[Path], folder: Path) -> list[Path]:
    """Return the scripts to check. The corpus's helper files, which pre-commit names too, are left out."""
    scripts = []
    for path in (Path(os.path.abspath(path)) for path in paths):
        in_corpus = path.is_relative_to(folder) and path.exists()
        if path.is_dir() and not in_corpus and project.is_suite(path):  # its other files never run as scripts
            scripts += [each for each in corpus.discover(path) if "tool.kernrepro" in project.text_in(each)]
        elif path.is_dir():
            scripts += corpus.discover(path)
        elif path.suffix == ".ipynb" or not in_corpus or corpus.is_repro(path, folder):
            scripts.append(path)
    return list(dict.fromkeys(scripts))


def _as_problem(path: Path, error: KernreproError) -> LintProblem:
    if place := re.match(rf"{re.escape(str(path))}:(?:(\d+):)? ", str(error)):
        return LintProblem(path, int(place[1] or 1), str(error)[place.end() :])
    return LintProblem(path, 1, str(error))


def _check_matrix(path: Path) -> tuple[Matrix | None, list[LintProblem]]:
    path = Path(os.path.abspath(path))
    try:
        matrix = load_matrix(path)
    except KernreproError as error:
        return None, [_as_problem(path, error)]
    problems = []
    for stack in matrix.stacks.values():
        try:
            if stack.mode == "compile":
                target_of(stack)
        except KernreproError as error:
            problems.append(LintProblem(path, matrix.lines[stack.name.lower()], str(error)))
    return matrix, problems


def _check_script(repro: Repro, matrix: Matrix | None) -> Iterator[LintProblem]:
    yield from _check_syntax(repro)
    if repro.source != read_source(repro.path) and not ir.held_by(repro):
        message = "Python alone cannot run this notebook or pasted text: use `kernrepro add` to write a plain copy"
        yield LintProblem(repro.path, 1, message, "warning")
    for case in repro.cases:
        line = case.line if case.requires else _requires_line(repro)
        yield from _check_conditions(repro, line, "requires", [_requirements(repro, case)], matrix)
    for index, entry in enumerate(repro.entries):
        yield from _check_signature(repro, entry)
        yield from _check_entry(repro, entry, matrix)
        yield from _check_overlaps(repro, entry, repro.entries[:index], matrix)


def _check_overlaps(
    repro: Repro, entry: Entry, others: Iterable[Entry], matrix: Matrix | None
) -> Iterator[LintProblem]:
    if earlier := next((other for other in others if _overlap(repro, other, entry, matrix)), None):
        message = f"this entry overlaps the one on line {earlier.line}: both match the same failure on some builds"
        yield LintProblem(repro.path, entry.line, f"{message}; merge the two, or narrow the `when` of one")


def _requires_line(repro: Repro) -> int:
    block = find_block(repro.source, repro.path)
    return block.line_of(("tool", "kernrepro", "requires")) if block else 1


def _check_syntax(repro: Repro) -> Iterator[LintProblem]:
    try:
        is_empty = not parse_quietly(repro.source).body
    except SyntaxError as error:
        yield LintProblem(repro.path, error.lineno or 1, f"not valid Python: {error.msg}")
    except (RecursionError, MemoryError):
        yield LintProblem(repro.path, 1, "not valid Python: it is nested too deeply")
    else:
        if is_empty:
            yield LintProblem(repro.path, 1, "there is no code in this script, so it would pass on every stack")


def _check_signature(repro: Repro, entry: Entry) -> Iterator[LintProblem]:
    signature = entry.signature
    raises = (signature.raises or "Exception").rpartition(".")[2]
    is_common_exception = hasattr(builtins, raises) or _WRAPPERS.fullmatch(raises)
    if not identifies(signature) and is_common_exception and signature.exit in _USUAL_EXITS:
        # Some bugs print nothing at all, and then the signal or the hang is all there is.
        silent = signature.hang or signature.signal not in (None, "SIGABRT")
        remedy = "print a line before the failing step, and `match` it" if silent else "`match` text unique to this bug"
        message = f"the signature ({describe(signature)}) is too generic to identify a bug: {remedy}"
        yield LintProblem(repro.path, entry.line, message, "warning" if silent else "error")


def _requirements(repro: Repro, case: Case) -> list[Condition]:
    return [repro.requires, case.requires, *([{"python": (repro.requires_python,)}] if repro.requires_python else [])]


def _check_entry(repro: Repro, entry: Entry, matrix: Matrix | None) -> Iterator[LintProblem]:
    when = [entry.when]
    allows_cpu = any(conditions.accepts("vendor", value, "cpu") for value in entry.when.get("vendor", ()))
    if "vendor" in entry.when and "mode" not in entry.when and not allows_cpu:
        when.append({"mode": ("device",)})
    per_case = [[*when, *_requirements(repro, case)] for case in repro.cases if entry.covers(case)]
    if not per_case:
        message = 'this entry covers no case, because none has the role "bug": name its cases in `cases`'
        yield LintProblem(repro.path, entry.line, message)
        return
    problems = list(_check_conditions(repro, entry.line, "when", per_case, matrix))
    yield from problems
    if not any(problem.level == "error" for problem in problems):
        for fixed in entry.fixed:
            both = _check_conditions(repro, entry.line, "fixed", [[fixed, *each] for each in per_case], matrix)
            yield from (problem for problem in both if problem.level == "error")


def _check_conditions(
    repro: Repro, line: int, name: str, alternatives: list[list[Condition]], matrix: Matrix | None
) -> Iterator[LintProblem]:
    """Report if no stack can meet any alternative. Each is a list of conditions that must hold together."""
    own = alternatives[0][:2] if name == "requires" else alternatives[0][:1]
    unknown = [message for condition in own for message in _unknown_names(condition, matrix)]
    if unknown:
        yield from (LintProblem(repro.path, line, f"no stack can meet `{name}`: {message}") for message in unknown)
        return
    if _can_hold(alternatives, _stacks(matrix)):
        return
    words = " and ".join(f"{key} = {' or '.join(values)}" for each in alternatives[0] for key, values in each.items())
    if not _can_hold(alternatives, _possible_stacks(alternatives[0], matrix)):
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
                meant = vendors.named(value) or value
                yield f"there is no {key} {quoted(value)}; {suggest(meant, dict.fromkeys(choices))}"


def _can_hold(alternatives: list[list[Condition]], stacks: Sequence[Stack]) -> bool:
    return any(next(builds_on(stack, required), None) for required in alternatives for stack in stacks)


def _stacks(matrix: Matrix | None) -> list[Stack]:
    implicit = {name: Stack(name, name, vendors.default_mode(name)) for name in vendors.names()}
    return list({**implicit, **(matrix.stacks if matrix else {})}.values())


def _possible_stacks(required: Sequence[Condition], matrix: Matrix | None) -> list[Stack]:
    """Return the matrix's stacks, and any that could be added to it."""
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
    """Return whether both entries are open for some case on some build, and one's failure also matches the other."""
    if not (_includes(one.signature, other.signature) or _includes(other.signature, one.signature)):
        return False
    case = next((case for case in repro.cases if one.covers(case) and other.covers(case)), None)
    if case is None:
        return False
    required = [one.when, other.when, *_requirements(repro, case)]
    return any(
        all(conditions.is_open(entry, build, stack.name) for entry in (one, other))
        for stack in _possible_stacks(required, matrix)
        for build in builds_on(stack, required, [*one.fixed, *other.fixed])
    )


def _includes(loose: Signature, strict: Signature) -> bool:
    """Return whether `loose` matches the failure that `strict` describes."""
    texts = "\n".join(re.sub(r"\\(\W)|^\^|\$$", r"\1", pattern) for pattern in strict.match)
    return (
        loose.hang == strict.hang
        and all(getattr(loose, part) in (None, getattr(strict, part)) for part in ("raises", "signal", "exit"))
        and all(pattern in strict.match or found(pattern, texts) for pattern in loose.match)
    )

"""Makes a reproducer of a file of Triton's IR, by wrapping it in a script that compiles it.

The commands then need to know only scripts. The header keeps its line numbers, and so does the IR when it is compiled.
"""

from __future__ import annotations

import ast
import re
from pathlib import Path

from pytest_kernrepro.corpus.block import Block, find_block
from pytest_kernrepro.model import KernreproError, Repro

SUFFIXES = (".ttir", ".ttgir", ".mlir")

#: Also a header with a mistake in it, so that loading the file can refuse it.
_SIGN_OF_HEADER = re.compile(r"^[/# \t]*(?:///[ \t]*script|\[+[ \t]*tool\.kernrepro)", re.M | re.I)
#: What MLIR prints below the module when a pass fails. A log may put a margin before each line, such as the time.
_PIPELINE = re.compile(r"\{-#[ \t]*\n.{0,200}external_resources: \{[ \t]*\n.{0,200}mlir_reproducer:")
_ALIAS = re.compile(r"[#!][\w.]+ = ")
_COMMENT = re.compile(r"[ \t]*//")
_HELD = re.compile(r"\nIR = (.*)\n\ncompile_ir\(.*\)\n\Z", re.S)


def is_ir(text: str, path: Path) -> bool:
    """Whether the file holds IR, or is a log in which MLIR printed a reproducer."""
    if path.suffix in (*SUFFIXES, ".py", ".ipynb"):
        return path.suffix in SUFFIXES
    return bool(_PIPELINE.search(text)) and not re.search(r"^(?:>>> )?(?:import|from) \w", text, re.M)


def has_header(text: str) -> bool:
    return bool(_SIGN_OF_HEADER.search(text))


def as_script(text: str, path: Path) -> str:
    """Return the script that compiles the IR in this text."""
    lines = text.split("\n")
    header = []
    if block := _header_in(lines, path):
        header = [""] * (block.first - 1) + _with_hashes(lines[block.first - 1 : block.last]) + [""]
        lines[block.first - 1 : block.last] = [""] * (block.last - block.first + 1)
    elif path.suffix in SUFFIXES and (stray := _SIGN_OF_HEADER.search(text)):
        line = text.count("\n", 0, stray.start()) + 1
        raise KernreproError(
            f"{path}:{line}: this looks like part of a header, and would be ignored: "
            "in IR, start each of its lines with '//', from '// /// script' to '// ///'"
        )
    ir = _without_log("\n".join(lines), path).rstrip() + "\n"
    if not re.search(r"^[^/\n]*\bfunc\b", ir, re.M):
        raise KernreproError(f"{path}:1: there is no function in this file: give it a whole module of Triton's IR")
    # A line that looks like part of a Python header must not start a line of the script.
    is_plain = "'''" not in ir and not re.search(r"^\s*(?:\[|#\W|#dependencies)|[^\n\t -~]", ir, re.M)
    driver = Path(__file__).with_name("driver.py").read_text("utf-8")
    literal = f"r'''{ir}'''" if is_plain else repr(ir)
    return "\n".join([*header, driver, "", f"IR = {literal}", "", f"compile_ir({ascii(_name(path))}, IR)", ""])


def held_by(repro: Repro) -> str | None:
    """Return the IR of a reproducer that was read from an IR file, without its header, or None for any other."""
    held = repro.path.suffix != ".py" and _HELD.search(repro.source)
    return str(ast.literal_eval(held[1])).lstrip("\n") if held else None


def with_header_of(script: str, text: str, path: Path) -> str:
    """Return the text of an IR file, with the script's header in place of its own."""
    lines = text.split("\n")
    old, new = _header_in(lines, path), find_block(script, path)
    header = ["//" + line.lstrip()[1:] for line in script.split("\n")[new.first - 1 : new.last]] if new else []
    start, end = (old.first - 1, old.last) if old else (0, 0)
    return "\n".join([*lines[:start], *header, *lines[end:]])


def suffix_of(path: Path) -> str:
    """Return the suffix under which the file's IR is saved. That of a log is MLIR's own."""
    return path.suffix if path.suffix in SUFFIXES else ".mlir"


def _name(path: Path) -> str:
    return path.stem + suffix_of(path)


def _header_in(lines: list[str], path: Path) -> Block | None:
    try:
        return find_block("\n".join(_with_hashes(lines)), path)
    except KernreproError as error:
        raise KernreproError(str(error).replace("'#", "'//")) from None


def _with_hashes(lines: list[str]) -> list[str]:
    """Return the comments as Python writes them, and every other line that is not blank as a statement."""
    return [_COMMENT.sub("#", line, 1) if _COMMENT.match(line) else line.strip() and "pass" for line in lines]


def _without_log(text: str, path: Path) -> str:
    """Blank the lines around the first reproducer that MLIR printed, if there is one."""
    pipeline = _PIPELINE.search(text)
    if not pipeline:
        return text
    *above, margin = text[: pipeline.start()].split("\n")
    lines = [line[len(margin) :] for line in text.split("\n")]
    start = next((n for n in reversed(range(len(above))) if re.match(r'module\b|"builtin\.module"', lines[n])), None)
    end = next((n for n in range(len(above), len(lines)) if lines[n].startswith("#-}")), None)
    if start is None or end is None:
        raise KernreproError(
            f"{path}:{len(above) + 1}: MLIR's reproducer is cut short: "
            "copy it whole, from the aliases above `module` to the line #-}"
        )
    for number in reversed(range(start)):
        if _ALIAS.match(lines[number]):
            start = number
        elif lines[number].strip():
            break
    return "\n" * start + "\n".join(lines[start : end + 1])

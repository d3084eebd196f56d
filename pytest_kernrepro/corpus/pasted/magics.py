"""Replaces IPython's shell commands and magics with Python. No shell command is ever run."""

from __future__ import annotations

import re

from pytest_kernrepro.corpus.pasted.lines import Refused, commented, is_code, statement_starts
from pytest_kernrepro.files.text import quoted

#: Commands that install what the stack provides, or only show something. The script does the same without them.
_DISPENSABLE_COMMAND = re.compile(
    r"(?:sudo +|\w+=\S* +|(?:\S*python[\d.]*|\{sys\.executable\}) +-m +)*"
    r"(?:pip[\d.]*|uv +pip|conda +(?:install|list)|mamba +install|apt(?:-get)?|\w+-[sg]mi|rocminfo|lscpu|uname|ls|pwd"
    r"|echo|which|free|df|cat|grep|head|tail|yes|\S+ +(?:--version|-V))(?: .*)?"
)
_DISPENSABLE_MAGIC = re.compile(
    "pip|conda|mamba|uv|matplotlib|(?:re)?load_ext|autoreload|config|xmode|pdb|tb|whos?|ls|pwd|capture|time|timeit"
)
_EXPORTED = re.compile(
    r"""get_ipython\(\)\.(?:system\(['"](?P<shell>.*)['"]\)"""
    r"""|run_(?:line|(?P<cell>cell))_magic\(['"](?P<name>\w+)['"], *['"](?P<rest>.*)['"]\))$"""
)
_MAGIC = re.compile(r"%(?P<cell>%?)(?P<name>\w+)\s*(?P<rest>.*)")
_CAPTURE = re.compile(r"[\w, ]+= *[!%]")
_HELP = re.compile(r"\?{1,2}[\w.]+|[\w.]+\?{1,2}")
_BARE_INSTALL = re.compile(r"(?:\$ +)?(?:pip3?|uv pip) install .*")
_TIMING_OPTIONS = re.compile(r"(?:-[nrp] ?\d+ +|-[tcqo] +)*")
_VARIABLE = re.compile(r"(\w+)(?: *= *| +)([^${]*)")


def without_magics(lines: list[str]) -> list[str]:
    script = list(lines)
    continued_to = 0
    for index in statement_starts(lines):
        statement = lines[index].strip()
        may_be_guarded = statement.startswith("get_ipython") and lines[index][0].isspace()
        if not is_code(statement) or index < continued_to or may_be_guarded:
            continue
        python = _translated(statement, index)
        if python == statement:
            continue
        indent = lines[index][: -len(lines[index].lstrip())]
        # A block must keep a statement.
        script[index] = indent + (python or f"{'pass  ' if indent else ''}# {statement}")
        continued_to = index + 1
        while not python and continued_to < len(lines) and lines[continued_to - 1].endswith("\\"):
            script[continued_to] = commented(lines[continued_to])
            continued_to += 1
    return script


def _translated(statement: str, index: int) -> str:
    """Return the Python that does what this statement does, which is "" if the script can do without it."""
    exported = _EXPORTED.match(statement)  # This is how Jupyter writes them when it exports a script.
    if exported and exported["cell"]:
        raise Refused(index, f"this is IPython's magic %%{exported['name']}: write its cell as plain Python")
    if exported:
        is_shell = exported["shell"] is not None
        return _translated(f"!{exported['shell']}" if is_shell else f"%{exported['name']} {exported['rest']}", index)
    if _HELP.fullmatch(statement) or _BARE_INSTALL.fullmatch(statement):
        return ""
    if statement.startswith("!") and _is_dispensable(statement.lstrip("! ")):
        return ""
    if statement.startswith("!") or _CAPTURE.match(statement):
        raise Refused(
            index,
            f"{quoted(statement)} is a notebook's shell command or magic, which is never run, and the script may "
            "depend on it: do that step yourself and delete the line, or write it in Python",
        )
    magic = _MAGIC.match(statement)
    return _magic(magic, index) if magic else statement


def _is_dispensable(command: str) -> bool:
    command = re.sub(r"""\"[^"]*"|'[^']*'|[\d&]?> ?(?:/dev/null|&\d)|>=""", "_", command)
    parts = re.split(r"&&|\|\|?|;", command)
    return ">" not in command and all(_DISPENSABLE_COMMAND.fullmatch(part.strip()) for part in parts)


def _magic(magic: re.Match[str], index: int) -> str:
    name, rest = magic["name"], magic["rest"]
    if name in ("time", "timeit") and rest:
        return _TIMING_OPTIONS.sub("", rest, count=1)
    if name in ("env", "set_env") and (variable := _VARIABLE.fullmatch(rest)):
        return f"import os; os.environ[{variable[1]!r}] = {variable[2]!r}"
    if _DISPENSABLE_MAGIC.fullmatch(name) or (name == "env" and re.fullmatch(r"\w*", rest)):
        return ""
    raise Refused(
        index,
        f"{quoted(magic[0])} is an IPython magic, which a script cannot run: delete it, or write it in plain Python",
    )

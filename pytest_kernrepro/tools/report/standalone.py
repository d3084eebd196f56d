"""Makes a reproducer fail under a bare `python script.py`, with no arguments or variables to remember."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Mapping

from pytest_kernrepro.files.parsers import parse_python
from pytest_kernrepro.model import Build, Case, Repro

SELECTOR = "REPRO_CASE"

_PREAMBLE = """\
# Added for this report: the settings under which the script was run.
import os as _os, sys as _sys
{settings}"""
_CASES = """\
_args, _env = {{  # {selector}=NAME picks another case
{rows}}}[_os.environ.get("{selector}", {default})]
_sys.argv[1:] = _sys.argv[1:] or _args
_os.environ.update(_env)
"""


def settings(build: Build, stack_env: Mapping[str, str], device: str, sources: str) -> dict[str, str]:
    """Return the variables that the stack had set, as far as the compiler or the script reads them."""
    named = {"KERNREPRO_DEVICE": device, "KERNREPRO_MODE": build.mode, **stack_env}
    if build.mode == "compile":  # the reader has the hardware, or else kernrepro sets these
        del named["KERNREPRO_DEVICE"], named["KERNREPRO_MODE"]
    found = {name: value for name, value in build.switches.items() if "<path>" not in value}
    found.update({name: value for name, value in named.items() if re.search(rf"\b{re.escape(name)}\b", sources)})
    if build.mode == "interpret" and re.search(r"\btriton\b", sources):
        found["TRITON_INTERPRET"] = "1"
    if build.mode == "interpret" and re.search(r"\bjax\b", sources):
        found["JAX_PLATFORMS"] = "cpu"
    return found


def has_settings(repro: Repro) -> bool:
    return any(case.args or case.env for case in repro.cases)


def with_settings(repro: Repro, case: Case, variables: Mapping[str, str]) -> str:
    """Return the source with the variables and the cases written in, below its docstring and `__future__` imports."""
    text = "".join(f"_os.environ[{_literal(name)}] = {_literal(value)}\n" for name, value in variables.items())
    if has_settings(repro):
        rows = "".join(f"    {_literal(c.name)}: ({_literal(c.args)}, {_literal(dict(c.env))}),\n" for c in repro.cases)
        text += _CASES.format(selector=SELECTOR, rows=rows, default=_literal(case.name))
    if not text:
        return repro.source
    lines = repro.source.split("\n")
    at = _first_statement(repro.source)
    return "\n".join([*lines[:at], _PREAMBLE.format(settings=text), *lines[at:]])


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _first_statement(source: str) -> int:
    """Return the index of the line where the script's own code starts."""
    if (tree := parse_python(source)) is None:  # the stack's Python may be newer than ours
        first = re.search(r"^(?:import |from (?!__future__))", source, re.MULTILINE)
        return source.count("\n", 0, first.start()) if first else 0
    for index, node in enumerate(tree.body):
        docstring = index == 0 and isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not docstring and not (isinstance(node, ast.ImportFrom) and node.module == "__future__"):
            return min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) - 1
    return 0

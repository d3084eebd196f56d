"""Joins the code cells of a Jupyter notebook into one script."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from pytest_kernrepro.corpus.pasted.characters import dedented, retyped
from pytest_kernrepro.corpus.pasted.lines import Refused, is_code
from pytest_kernrepro.corpus.pasted.magics import without_magics
from pytest_kernrepro.corpus.pasted.prompts import printing_its_value, without_prompts
from pytest_kernrepro.files.text import quoted
from pytest_kernrepro.model import KernreproError

_START = re.compile(r'\s*\{\s*"(?:cells|metadata|nbformat\w*)"\s*:')
_REMEDY = "save it again from Jupyter, or export it with `jupyter nbconvert --to script`"


def is_notebook(text: str, path: Path) -> bool:
    """Whether the file is a notebook, by its name or its text. Run as Python, a notebook's JSON might do nothing."""
    return path.suffix == ".ipynb" or bool(_START.match(text))


def script_in(text: str, path: Path) -> str:
    script: list[str] = []
    for number, source, shows_a_value in _code_cells(text, path):
        try:
            lines = without_magics(dedented(retyped(without_prompts(source.rstrip().split("\n")))))
        except Refused as refusal:
            raise KernreproError(f"{path}: cell {number}, line {refusal.index + 1}: {refusal}") from None
        script += [f"# %% cell {number}", *(printing_its_value(lines) if shows_a_value else lines), ""]
    if not any(map(is_code, script)):
        raise KernreproError(f"{path}: this notebook has no code: add the cells that show the bug")
    return "\n".join(script)


def _code_cells(text: str, path: Path) -> list[tuple[int, str, bool]]:
    """Return each code cell's number and source, and whether Jupyter showed its value."""
    try:
        notebook = json.loads(text)
        metadata = notebook.get("metadata", {})
        language = metadata.get("language_info", {}).get("name") or metadata.get("kernelspec", {}).get("language")
        if language and "python" not in language.lower():
            raise KernreproError(f"{path}: this notebook is written in {quoted(language)}: a reproducer is Python")
        cells = enumerate(notebook["cells"], 1)
        return [(number, _source(cell), _has_a_value(cell)) for number, cell in cells if cell["cell_type"] == "code"]
    except json.JSONDecodeError as error:
        raise KernreproError(f"{path}:{error.lineno}: this notebook is not valid JSON: {_REMEDY}") from None
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        raise KernreproError(f"{path}: this is not a notebook in Jupyter's format 4: {_REMEDY}") from None


def _source(cell: dict[str, Any]) -> str:
    source = re.sub(r"\r\n?", "\n", "".join(cell["source"]))
    return source.replace("\0", "").encode("utf-8", "replace").decode()


def _has_a_value(cell: dict[str, Any]) -> bool:
    return any(output["output_type"] == "execute_result" for output in cell.get("outputs", ()))

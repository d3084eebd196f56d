"""Turns a script as people post it into plain Python: a notebook, a piece of Markdown, or a session with its prompts.

Each line of a text keeps its number, and what is not code becomes a comment. Where dropping something could change
what the script does, the file is refused. Plain Python comes back as it is.
"""

from __future__ import annotations

import re
from pathlib import Path

from pytest_kernrepro.corpus.pasted import notebook
from pytest_kernrepro.corpus.pasted.characters import dedented, retyped
from pytest_kernrepro.corpus.pasted.fences import without_fences
from pytest_kernrepro.corpus.pasted.lines import Refused
from pytest_kernrepro.corpus.pasted.magics import without_magics
from pytest_kernrepro.corpus.pasted.prompts import without_prompts
from pytest_kernrepro.model import KernreproError

#: A text without any of these is plain Python, which this tells without scanning its strings.
_SIGN_OF_PASTING = re.compile(
    r"\A(?:[ \t]*(?:#.*)?\n)*[ \t]+[^#\s]|^[ \t]*(?:[`~!%>?$]|In ?\[|pip3? )|\?$|= *[!%]|&#?\w+;|get_ipython", re.M
)


def as_python(text: str, path: Path) -> str:
    """Return the script that the text of this file holds."""
    if notebook.is_notebook(text, path):
        return notebook.script_in(text, path)
    if text.isascii() and path.suffix != ".md" and not _SIGN_OF_PASTING.search(text):
        return text
    try:
        lines = without_fences(text.split("\n"), is_markdown=path.suffix == ".md")
        return "\n".join(without_magics(dedented(retyped(without_prompts(lines)))))
    except Refused as refusal:
        raise KernreproError(f"{path}:{refusal.index + 1}: {refusal}") from None

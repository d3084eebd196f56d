"""Starts a corpus in a repository, and leaves the repository's own tests as they were."""

from __future__ import annotations

import ast
import os
import re
from dataclasses import dataclass
from pathlib import Path

from pytest_kernrepro import corpus
from pytest_kernrepro.corpus import edit
from pytest_kernrepro.corpus.files import MAX_SCRIPT, read_source
from pytest_kernrepro.corpus.project import text_in
from pytest_kernrepro.files.text import decode, encode_like, read_bytes, write_atomic
from pytest_kernrepro.matrix.load import FILE_NAMES, load_matrix, matrix_in
from pytest_kernrepro.model import KernreproError

_MATRIX = """\
# The stacks that reproducers run on. Select them with `pytest --device=NAME`; tags, globs and commas work too.
# Each vendor's name (nvidia, amd, metax, ascend, ...) works without being listed: it is this Python on its hardware.
version: 1
{folders}stacks:
  cpu: {{vendor: cpu}}  # Triton's interpreter, and JAX and torch on the processor
  # sm80: {{vendor: nvidia, mode: compile, arch: 80}}  # the real compiler, with no device
  # lab: {{vendor: metax, launcher: [ssh, lab], python: /opt/conda/bin/python}}
"""

_EXAMPLE = '''\
# /// script
# dependencies = []
#
# [tool.kernrepro]
# title = "Example: adding from left to right loses a small term"
# requires = { mode = ["device", "interpret"] }
#
# [tool.kernrepro.cases]
# left_to_right = {}
# exact = { args = ["--exact"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = 'the sum is 0\\.0, not 1\\.0'
# ///
"""This is what a reproducer looks like: a plain script that exits 0 unless the bug is present.

Delete it once you have added a real one with `kernrepro add SCRIPT --name ID`.
"""

import functools
import math
import operator
import sys

terms = [1e16, 1.0, -1e16]
total = math.fsum(terms) if "--exact" in sys.argv else functools.reduce(operator.add, terms)
assert total == 1.0, f"the sum is {total}, not 1.0"
'''

# With a name of its own, the hook does not clash with a `pytest_addoption` that the file has or gains.
_HOOK = '''\
@pytest.hookimpl(specname="pytest_addoption")
def pytest_addoption_kernrepro(parser):
    """`pytest --device=STACKS` runs the reproducers. Without pytest-kernrepro, the other tests still run."""
    from importlib.util import find_spec
    from pathlib import Path

    if find_spec("pytest_kernrepro"):
        from pytest_kernrepro.plugin import add_device_option

        add_device_option(parser, matrix=Path(__file__).parent / "{matrix}")
'''
_OWN_DEVICE = re.compile(r"""\baddoption\(\s*(?:["'][^"'\n]*["']\s*,\s*)*["']--device["']""")


@dataclass(frozen=True)
class Setup:
    changed: list[tuple[str, Path]]  # "created" or "updated", and the file
    device_owner: Path | None  # a conftest that already defines `--device`, and keeps it
    matrix: Path


def init(root: Path) -> Setup:
    """Write only the files that are missing, so that it is safe to run again."""
    root = Path(os.path.abspath(root))
    if root.exists() and not root.is_dir():
        raise KernreproError(f"{root} is a file: name the repository's folder")
    conftest = root / "conftest.py"
    before = read_source(conftest) if os.path.lexists(conftest) else ""
    matrix, repros, results, files = _plan_corpus(root)
    after = _with_hook(before, conftest, matrix.name)
    files.update(_plan_gitignore(root, results))
    if not corpus.discover(repros):
        files[repros / "example.py"] = _EXAMPLE
    changed = [("updated" if path.exists() else "created", path) for path in [*files, *[conftest] * (after != before)]]
    for path, data in files.items():
        write_atomic(path, data)
    if after != before and conftest.exists():
        edit.save(conftest, before, after)
    elif after != before:
        write_atomic(conftest, after)
    return Setup(changed, _device_owner(root), matrix)


def _plan_corpus(root: Path) -> tuple[Path, Path, Path, dict[Path, str | bytes]]:
    """Return the paths of the matrix and its two folders, and the files to write. Names in use are avoided."""
    path = matrix_in(root)
    if path:
        matrix = load_matrix(path)
        return path, matrix.repros, matrix.results, {}
    path = root / (FILE_NAMES[-1] if os.path.lexists(root / FILE_NAMES[0]) else FILE_NAMES[0])
    if os.path.lexists(path):
        raise KernreproError(f"{root} has a {FILE_NAMES[0]} and a {path.name}, and neither lists stacks: rename one")
    folders = {
        "repros": "kernrepro-repros" if _holds_other_code(root / "repros") else "repros",
        "results": "kernrepro-results" if _holds_other_results(root / "results") else "results",
    }
    text = _MATRIX.format(folders="".join(f"{key}: {name}\n" for key, name in folders.items() if name != key))
    return path, root / folders["repros"], root / folders["results"], {path: text}


def _holds_other_code(folder: Path) -> bool:
    scripts = corpus.discover(folder)
    return folder.is_file() or (bool(scripts) and not any("tool.kernrepro" in text_in(path) for path in scripts))


def _holds_other_results(folder: Path) -> bool:
    if not folder.is_dir():
        return os.path.lexists(folder)
    return any(folder.iterdir()) and not any("kernrepro" in text_in(path)[:300] for path in folder.glob("*.jsonl"))


def _device_owner(root: Path) -> Path | None:
    conftests = (path for depth in ("", "*/", "*/*/") for path in sorted(root.glob(f"{depth}conftest.py")))
    return next((path for path in conftests if _OWN_DEVICE.search(text_in(path))), None)


def _with_hook(source: str, path: Path, matrix: str) -> str:
    if "add_device_option" in source:
        return source
    try:
        statements = ast.parse(source).body
    except SyntaxError as error:
        raise KernreproError(f"{path}:{error.lineno}: not valid Python ({error.msg}): repair it first") from None
    imports = [name for each in statements if isinstance(each, ast.Import) for name in each.names]
    parts = [source.rstrip("\n")] if source.strip() else []
    if not any(name.name == "pytest" and not name.asname for name in imports):
        parts.append("import pytest  # noqa: E402" if statements else "import pytest")
    return "\n\n\n".join([*parts, _HOOK.format(matrix=matrix)])


def _plan_gitignore(root: Path, results: Path) -> dict[Path, str | bytes]:
    """Return a `.gitignore` that covers the results folder, if git is in use and that folder does not exist yet."""
    path = root / ".gitignore"
    uses_git = path.is_file() or any((folder / ".git").exists() for folder in (root, *root.parents))
    if not uses_git or not results.is_relative_to(root) or results.exists():
        return {}
    name = results.relative_to(root).as_posix()
    data = read_bytes(path, MAX_SCRIPT) if path.is_file() else b""
    text = decode(data)
    if any(line.strip().removesuffix("*").strip("/") == name for line in text.split("\n")):
        return {}
    gap = "\n" if text and not text.endswith("\n") else ""
    return {path: encode_like(data, f"{text}{gap}/{name}/\n")}

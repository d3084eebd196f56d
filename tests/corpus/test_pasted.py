"""Scripts as people post them run as their author ran them, or are refused with the cause."""

import json
import textwrap
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_kernrepro import corpus
from pytest_kernrepro.corpus.pasted import as_python
from pytest_kernrepro.model import KernreproError
from support.project import Project

CODE = """\
import os

def total(sizes):
    return (sum(sizes)
            % 5)
assert total([3, 4]) > 2, "wrong sum"
"""
TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n    import os\nValueError: no\n'
SESSION = """\
Python 3.11.2 (main) on linux
Type "help" for more information, it's free.
>>> def total(sizes):
...     return sum(sizes) % 5
...
>>> total([1])
1
>>> assert total([3, 4]) > 2, "wrong sum"
"""
IPYTHON = """\
In [9]: !pip install acme
Requirement already satisfied: acme

In [10]: def total(sizes):
    ...:     return sum(sizes) % 5
    ...:

In [11]: %timeit -n 10 size = total([3, 4])
12 ns per loop

In [12]: size
Out[12]: 2

In [13]: assert size > 2, "wrong sum"
"""


def notebook(*sources, language="python"):
    shown = [{"output_type": "execute_result", "data": {"text/plain": ["raise SystemExit(3)"]}}]
    cells = [{"cell_type": "code", "source": each.splitlines(True), "outputs": shown} for each in sources]
    cells.insert(0, {"cell_type": "markdown", "source": "```python\nraise SystemExit(3)\n```"})
    return json.dumps({"cells": cells, "metadata": {"language_info": {"name": language}}, "nbformat": 4}, indent=1)


#: Each of these fails with "wrong sum". `touch ran` would leave a file in the project.
RUNS = {
    "fenced.py": f"```python\n{CODE}```",
    "unmarked.py": f"```\n{CODE}```\nIt gives:\n```\n{TRACEBACK}```\n",
    "unclosed.py": f"~~~py\n{CODE}",
    "unopened.py": f"{CODE}```\n",
    "issue.md": f"## It's wrong :(\n```sh\npip install a\n```\n```Python\n{CODE}```\n```python\n{TRACEBACK}```\n'''",
    "in_a_list.py": "1. Run this:\n\n" + textwrap.indent(f"```python\n{CODE}```\n", "   "),
    "quoted.py": textwrap.indent(f"```python\n{CODE}```\n", "> ", lambda _: True),
    "indented.py": textwrap.indent(CODE, "\t"),
    "curly.py": CODE.replace('"wrong sum"', "“wrong sum”").replace("    ", "\xa0" * 4).replace(",", "，"),
    "entities.py": CODE.replace(">", "&gt;").replace('"', "&quot;"),
    "session.py": SESSION + TRACEBACK,
    "fenced_session.py": f"See:\n```pycon\n{SESSION}```\n",
    "ipython.py": IPYTHON,
    "page.py": f"In [ ]:\n{CODE}",
    "pip.py": f"!pip install -q 'a[b]>=1' \\\n  c > /dev/null\nif True:\n    !nvidia-smi\n%matplotlib inline\n{CODE}",
    "variable.py": "%env WHY=wrong sum\nimport os\nos.getenv?\nassert False, os.environ['WHY']",
    "exported.py": f"get_ipython().system('pip install a')\nget_ipython().run_line_magic('load_ext', 'a')\n{CODE}",
    "cells.ipynb": notebook("%%capture\n%pip install a", "%%time\nsize = 2\nsize", "assert size > 2, 'wrong sum'"),
    "renamed.py": notebook(CODE),
    "tests.py": "```python\ndef test_sum():\n    assert 2 > 2, 'wrong sum'\n```",
}
REFUSED = {
    "shell.py": (f"{CODE}!touch ran\n", r"shell.py:7: '!touch ran' is a notebook's shell command"),
    "chained.py": ("!pip install a && touch ran\n", "shell command"),
    "redirected.py": ("!echo 7 > ran\n", "shell command"),
    "captured.py": ("files = !touch ran\n", "shell command"),
    "folder.py": ("%cd data\n", "folder.py:1: '%cd data' is an IPython magic"),
    "two.md": (f"```python\n{CODE}```\nOr:\n```python\ntotal([])\n```", "two.md:10: this Markdown has 2 fenced"),
    "none.md": ("```cpp\nint main();\n```", "no block of this Markdown"),
    "mixed.py": (f">>> size = 2\n{CODE}", "mixed.py:2: this line of code has no prompt"),
    "bash.ipynb": (notebook("size = 1", "%%bash\ntouch ran"), "cell 3, line 1: '%%bash' is an IPython magic"),
    "written.ipynb": (notebook(f"%%writefile a.py\n{CODE}", "!python a.py"), "%%writefile"),
    "julia.ipynb": (notebook("1", language="julia"), "written in 'julia'"),
    "empty.ipynb": (notebook("!pip install a"), "has no code"),
    "cut.ipynb": (notebook(CODE)[:200], "not valid JSON"),
    "other.ipynb": ('{"cells": [1]}', "not a notebook"),
}


PIECES = [*IPYTHON.split("\n"), "```", "```py", ">>> ", "... ", "'''", "a?", "In[1]:", *">(\\“%! \n"]


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("pasted"))
    texts = {**RUNS, **{name: text for name, (text, _) in REFUSED.items()}}
    for name, text in texts.items():
        (project.path / name).write_text(text.replace("touch ran", f"touch ran {project.path}/ran"), "utf-8")
    return project, project.kernrepro("run", *texts, "--device=cpu").stdout


@pytest.mark.parametrize("name", RUNS)
def test_a_pasted_script_fails_as_it_did_for_its_author(ran, name):
    (result,) = (each for each in ran[0].results() if Path(name).stem in each["repro"].replace(".", "/").split("/"))
    assert result["verdict"] == "fail" and "AssertionError: wrong sum" in "\n".join(result["lines"]), result


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_become_python_is_refused_with_its_place(ran, name):
    with pytest.raises(KernreproError, match=REFUSED[name][1]):
        as_python(REFUSED[name][0], Path(name))
    assert f"{name}:" in ran[1] and not (ran[0].path / "ran").exists()


def test_lines_keep_their_numbers_and_a_shown_value_is_printed():
    lines = as_python(SESSION, Path("a.py")).split("\n")
    assert len(lines) == SESSION.count("\n") + 1 and lines[5:7] == ["print(total([1]))", "# 1"]


def test_plain_python_stays_as_it_is():
    tricky = (
        """'''Use it so:\n```python\n>>> f(“a”)\n!ls &lt;\n```\n'''\nx = (1\n% 2\n!= 3)  # what?\ny = 1 \\\n% 2\n"""
    )
    tricky += """名 = f"{"，".join("ab")}"\nif COLAB:\n    get_ipython().system('wget a')\n"""
    assert as_python(tricky, Path("a.py")) == tricky


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES)))
def test_any_text_keeps_its_lines_or_is_refused(pieces):
    text = "".join(piece + "\n" * (len(piece) > 2) for piece in pieces)
    try:
        assert as_python(text, Path("a.py")).count("\n") == text.count("\n")
    except KernreproError as error:
        assert str(error).startswith("a.py:")


@pytest.mark.heavy
def test_add_writes_a_plain_script_and_check_and_lint_read_the_notebook(project):
    original = project.write("bug.ipynb", RUNS["cells.ipynb"])
    assert "the same bug" in project.kernrepro("check", "bug.ipynb", "--device=cpu", "--match=wrong sum").stdout
    assert "warning: Python alone cannot run" in project.kernrepro("lint", "bug.ipynb").stdout
    assert project.kernrepro("add", "bug.ipynb", "--device=cpu").returncode == 0
    assert original.read_text() == RUNS["cells.ipynb"]
    assert "AssertionError: wrong sum" in project.run("python3", "repros/bug.py").stderr
    project.pytest()
    assert project.verdicts() == {"bug::default[cpu]": "xfail"}


@pytest.mark.heavy
def test_accept_edits_only_the_header_of_a_pasted_file_and_leaves_a_notebook_alone(project):
    header = '# /// script\n# [tool.kernrepro]\n# title = "A sum"\n# ///\n'
    texts = {"bare.py": IPYTHON, "listed.py": "Run:\n" + textwrap.indent(f"```python\n{header}{CODE}```\n", "  ")}
    paths = [project.write(f"repros/{name}", text) for name, text in texts.items()]
    book = project.write("repros/z_book.py", notebook(CODE))
    project.pytest()
    done = project.kernrepro("accept", "--yes")
    assert "z_book.py: this is a notebook" in done.stdout + done.stderr and book.read_text() == notebook(CODE)
    for path in paths:
        assert corpus.load(path, "bug").entries
        code = [[line for line in text.split("\n") if "#" not in line] for text in (path.read_text(), texts[path.name])]
        assert code[0] == code[1]


@pytest.mark.heavy
def test_a_notebook_that_asks_for_cuda_runs_on_the_cpu(project):
    project.write("bug.ipynb", notebook("import torch", "assert torch.ones(1, device='cuda').item() == 2, 'wrong sum'"))
    project.kernrepro("run", "bug.ipynb", "--device=cpu")
    assert [each["verdict"] for each in project.results()] == ["fail"]

"""`kernrepro reduce`: the result is small, is a whole script, and shows the same bug."""

import ast
import json
import signal
import subprocess
import sys

import pytest

from pytest_kernrepro.tools.narrow.reduce import edits, syntax

#: Stands beside the script as the thing that has the bugs.
LIBRARY = """
import os

def lower(width, unroll=1):
    if width == 3:
        os.abort() if unroll == 2 else os.kill(os.getpid(), 11)

def double(x):
    return x * 2 + (x == 7 and "FIXED" not in os.environ)
"""

CRASH = """
'''A docstring.'''
import math
import sys
import library

def unused():
    return math.pi

def build(width, name):
    print("building", name)
    library.lower(width + 0, unroll=2)

def main():
    sizes = [math.floor(1.5), 3]
    for size in sizes:
        if size:
            build(size, "kernel")
    print("done", file=sys.stderr)

main()
"""

WRONG_VALUE = """
import library
print("starting")
x = 7
expected = x + x
assert library.double(x) == expected
"""


@pytest.fixture
def project(project):
    project.matrix("cpu: {vendor: cpu}\nnew: {vendor: cpu, env: {FIXED: '1'}}")
    project.write("repros/library.py", LIBRARY)
    return project


def reduced(project, *arguments):
    done = project.kernrepro("reduce", "bug", "--device=cpu", "--out=repros/small.py", *arguments)
    out = project.path / "repros/small.py"
    return done, out.read_text() if out.exists() else None


def test_a_crash_keeps_its_header_and_does_not_slide_to_another(project):
    script = project.repro("bug", CRASH, "[[tool.kernrepro.xfail]]\nsignal = 'SIGABRT'")
    before = script.read_text()
    done, small = reduced(project, "--jobs=2")
    assert done.returncode == 0 and "the reduced script needs these files beside it: library.py" in done.stderr
    assert small.startswith(before[: before.index("\n'''")]) and script.read_text() == before
    assert len(ast.parse(small).body) <= 3 and "unroll=2" in small and "def " not in small
    assert project.run(sys.executable, "repros/small.py").returncode == -signal.SIGABRT


@pytest.mark.heavy
def test_a_wrong_value_needs_a_good_stack_and_keeps_passing_there(project):
    project.repro("bug", WRONG_VALUE, "[[tool.kernrepro.xfail]]\nraises = 'AssertionError'")
    done, small = reduced(project)
    assert done.returncode == 2 and "--good" in done.stderr and small is None
    assert "does not pass on cpu" in reduced(project, "--good=cpu")[0].stderr
    done, small = reduced(project, "--good=new", "--jobs=1")
    assert done.returncode == 0 and "print" not in small
    assert project.run(sys.executable, "repros/small.py").returncode == 1
    assert project.run(sys.executable, "repros/small.py", env={"FIXED": "1"}).returncode == 0


def test_ctrl_c_keeps_the_best_so_far(project):
    # Without the line that sets `pause`, a variant sleeps, so the search is still going when the signal comes.
    body = "import os, time\nunused = 1\npause = [600]\npause[0] = 0\ntime.sleep(pause[0])\nos.abort()\n"
    project.repro("bug", body)
    command = [sys.executable, "-m", "pytest_kernrepro", "reduce", "bug", "--device=cpu", "--out=small.py", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=project.path, env=project.env, **pipes) as process:
        next(line for line in process.stderr if "variants" in line)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=120)
    assert process.returncode == 130 and "Traceback" not in err and json.loads(out)["finished"] is False
    assert "unused" not in (project.path / "small.py").read_text()
    assert project.run(sys.executable, "small.py").returncode == -signal.SIGABRT


@pytest.mark.parametrize(
    ("body", "out", "said"),
    [
        (CRASH, "repros/bug.py", "is the script"),
        (CRASH, "repros", "not a plain file"),
        ("x = 1\ndef (", "small.py", "bug.py:2:"),
        ("pass", "small.py", "does not fail"),
    ],
    ids=["itself", "folder", "syntax", "clean"],
)
def test_bad_input_is_explained(project, body, out, said):
    project.repro("bug", body)
    done = project.kernrepro("reduce", "bug", "--device=cpu", "--out", out)
    assert done.returncode == 2 and said in done.stderr


def variants(source):
    return [edit.apply() for edit in edits.edits(syntax.render(ast.parse(source)), ())]


def test_no_edit_takes_away_a_device_a_tolerance_or_a_seed():
    source = "import torch\ntorch.manual_seed(0)\nx = torch.rand(4, device='cuda').cpu()\ntorch.allclose(x, x, atol=1)"
    for variant in variants(source):
        assert "torch.rand" not in variant or ("device='cuda').cpu()" in variant and "seed" in variant)
        assert "allclose" not in variant or "atol=1" in variant


def test_no_path_is_simplified_in_a_script_that_removes_files():
    source = "import shutil, sys\npath = sys.prefix + '/scratch'\nshutil.rmtree(path)"
    assert all("sys.prefix + '/scratch'" in variant for variant in variants(source) if "rmtree" in variant)


@pytest.mark.heavy
def test_every_edit_of_every_reproducer_can_be_made(root):
    for path in sorted(root.glob("repros/*/*.py")):
        source = syntax.render(ast.parse(path.read_text()))
        assert ast.dump(ast.parse(syntax.wrapped(source))) == ast.dump(ast.parse(path.read_text()))
        for edit in list(edits.edits(source, ()))[::7]:
            assert isinstance(edit.apply(), str)


@pytest.mark.heavy
def test_200_lines_with_one_crashing_kernel_come_down_to_30(project, root):
    project.matrix(
        "old: {vendor: nvidia, mode: compile, arch: 90, packages: [triton==3.6.0]}\n"
        "new: {vendor: nvidia, mode: compile, arch: 90}"
    )
    done = project.kernrepro(
        "reduce", root / "tests/tools/gated_attention.py", "--device=old", "--out=small.py", "--json"
    )
    found = json.loads(done.stdout)
    assert done.returncode == 0 and found["lines_before"] == 200 and found["lines"] <= 30
    assert project.kernrepro("check", "small.py", "--device=old", "--match=numScanBlocks").returncode == 1
    assert project.kernrepro("check", "small.py", "--device=new").returncode == 0

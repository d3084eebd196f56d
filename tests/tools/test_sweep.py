"""`kernrepro sweep`: what it finds, and what it may call a workaround."""

import json

import pytest

HEAVY = pytest.mark.heavy

SWITCHED = """
import os
mode = os.environ.get("MODE")
if mode is None:
    raise ValueError("bad layout")
out = [2 if mode == "wrong" else 1]
"""

#: A call that may be skipped is traced, so the check after it has to share the interpreter's one trace function.
TRACED = "import iniconfig\ndef main(go):\n    go and iniconfig.IniConfig('', '')\n    assert out[0] == 1\nmain({})"

KERNEL = """
import torch
import triton
import triton.language as tl

@triton.jit
def copy(x_ptr, out_ptr, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out_ptr + i, tl.load(x_ptr + i, mask=i < 12), mask=i < 12)

x, out = torch.arange(12.0), torch.zeros(12)
copy[(1,)](x, out, 12)
assert torch.equal(out, x)
"""


def swept(project, *arguments):
    done = project.kernrepro("sweep", *arguments, "--json")
    found = json.loads(done.stdout)
    outcomes = {
        " ".join(f"{name}={value}" for name, value in {**trial["set"], **trial["env"]}.items()): trial["outcome"]
        for trial in found["trials"]
    }
    return done.returncode, outcomes, found


@pytest.mark.parametrize(
    ("check", "wrong", "right", "status"),
    [
        ("assert out[0] == 1", "other", "correct", 0),
        pytest.param("try: assert out[0] == 1\nexcept AssertionError: pass", "other", "correct", 0, marks=HEAVY),
        (TRACED.format("True"), "other", "correct", 0),
        pytest.param(TRACED.format("False"), "other", "error", 1, marks=HEAVY),
        ("assert len(out) == 1", "runs", "runs", 1),
    ],
    ids=["checked", "check caught", "traced too", "work skipped", "unchecked"],
)
def test_a_workaround_counts_only_if_a_value_check_passed(project, check, wrong, right, status):
    project.write("plain.py", SWITCHED + check)
    found = swept(project, "plain.py", "--device=cpu", "--env=MODE=wrong,right")
    assert found[:2] == (status, {"": "bug", "MODE=wrong": wrong, "MODE=right": right})


@pytest.mark.parametrize(
    ("body", "option", "said"),
    [
        ("pass", "--jobs=1", "does not fail"),
        (SWITCHED, "--set=4", "NAME=A,B"),
        (SWITCHED, "--env=MY_TOKEN=a", "secret"),
    ],
)
def test_bad_input_is_explained(project, body, option, said):
    project.write("plain.py", body)
    done = project.kernrepro("sweep", "plain.py", "--device=cpu", option)
    assert done.returncode == 2 and said in done.stderr


@pytest.mark.heavy
def test_a_kernels_argument_is_changed_without_an_edit(project):
    pytest.importorskip("triton")
    project.write("plain.py", KERNEL)
    status, outcomes, found = swept(project, "plain.py", "--device=cpu", "--set=BLOCK=8,16", "--set=TYPO=1")
    assert (status, outcomes) == (0, {"": "bug", "BLOCK=8": "other", "BLOCK=16": "correct"})
    assert {"TYPO", "num_warps"} <= set(found["unreached"])  # the interpreter takes no launch options


@pytest.mark.heavy
@pytest.mark.parametrize("release", ["2.3.1", "3.6.0"])
def test_a_setting_reaches_a_launch_under_an_autotuner(project, release):
    pytest.importorskip("torch")
    project.matrix(f"old: {{vendor: nvidia, mode: compile, arch: 80, packages: [triton=={release}]}}")
    tuner = '@triton.autotune([triton.Config({"BLOCK": 12}), triton.Config({"BLOCK": 24})], key=[])\n@triton.jit'
    project.write("plain.py", KERNEL.replace("@triton.jit", tuner).replace("(x, out, 12)", "(x, out)"))
    fixed = ["--set=num_warps=4", "--set=num_stages=2", "--jobs=1"]
    status, _, found = swept(project, "plain.py", "--device=old", "--set=BLOCK=16", *fixed)
    assert status == 0 and found["smallest"]["set"] == {"BLOCK": 16} and "num_warps" not in found["unreached"]


@pytest.mark.heavy
def test_one_to_three_stages_compile_on_amd(project, root):
    pytest.importorskip("torch")
    place = ["--matrix", root / "matrix.yaml", "--device=gfx942-triton3.6"]
    status, outcomes, found = swept(project, "amd/pipeline_four_stages", *place, "--set=num_warps=4", "--jobs=1")
    clean = {change: outcome for change, outcome in outcomes.items() if outcome != "bug"}
    assert clean == {f"num_stages={stages}": "compiles" for stages in (1, 2, 3)}
    assert status == 0 and found["smallest"]["set"] == {"num_stages": 3}

"""A test is held to the same evidence as a script, also on a stack that only compiles."""

import json

import pytest

from support.project import Project
from support.releases import BROKEN, HEADER, install

pytestmark = pytest.mark.heavy

#: Each test is clean on the broken release, in a file of its own whose entry expects the bug.
LOSES_THE_BUG = {
    "in_a_thread": "thread = threading.Thread(target=acmecc.fuse); thread.start(); thread.join()",
    "in_a_branch": "if len(__name__) > 999: acmecc.fuse()",
    "caught": "with contextlib.suppress(Exception): acmecc.fuse()",
    "does_nothing": "pass",
    "in_a_helper": "if len(__name__) > 999: helper()\ndef helper(): acmecc.fuse()",
}
KERNELS = """
import triton, triton.language as tl

@triton.jit
def fill(x_ptr):
    tl.store(x_ptr + tl.arange(0, 16), 1.0)

@triton.jit
def refused(x_ptr):
    tl.store(x_ptr + tl.arange(0, 15), 1.0)
"""
CONFTEST = """
import pytest, torch

@pytest.fixture
def x():
    tensor = torch.zeros(16, device="cuda")
    yield tensor
    assert tensor.is_cuda
"""
HELPER = "def require_ones(x):\n    if (x != 1).any():\n        raise AssertionError('not ones')\n"
VALUES = f"""
import unittest
import pytest, torch
from _checks import require_ones
{KERNELS}
def test_assert(x):
    fill[(1,)](x)
    assert x.sum().item() == pytest.approx(16)
    assert torch.equal(x, torch.ones_like(x))

def test_helper(x):
    fill[(1,)](x)
    require_ones(x)

def test_known_value(x):
    fill[(1,)](x)
    assert x.shape == (15,)

def test_no_kernel(x):
    assert x.device.type == "cuda"

class Old(unittest.TestCase):
    def test_method(self):
        x = torch.zeros(16, device="cuda")
        fill[(1,)](x)
        self.assertEqual(x[0].item(), 1.0)
"""
#: Each test finds what the tests before it have left in their process.
AFTER_OTHERS = f"""
import contextlib
import pytest, torch
{KERNELS}
@triton.autotune([triton.Config({{"N": 16}}), triton.Config({{"N": 32}})], key=[])
@triton.jit
def tuned(x_ptr, N: tl.constexpr, LESS: tl.constexpr):
    tl.store(x_ptr + tl.arange(0, N - LESS * (N // 32)), 1.0)

@triton.jit
def scatter(address):
    tl.store(tl.load(address).to(tl.pointer_type(tl.float32)), 1.0)

@pytest.fixture(scope="module")
def filled():
    return fill[(1,)](torch.zeros(16, device="cuda"))

def test_compiles(x): fill[(1,)](x)
def test_finds_it_compiled(x): fill[(1,)](x)
def test_has_no_kernel_of_its_own(x): pass
def test_tunes(x): tuned[(1,)](x, LESS=0)
def test_second_config_is_refused(x): tuned[(1,)](x, LESS=1)
def test_writes_anywhere(x): scatter[(1,)](torch.zeros(1, dtype=torch.int64, device="cuda"))
def test_known_value_is_wrong(x): fill[(1,)](x); assert torch.ones(1).item() == 2
def test_meets_a_limit(x):
    with contextlib.suppress(BaseException): torch.cuda.CUDAGraph()
    fill[(1,)](x)
def test_needs_values(x): fill[(1,)](x); torch.linalg.cholesky(x.view(4, 4))
def test_fixture_compiles(filled): pass
def test_fixture_has_compiled(filled): pass
"""
GUESSED = f"""
import torch
{KERNELS}
def test_guess(x):
    fill[(1,)](x)
    if x.max().item() > 0.5:
        refused[(1,)](x)
    else:
        fill[(1,)](x)
"""


def test_a_test_that_loses_the_failure_is_not_fixed(project):
    install(project.path / "site", "1.0", BROKEN)
    project.matrix(f"cpu: {json.dumps({'vendor': 'cpu', 'env': {'PYTHONPATH': str(project.path / 'site')}})}")
    project.write("pytest.ini", "[pytest]\nkernrepro_matrix = matrix.yaml\nfilterwarnings = ignore\n")
    for name, line in LOSES_THE_BUG.items():
        project.repro(name, f"import contextlib, threading\nimport acmecc\ndef test_it():\n    {line}\n", HEADER)
    project.pytest("repros")
    verdicts = {result["repro"]: result["verdict"] for result in project.results()}
    assert set(verdicts) == set(LOSES_THE_BUG)
    assert not {name for name, verdict in verdicts.items() if verdict in ("pass", "fixed")}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("compiled"))
    project.matrix("sm90: {vendor: nvidia, mode: compile, arch: 90}")
    project.write("tests/conftest.py", CONFTEST)
    project.write("tests/_checks.py", HELPER)
    project.write("tests/test_values.py", VALUES)
    project.write("tests/test_after_others.py", AFTER_OTHERS)
    header = "# /// script\n# [[tool.kernrepro.xfail]]\n# when = { mode = 'compile' }\n# match = 'power of 2'\n# ///\n"
    project.write("tests/test_guessed.py", header + GUESSED)
    project.kernrepro("run", "tests", "--device=sm90")
    return {result["case"]: result["verdict"] for result in project.results()}


def test_checks_on_values_that_no_kernel_computed_are_passed_over(compiled):
    assert [compiled[name] for name in ("test_assert", "test_helper", "Old::test_method")] == ["pass"] * 3


def test_checks_on_known_values_are_made(compiled):
    assert (compiled["test_known_value"], compiled["test_no_kernel"]) == ("fail", "skip")


def test_a_launch_behind_a_guess_is_not_fixed(compiled):
    assert compiled["test_guess"] in ("xfail", "error", "skip")


def test_a_test_is_judged_by_its_own_kernels_in_a_shared_process(compiled):
    passing = ("compiles", "finds_it_compiled", "tunes", "writes_anywhere", "fixture_compiles", "fixture_has_compiled")
    right = {
        **dict.fromkeys(passing, "pass"),
        **dict.fromkeys(("has_no_kernel_of_its_own", "meets_a_limit", "needs_values"), "skip"),
        **dict.fromkeys(("second_config_is_refused", "known_value_is_wrong"), "fail"),
    }
    assert {name: compiled[f"test_{name}"] for name in right} == right


LARGE = f"""
import torch
{KERNELS}
def test_reference_sized_for_a_card():
    x = torch.randn(2**15, 2**15, device="cuda", requires_grad=True)
    y = (x @ x).softmax(-1)
    y.sum().backward()
    out = torch.zeros_like(y)
    fill[(1,)](out)
    torch.testing.assert_close(out[0], x.grad[0])
    assert x.grad.is_cuda and x.grad.shape == x.shape and y.max().item() > 5

def test_shapes_are_still_checked():
    x = torch.randn(2**15, 2**14, device="cuda")
    fill[(1,)](x)
    x @ x

def test_operator_that_only_a_card_has():
    x = torch.ones(4, 4, device="cuda", dtype=torch.bfloat16)
    out = torch.mm(x, x, out_dtype=torch.float32)
    fill[(1,)](out)
    assert out.is_cuda and out.dtype == torch.float32

def test_too_slow():
    while True: torch.linalg.svd(torch.randn(1400, 1400, device="cuda"))

def test_too_large(): torch.ones(2**10, device="cuda").repeat(2**19)
"""


def test_work_that_is_sized_for_a_card_is_no_failure_of_the_build(project):
    project.matrix("sm90: {vendor: nvidia, mode: compile, arch: 90, memory: 1G}")
    project.write("tests/test_large.py", LARGE)
    project.kernrepro("run", "tests", "--device=sm90", "-k", "not slow")
    assert [result["verdict"] for result in project.results()] == ["pass", "fail", "pass", "skip"]
    project.kernrepro("run", "tests", "--device=sm90", "-k", "slow", "--timeout=1")
    assert "keeps tensors on the processor" in project.results()[0]["reason"]


FLEX = f"""
import torch
from torch._higher_order_ops.out_dtype import out_dtype
from torch.nn.attention.flex_attention import flex_attention
{KERNELS}
def test_backward_that_torch_has_only_for_a_card():
    x = torch.ones(1, 1, 16, 16, device="cuda", requires_grad=True)
    flex_attention(x, x, x)

def test_higher_order_operator_on_a_large_tensor():
    x = torch.ones(2**21, device="cuda")
    fill[(1,)](out_dtype(torch.ops.aten.mul.Tensor, torch.float32, x, x))

def test_own_refusal():
    x = torch.ones(1, device="cuda")
    raise NotImplementedError("no CPU")
"""


def test_what_torch_refuses_only_on_the_processor_is_no_failure_of_the_build(project):
    project.matrix("sm90: {vendor: nvidia, mode: compile, arch: 90}")
    project.write("tests/test_flex.py", FLEX)
    project.kernrepro("run", "tests", "--device=sm90")
    assert [result["verdict"] for result in project.results()] == ["skip", "pass", "fail"]

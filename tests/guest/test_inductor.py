"""`torch.compile` on a compile stack, with the real Inductor and Triton."""

import sys
from pathlib import Path

import pytest

from support.far_sides import program

pytest.importorskip("triton")
pytestmark = pytest.mark.heavy

MODELS = Path(__file__).parents[1] / "support" / "models.py"
LIKE_A_CARD = ["mlp", "dropout", "gated", "classified", "recurrent", "broken", "mixed", "sorted", "images", "resized"]
SM90 = "sm90: {vendor: nvidia, mode: compile, arch: 90}"
OPEN_BUG = (
    '[tool.kernrepro]\ntimeout = 300\n[[tool.kernrepro.xfail]]\nwhen = { mode = "compile" }\nmatch = "no.such.op"'
)
PLAIN = "[tool.kernrepro]\ntimeout = 300"

BROKEN_KERNEL = """
import torch, triton
import triton.language as tl

@triton.jit
def spoil(x_ptr):
    x = tl.load(x_ptr)
    tl.store(x_ptr, tl.inline_asm_elementwise("no.such.op $0, $1;", "=r,r", [x], tl.float32, True, 1))

@torch.compile(fullgraph=True)
def step(x):
    y = x.sin()
    spoil[(1,)](y)
    return y

step(torch.ones(8).cuda())
"""
WRITES_ITS_CODE = """
import sys, torch
from torch._inductor.utils import run_and_get_code

@torch.compile(fullgraph=True)
def step(x, weight):
    assert x.dim() == 2 and not x.dtype == torch.int8
    return (x @ weight).softmax(-1) if x.is_cuda else x

x = torch.ones(32, 32)
assert step(x, x) is x
out, (code,) = run_and_get_code(step, x.cuda(), x.cuda())
assert out.is_cuda and out.shape == (32, 32)
torch.testing.assert_close(out.cpu(), torch.full((32, 32), 1 / 32))
open(sys.argv[1], "w").write(code)
"""


@pytest.fixture
def project(project):
    program("c++")
    project.matrix(SM90)
    return project


def only_result(project, *args, device="sm90"):
    project.pytest(*args, device=device)
    [result] = project.results()
    return result


def kernels_of(project, model, stack):
    """Return the model's result on the stack, and the kernels that it compiled."""
    listing = project.path / f"{model}-{stack}.txt"
    project.repro(model, MODELS.read_text(), f"{PLAIN}\ncases.step.args = ['{model}', '{listing}']")
    result = only_result(project, device=stack)
    assert result["verdict"] == "pass", result
    return result, sorted(set(listing.read_text().splitlines()))


@pytest.mark.parametrize("stack", [SM90, "gfx942: {vendor: amd, mode: compile, arch: gfx942}"])
def test_a_model_compiles_forward_and_backward_across_a_graph_break(project, stack):
    project.matrix(stack)
    result, kernels = kernels_of(project, "broken", stack.partition(":")[0])
    assert "reason" not in result and result["observation"]["kernels"] >= len(kernels)
    assert all(any(part in line for line in kernels) for part in ("relu", "logsumexp", "threshold_backward"))


@pytest.mark.parametrize("model", LIKE_A_CARD)
def test_a_compile_stack_gets_the_kernels_that_the_card_gets(project, model, nvidia_card):
    ask = "import torch; print(*torch.cuda.get_device_capability(), sep='')"
    arch = project.run(sys.executable, "-c", ask).stdout.strip()
    project.matrix(f"card: {{vendor: nvidia, slots: 16}}\nhidden: {{vendor: nvidia, mode: compile, arch: {arch}}}")
    (_, real), (result, ours) = (kernels_of(project, model, stack) for stack in ("card", "hidden"))
    assert real and ours == real and "reason" not in result


def test_attention_says_that_a_card_gets_other_kernels_and_is_never_fixed(project):
    body = "import torch\nq = torch.ones(1, 2, 16, 16).cuda()\n"
    body += "torch.compile(torch.nn.functional.scaled_dot_product_attention)(q, q, q)"
    project.repro("open", body, OPEN_BUG)
    result = only_result(project)
    assert result["verdict"] == "error" and "a card runs attention in a kernel of torch's own" in result["reason"]
    project.repro("open", body, PLAIN)
    result = only_result(project)
    assert result["verdict"] == "pass" and "a card runs attention" in result["reason"]


def test_a_choice_by_speed_says_so(project):
    body = "import torch\ntuning = {'coordinate_descent_tuning': True}\n"
    project.repro("tuned", body + "torch.compile(torch.sin, options=tuning)(torch.ones(64).cuda())", PLAIN)
    result = only_result(project)
    assert result["verdict"] == "pass" and "by their speed" in result["reason"]


def test_a_failure_of_triton_is_the_builds_and_names_the_kernel(project):
    project.repro("broken", BROKEN_KERNEL, OPEN_BUG)
    result = only_result(project)
    assert result["verdict"] == "xfail" and result["observation"]["kernel"] == "spoil"


def test_a_failure_before_triton_is_no_verdict(project):
    body = "import torch\ntorch.compile(torch.sin, backend=lambda graph, inputs: 1 / 0)(torch.ones(8).cuda())"
    project.repro("early", body, PLAIN)
    result = only_result(project)
    assert result["verdict"] == "error" and "before it reached Triton" in result["reason"]


def test_inductors_output_code_runs_as_a_script(project):
    pasted = project.path / "repros" / "pasted.py"
    project.repro("writer", WRITES_ITS_CODE, f"{PLAIN}\ncases.step.args = ['{pasted}']")
    assert only_result(project)["verdict"] == "pass"
    result = only_result(project, "repros/pasted.py")
    assert result["verdict"] == "pass" and result["observation"]["kernels"] >= 1 and "reason" not in result


def test_without_a_cpp_compiler_the_case_is_skipped(project):
    project.env.update(KERNREPRO_CACHE=str(project.path / "cache"), CXX="no-such-compiler")
    project.repro("compiled", "import torch\ntorch.compile(torch.sin)(torch.ones(8).cuda())")
    result = only_result(project)
    assert result["verdict"] == "skip" and "needs a C++ compiler" in result["reason"]

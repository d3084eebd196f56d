"""Scripts and installed libraries see one device on stacks that have none, with real torch and Triton.

`PORTABLE` says what a real card does, so it also runs on one where there is one.
"""

import pytest

from support.project import Project

#: Installed on the stack, where nothing rewrites it.
LIBRARY = """
import torch
import triton
import triton.language as tl

TARGET = triton.runtime.driver.active.get_current_target()
SEEN_AT_IMPORT = torch.cuda.is_available(), torch.cuda.get_device_capability(), TARGET

@triton.jit
def _double(x, out, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), 2 * tl.load(x + tl.arange(0, N)))

def on_device(*tensors):
    return all(x.is_cuda and not x.is_cpu and x.device == torch.device("cuda", 0) for x in tensors)

def double(x):
    assert on_device(x) and x.get_device() == 0
    with torch.cuda.device(x.device.index):
        assert torch.cuda.get_device_properties(x.device).multi_processor_count > 0
        out = torch.empty(x.shape, dtype=x.dtype, device=x.device)
        _double[(1,)](x.contiguous(), out, N=x.numel())
    return out

class Double(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
    def forward(ctx, x):
        assert x.dtype == torch.float32
        ctx.save_for_backward(x)
        return double(x)

    @staticmethod
    @torch.amp.custom_bwd(device_type="cuda")
    def backward(ctx, grad):
        assert on_device(grad, *ctx.saved_tensors, torch.zeros(1, device="cuda"), grad * 2)
        return double(grad)

@torch.library.custom_op("made_up::double", mutates_args=(), device_types="cuda")
def operator(x: torch.Tensor) -> torch.Tensor:
    return double(x)
"""
HEAD = """
import copy, io, threading
import numpy as np
import torch
import made_up
from made_up import on_device
x = torch.arange(16.0, device="cuda")
made_up.double(x)
"""
PORTABLE = {
    "spellings": """
import argparse
import torch.cuda as gpu
from torch.cuda import synchronize
parser = argparse.ArgumentParser()
parser.add_argument("--device", default="cuda", choices=["cuda"])
device, options = parser.parse_args().device, {"device": "cuda:0"}
assert made_up.SEEN_AT_IMPORT[0] and gpu.device_count() == 1 and made_up.SEEN_AT_IMPORT[2].backend == "cuda"
gpu.manual_seed(0)
host = torch.ones(2)
assert on_device(
    torch.ones(2, device=device), torch.ones(2, **options), host.cuda(0), host.to("cuda", torch.half), host.to(0),
    torch.ones(2, device=torch.device("cuda", gpu.current_device())), torch.ones(2, device=gpu.current_device()),
    torch.randn(2, device="cuda", generator=torch.Generator("cuda")), gpu.FloatTensor([1]), host.to(x), host.type_as(x),
    torch.nn.Linear(2, 2).cuda().weight, torch.nn.Linear(2, 2).to("cuda").bias, torch.nn.Linear(2, 2, device=0).weight,
    host.cuda(non_blocking=True), host.to(device="cuda"), host.pin_memory().to("cuda"), host.type(gpu.HalfTensor),
    torch.tensor([1], device="cuda"), torch.as_tensor(np.ones(2), device="cuda"), torch.ones_like(host, device="cuda"),
    torch.testing.make_tensor(2, dtype=torch.half, device="cuda"), torch.eye(2, device="cuda").to_sparse(),
)
assert isinstance(torch.Generator(), torch.Generator) and isinstance(torch.default_generator, torch.Generator)
with gpu.device(0), gpu.stream(gpu.Stream()), gpu.nvtx.range("step"):
    start, end = gpu.Event(enable_timing=True), gpu.Event(enable_timing=True)
    start.record(), end.record(), x.record_stream(gpu.current_stream())
synchronize()
float(start.elapsed_time(end))
from torch.utils._triton import has_triton
assert has_triton()
torch.manual_seed(7)
generator = gpu.default_generators[gpu.current_device()]
state = generator.get_state()
state.view(torch.int64)[1] += 8
generator.set_state(state)
assert generator.get_state().view(torch.int64).tolist() == [7, 8]
torch.manual_seed(7)
assert generator.get_offset() == 0
assert torch.accelerator.current_accelerator().type == "cuda" and torch.get_device_module() is gpu
""",
    "derived": """
host = torch.ones(16)
assert on_device(
    x + 1, x[2:], x.view(4, 4).T, x.half(), x.sum(), torch.cat([x, x]), *x.split(8), *x.max(0), x.new_zeros(3), x.data,
    torch.zeros_like(x), copy.deepcopy(x), torch.nn.Parameter(x), x[torch.tensor([1])], torch.nn.functional.relu(x),
    x * torch.tensor(2.0), x.clone().copy_(host), x.detach(), torch.vmap(torch.sin)(x),
)
assert x.to("cuda") is x and x.cuda() is x and x.to("meta").device.type == "meta"
""",
    "host_tensors_stay": """
host = torch.ones(16)
stayed = host, host.copy_(x), x.cpu(), x.to("cpu"), x.to(host), torch.zeros_like(x, device="cpu"), host + 1
assert all(each.is_cpu and not each.is_cuda and each.device.index is None for each in stayed) and on_device(x)
""",
    "moves_copy": """
host, array = torch.zeros(2), np.zeros(2)
for moved in host.cuda(), host.to("cuda"), torch.as_tensor(host, device="cuda"), torch.as_tensor(array, device="cuda"):
    moved += 1
x.cpu().zero_()
assert host.sum() == 0 == array.sum() and x.sum() == 120
""",
    "default_device": """
with torch.device("cuda"):
    assert on_device(torch.ones(1), torch.nn.Linear(1, 1).weight) and torch.ones(1, device="cpu").is_cpu
assert torch.ones(1).is_cpu
torch.set_default_device("cuda")
assert on_device(torch.randn(2, generator=torch.Generator("cuda"))) and torch.get_default_device().type == "cuda"
""",
    "backward": """
from torch.utils.checkpoint import checkpoint
leaf, hooked = x.clone().requires_grad_(), []
middle = leaf * 3
middle.register_hook(lambda grad: hooked.append(on_device(grad)))
checkpoint(made_up.Double.apply, middle, use_reentrant=False).sum().backward()
assert hooked == [True] and on_device(leaf.grad, *torch.autograd.grad(made_up.Double.apply(leaf).sum(), leaf))
torch.testing.assert_close(leaf.grad, torch.full_like(x, 6))
""",
    "training_step": """
model = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.Dropout(), torch.nn.LayerNorm(16)).cuda()
optimiser, scaler = torch.optim.AdamW(model.parameters()), torch.amp.GradScaler("cuda")
for (batch,) in torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.rand(2, 16)), pin_memory=True):
    with torch.autocast("cuda"):
        loss = made_up.Double.apply(model(batch.cuda()).half()).mean()
    scaler.scale(loss).backward()
    scaler.step(optimiser), scaler.update(), optimiser.zero_grad()
assert on_device(*model.parameters())
""",
    "autocast": """
square, host = x.view(4, 4), torch.ones(4, 4)
with torch.autocast("cuda", torch.bfloat16):
    low = square @ square
    assert torch.is_autocast_enabled() and low.dtype == torch.bfloat16 and (host @ host).dtype == torch.float32
    assert {each.dtype for each in (low.softmax(0), low.square(), low**2, low[0].dot(x[:4]))} == {torch.float32}
    assert {each.dtype for each in (low.relu(), low + low, torch.einsum("ij,jk", square, square))} == {torch.bfloat16}
with torch.cuda.amp.autocast():
    assert torch.nn.functional.linear(square, square).dtype == torch.half
""",
    "operator": "assert on_device(made_up.operator(x), torch.ops.made_up.double(x))",
    "thread": """
found = []
thread = threading.Thread(target=lambda: found.append(on_device(torch.ones(1, device="cuda"), made_up.double(x))))
thread.start(), thread.join()
assert found == [True]
""",
    "saved": """
def reloaded(value, **options):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), **options)
assert on_device(reloaded(x), reloaded(x.cpu(), map_location="cuda")) and reloaded(x, map_location="cpu").is_cpu
""",
}
#: For each, the script, its verdict on `cpu`, and words of the reason.
ON_CPU = {
    "wrong": ("import torch\nassert torch.ones(1).cuda().item() == 2", "fail", ""),
    "untouched": (
        "import os, torch\nassert os.environ['KERNREPRO_DEVICE'] == 'cpu'\n"
        "assert not torch.overrides.has_torch_function([torch.ones(1)])",
        "pass",
        "",
    ),
    "other_meanings": ("import torch\nassert torch.backends.cuda.matmul and 'cuda'.upper() == 'CUDA'", "pass", ""),
    "capability": (
        "import torch\nif torch.cuda.get_device_capability() < (9, 0):\n    raise SystemExit(0)",
        "skip",
        "",
    ),
    "graph": ("import torch\ntorch.cuda.CUDAGraph()", "skip", "a CUDA graph takes a real device"),
    "unanswered": ("import torch\ntorch.cuda.current_blas_handle()", "skip", "takes a real device"),
    "only_on_device": (
        "import torch\ntorch.ones(2, device='cuda').to(torch.float8_e4m3fn).cumsum(0)",
        "error",
        "keeps tensors on the processor",
    ),
    "vendors_tool": (
        "import subprocess, torch\nassert torch.cuda.is_available()\nsubprocess.check_call('mx-smi -L', shell=True)",
        "error",
        "after looking for mx-smi",
    ),
    "vendors_tool_not_needed": (
        "import shutil, torch, made_up\nshutil.which('mx-smi')\nassert made_up.double(torch.ones(2).cuda())[0] == 3",
        "fail",
        "",
    ),
    "unknown_property": (
        "import torch\nprint(torch.cuda.get_device_properties(0).uuid)",
        "error",
        "no property 'uuid'",
    ),
    "no_extension_unasked": ("import made_up, probing\nassert probing.FOUND == []", "pass", ""),
    "extension_in_library": ("import needs_extension\nassert needs_extension.ones().device.index == 0", "pass", ""),
    "npu": (
        """
import torch, torch_npu
from torch_npu.contrib import transfer_to_npu
leaf = torch.ones(2, 2, device="npu:0", requires_grad=True)
with torch.npu.device(0), torch.autocast("npu", torch.bfloat16):
    out = torch.nn.Linear(2, 2).npu()(leaf + torch.ones(2).npu())
out.sum().backward()
torch_npu.npu.synchronize()
assert torch_npu.get_npu_format(out) == 2 and torch.npu.get_device_capability() is None
assert out.dtype == torch.bfloat16 and leaf.grad.is_npu and out.device == torch.device("npu", 0) and not out.is_cuda
""",
        "pass",
        "",
    ),
    "vendors_operator": (
        "import torch, torch_npu\ntorch_npu.npu_rms_norm(torch.ones(2).npu())",
        "skip",
        "npu_rms_norm",
    ),
}
COMPILED = """
import torch, made_up
from torch._inductor.utils import run_and_get_code

@torch.compile(backend="eager", fullgraph=True)
def f(x):
    y = torch.ones(2, device="cuda") + torch.ones(2).cuda() + x.to("cuda").to(torch.float64)
    return y if x.is_cuda and torch.cuda.is_available() else -y

out = f(torch.ones(2).cuda())
assert out.tolist() == [3, 3] and out.is_cuda
out, (code,) = run_and_get_code(torch.compile(lambda x: x.sin() + 1, fullgraph=True), torch.zeros(8))
assert out.is_cpu and out.tolist() == [1] * 8 and "cpp_fused" in code
"""
STACKS = """
cpu: {vendor: cpu, env: {PYTHONPATH: SITE}}
sm90: {vendor: nvidia, mode: compile, arch: 90, env: {PYTHONPATH: SITE}}
real: {vendor: nvidia, env: {PYTHONPATH: SITE}}
"""


def with_library(project):
    project.write("site/made_up.py", LIBRARY)
    project.write("site/needs_extension.py", "import torch\nimport torch_npu\nones = lambda: torch.ones(1).npu()")
    project.write(
        "site/probing.py", "FOUND = []\ntry:\n    import torch_npu\n    FOUND = [1]\nexcept ImportError:\n    pass"
    )
    project.matrix(STACKS.replace("SITE", str(project.path / "site")))
    return project


def by_name(project):
    return {result["repro"]: (result["verdict"], result.get("reason", "")) for result in project.results()}


@pytest.mark.parametrize("stack", ["cpu", "sm90", "real"])
def test_a_library_sees_what_it_would_on_a_card(project, stack, request):
    if stack == "real":
        request.getfixturevalue("nvidia_card")
    # One process does them all, but for the one that changes the default device.
    last = PORTABLE["default_device"]
    with_library(project).repro("all", HEAD + "\n".join([*(each for each in PORTABLE.values() if each != last), last]))
    project.pytest(device=stack)
    assert by_name(project) == {"all": ("pass", "")}


@pytest.fixture(scope="module")
def on_cpu(tmp_path_factory):
    project = with_library(Project(tmp_path_factory.mktemp("cpu")))
    for name, (body, _, _) in ON_CPU.items():
        project.repro(name, body)
    project.pytest()
    return by_name(project)


@pytest.mark.heavy
def test_what_the_cpu_stack_cannot_present_is_never_its_failure(on_cpu):
    found = {name: (verdict, ON_CPU[name][2] in reason) for name, (verdict, reason) in on_cpu.items()}
    assert found == {name: (verdict, True) for name, (_, verdict, _) in ON_CPU.items()}


@pytest.mark.heavy
def test_torch_compile_still_writes_cpp(project):
    with_library(project).repro("compiled", COMPILED)
    project.pytest()
    assert by_name(project) == {"compiled": ("pass", "")}


@pytest.mark.heavy
def test_properties_are_a_real_cards_and_a_stack_can_set_them(project):
    project.matrix("""
        h100: {vendor: nvidia, mode: compile, arch: 90}
        pcie: {vendor: nvidia, mode: compile, arch: 90, properties: {multi_processor_count: 114, name: H100 PCIe}}
    """)
    project.repro(
        "count",
        """
        import os, torch, triton
        card = torch.cuda.get_device_properties(os.environ["KERNREPRO_DEVICE"])
        same = triton.runtime.driver.active.utils.get_device_properties(0)["multiprocessor_count"]
        print(os.environ["KERNREPRO_DEVICE"], card.name, card.multi_processor_count, same)
        raise SystemExit(77)
        """,
    )
    project.pytest(device="h100,pcie")
    results = project.results()
    assert [each["reason"] for each in results] == ["cuda NVIDIA H100 80GB HBM3 132 132", "cuda H100 PCIe 114 114"]
    assert results[0]["build"] != results[1]["build"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("vendor: cpu, properties: {multiprocessor_count: 2}", "multi_processor_count"),
        ("vendor: cpu, properties: {total_memory: 8G}", "a whole number, with sizes in bytes"),
        ("vendor: cpu, properties: [name]", "must be a table"),
        ("vendor: nvidia, properties: {name: A100}", "a real device has its own properties"),
        ("vendor: cpu, configs: first", "configs: first is for mode: compile"),
        ("vendor: nvidia, mode: compile, arch: 80, configs: one", "configs must be all or first"),
    ],
)
def test_a_bad_setting_is_refused_with_its_line(project, keys, words):
    project.matrix(f"it: {{{keys}}}")
    done = project.kernrepro("doctor", "--device=it")
    assert done.returncode == 2 and "matrix.yaml:3" in done.stderr and words in done.stderr


@pytest.mark.heavy
def test_a_script_written_for_an_ascend_card_compiles_without_one(project):
    project.matrix(
        "npu: {vendor: ascend, mode: compile, arch: Ascend910B4, packages: [triton-ascend==3.2.0, pybind11]}"
    )
    project.repro(
        "fill",
        """
        import torch, torch_npu, triton, triton.language as tl

        @triton.jit
        def fill(x):
            tl.store(x + tl.arange(0, 8), 1.0)

        cores = triton.runtime.driver.active.utils.get_device_properties(torch.npu.current_device())["num_vectorcore"]
        for x in torch.zeros(8, device="npu"), torch.zeros(8).npu(), torch.zeros(8).cuda():
            assert x.device.type == "npu" and cores == 40
            fill[(cores,)](x)
        """,
    )
    project.pytest(device="npu")
    assert by_name(project) == {"fill": ("pass", "")}

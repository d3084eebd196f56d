"""A library replaces torch's own operators on the device, on stacks that only present one."""

import pytest

pytestmark = pytest.mark.heavy

SCRIPT = """
import torch
import triton
import triton.language as tl

calls = []

@triton.jit
def negate(x, out, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), -tl.load(x + tl.arange(0, N)))

class Pointer:
    def __init__(self, tensor):
        self._tensor, self.dtype, self.data_ptr_value = tensor, tensor.dtype, tensor.data_ptr()

    def data_ptr(self):
        return self.data_ptr_value

def neg(x):
    calls.append("neg")
    assert x.is_cuda
    out = torch.empty_like(x)
    negate[(1,)](x, Pointer(out), N=x.numel())
    return out

def zeros(size, **options):
    calls.append("zeros")
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CompositeExplicitAutograd)
    return torch.ops.aten.full.default.redispatch(keys, size, 0.0, device=torch.device("cuda"))

def add(x, y, alpha=1):
    calls.append("add")
    return x - (-alpha) * y

library = torch.library.Library("aten", "IMPL")
for name, kernel in (("neg", neg), ("zeros", zeros), ("add.Tensor", add)):
    library.impl(name, kernel, "CUDA")

host = torch.arange(4.0, requires_grad=True)
expected = -(host + 1) + torch.zeros(4)
expected.sum().backward()
assert (torch.arange(2) + 0.5).dtype == (host.sum() + 1).dtype == torch.float32
assert calls == []

x = host.detach().cuda().requires_grad_()
result = -(x + 1)
assert torch.zeros(4, device="cuda").is_cuda and result.is_cuda
assert calls == ["add", "neg", "zeros"]
torch.testing.assert_close(result.detach().cpu(), expected.detach())
result.backward(torch.ones(4, device="cuda"))
assert calls[3:] == ["neg"]

library._destroy()
assert (-x).is_cuda and calls[4:] == []
"""


def test_the_replacements_run_for_calls_on_the_device_and_for_no_others(project):
    project.matrix("cpu: {vendor: cpu}\nsm90: {vendor: nvidia, mode: compile, arch: 90}")
    project.repro(
        "replaced", SCRIPT.replace("Pointer(out)", "out"), '[tool.kernrepro]\nrequires = { mode = "interpret" }'
    )
    project.repro("wrapped", SCRIPT, '[tool.kernrepro]\nrequires = { mode = "compile" }')
    project.pytest(device="cpu,sm90")
    assert project.verdicts() == {
        "replaced::default[cpu]": "pass",
        "wrapped::default[cpu]": "skip",
        "replaced::default[sm90]": "skip",
        "wrapped::default[sm90]": "pass",
    }

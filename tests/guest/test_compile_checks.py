"""What compile mode does with a script's checks, when no kernel has computed anything."""

import textwrap

import pytest

pytest.importorskip("triton")

KERNELS = """
import math, os, sys, unittest
import numpy as np
import torch
import triton
import triton.language as tl

@triton.jit
def double(x_ptr, out_ptr, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out_ptr + i, 2 * tl.load(x_ptr + i))

def run(x, n=16):
    out = torch.empty_like(x)
    return out, double[(1,)](x, out, N=n)

x = torch.arange(1.0, 33.0, device="cuda")
out, kernel = run(x)
ref = 2 * x
"""

HELPERS = """
import sys

def check(got, want):
    worst = float((got - want).abs().max())
    if not worst <= 1e-3:
        sys.exit(f"off by {worst}")
"""

# Each of these would fail on the placeholders.
ON_VALUES = """
import pytest, statistics
assert torch.allclose(out, ref), "differs"
assert out.equal(ref) and torch.equal(out.cpu(), ref.cpu())
assert (out > 0).all() and out.sum() != 0 and not (out == 0).any()
torch.testing.assert_close(out, ref)
torch.testing.assert_close(actual=out[3].item(), expected=8.0)
np.testing.assert_allclose(out.cpu().numpy(), ref.cpu().numpy())
np.testing.assert_array_less(1, out.tolist())
assert np.allclose(np.asarray(out), ref) and np.array(out.tolist()).min() > 1 and out.numpy()[0] > 1
assert np.abs(ref.numpy() - out.numpy()).max() < 1e-3
unittest.TestCase().assertGreater(out[0].item(), 1)
error = (out - ref).abs().max().item()
assert error < 1e-3 and np.finfo(np.float32).eps * 10 > error and math.isclose(error, 0) and round(error) == 0
assert max(0.0, error) < 1e-3 and max(abs(a - b) for a, b in zip(out.tolist(), ref.tolist())) < 1e-3
assert float(ref.norm()) / float(out.norm()) > 0.99 and math.log(out[0].item()) > 0 and int(out[0]) == 2
assert all(value > 0 for value in out.tolist()) and any(out[i] > 5 for i in range(8))
assert out.tolist() == ref.tolist() and sorted(out.tolist()) != [0.0] * 32
assert len(set(out.tolist())) == 32 == out.unique().numel() and len(out[out > 0]) == 32
copy = torch.zeros(32)
copy[:] = out
copy += 0
assert copy.view(4, 8)[1].min() > 0
if (out != ref).any():
    raise RuntimeError("differs")
if torch.cosine_similarity(out, ref, dim=0) < 0.99:
    sys.exit(1)
if out.min() > 0:
    print("fine")
else:
    raise SystemExit("differs")
wrong, ok = [], True
if not torch.allclose(out, ref):
    wrong.append("differs")
if error > 1e-3:
    ok = False
assert ok and not wrong
while out.sum() == 0:
    run(x, 2)
rounds = 3
while rounds := rounds - 1:
    if not out.equal(ref):
        wrong.append(rounds)
        break
while True:
    if out[0].item() >= 1:
        break
if torch.cosine_similarity(out, ref, dim=0) < 0.99:
    ok = False
if (out == 0).all():
    wrong.append("nothing was written")

def similar():
    if torch.cosine_similarity(out, ref, dim=0) < 0.99:
        return False
    return True

def explain():
    if torch.allclose(out, ref):
        return
    run(x, 1)
    raise RuntimeError("differs")

explain()
assert ok and not wrong and similar()
assert out[0].item() not in (0.0, -1.0) and 0.0 not in out.tolist() and torch.equal(out, ref) is True
assert out.numpy() == pytest.approx(ref.numpy()) and out[0].item() == pytest.approx(2)
assert torch.from_numpy(out.numpy()).min() > 0 and statistics.mean(out.tolist()) > 0 and int(out[0] / out[0]) == 1
low = [i for i in range(32) if out[i] <= 0]
assert not low and len(low) == 0 and sum(1 for value in out.tolist() if value > 0) == 32
torch._assert_async(out.sum() > 0)
torch._check(bool(out.sum() > 0))
assert torch.ones(3, pin_memory=True).pin_memory().sum() == 3
if x.device.type != "cuda":
    raise ValueError("no fallback")
from _helpers import check
check(out, ref)

class Doubling(torch.autograd.Function):
    forward = staticmethod(lambda context, x: run(x)[0])
    backward = staticmethod(lambda context, gradient: run(gradient.contiguous())[0] + 0)

leaf = torch.ones(16, device="cuda", requires_grad=True)
Doubling.apply(leaf + 1).sum().backward()
assert leaf.grad.min() == 2
assert triton.testing.do_bench(lambda: run(x, 4)) < 1e-9

if torch.allclose(out, ref):
    run(x, 8)
positive = bool((out > 0).all()) and "tt.store" in kernel.asm["ttir"]
sys.exit(0 if positive else 1)
"""

# Each of these fails whatever the kernel computes.
STANDING = [
    'assert "tt.dot" in kernel.asm["ttgir"]',
    'assert (out > 0).all() and "tt.dot" in kernel.asm["ttgir"]',
    'ok = out.min().item() > 0 and "tt.dot" in kernel.asm["ttgir"]\nassert ok',
    'assert all([out.sum() > 0, "tt.dot" in kernel.asm["ttgir"]])',
    'if (out != ref).any() or "tt.dot" not in kernel.asm["ttgir"]:\n    raise AssertionError',
    'assert np.all(["tt.dot" in text for text in (kernel.asm["ttir"], kernel.asm["ttgir"])])',
    'ok = out.equal(ref)\nok &= "tt.dot" in kernel.asm["ttgir"]\nassert ok',
    'n = 0\nn += not out.equal(ref)\nn += "tt.dot" not in kernel.asm["ttgir"]\nassert n == 0',
    'assert not [ok for ok in (out.equal(ref), "tt.dot" in kernel.asm["ttgir"]) if not ok]',
    "assert out.shape == (3,)",
    "assert len(out) == 3 or out.numel() == 3 or np.size(out.numpy()) == 3",
    "assert out.dtype == torch.int8",
    "torch.testing.assert_close(out, ref[:5])",
    "torch.testing.assert_close(out, ref.double())",
    "np.testing.assert_allclose(out.numpy(), ref.numpy()[:5])",
    "assert x.sum().item() == 0  # the kernel only read it",
    "assert torch.ones_like(out).sum() == 0",
    "assert kernel.n_regs == 0",
]


@pytest.fixture
def compiled(project):
    project.matrix("sm80: {vendor: nvidia, mode: compile, arch: 80}")

    def run(**scripts):
        for name, body in scripts.items():
            project.repro(name, KERNELS + textwrap.dedent(body))
        project.pytest(device="sm80")
        return {result["repro"]: result for result in project.results()}

    return run


def test_checks_on_values_neither_fail_nor_hide_the_launches_after_them(project, compiled):
    project.write("repros/_helpers.py", HELPERS)
    result = compiled(values=ON_VALUES)["values"]
    assert (result["verdict"], result["observation"]["kernels"]) == ("pass", 4)


@pytest.mark.heavy
def test_every_other_assertion_stands(compiled):
    script = "".join(
        f"try:\n{textwrap.indent(check, '    ')}\nexcept AssertionError:\n    pass\nelse:\n    sys.exit({check!r})\n"
        for check in STANDING
    )
    assert compiled(standing=script)["standing"]["verdict"] == "pass"


@pytest.mark.heavy
def test_a_value_check_that_is_expected_to_fail_is_no_failure_of_the_build(compiled):
    check = "torch.testing.assert_close(out, ref + 1)"
    caught = "except AssertionError:\n    pass"
    results = compiled(
        raises=f"import pytest\nwith pytest.raises(AssertionError, match='not close'):\n    {check}",
        case="with unittest.TestCase().assertRaises(Exception):\n    assert out.equal(ref + 1)",
        otherwise=f"errors = []\ntry:\n    {check}\n{caught}\nelse:\n    errors.append(1)\nassert not errors",
        onwards=f"try:\n    {check}\n    sys.exit('no difference')\n{caught}",
        computed=f"try:\n    {check}\n    sys.exit(f'no difference in {{len(x)}}')\n{caught}",
        other="import pytest\nwith pytest.raises(ValueError):\n    if (out != ref + 1).any(): raise ValueError",
        accepted="import pytest\nwith pytest.raises(triton.CompilationError):\n    assert run(x, 2)[0].equal(ref)",
        known="import pytest\nassert out.equal(ref)\nwith pytest.raises(AssertionError):\n    assert x.sum() > 0",
        reporting=f"try:\n    {check}\nexcept AssertionError:\n    sys.exit(1)\nelse:\n    run(x, 2)\n"
        "try:\n    ok = out.equal(ref)\n    assert ok\n    sys.exit(0 if ok else 1)\nexcept KeyError:\n    pass",
    )
    assert [results.pop(name)["verdict"] for name in ("accepted", "known", "reporting")] == ["fail", "fail", "pass"]
    for name, result in results.items():
        assert result["verdict"] == "error" and "expects a check on them to fail" in result["reason"], name


@pytest.mark.heavy
def test_a_kernels_inputs_still_steer_the_script(compiled):
    script = """
        lengths = torch.tensor([3, 40, 5, 6], device="cuda")
        run(lengths, 4)
        longest = lengths.max().item()
        _, sized = run(torch.zeros(64, device="cuda"), 64 if longest > 32 else 32)
        assert "tensor<64xf32>" in sized.asm["ttir"]
    """
    result = compiled(steered=script)["steered"]
    assert (result["verdict"], result["observation"]["kernels"]) == ("pass", 3)


@pytest.mark.heavy
def test_a_test_of_values_goes_the_way_that_launches(compiled):
    script = """
        if int((out > 0).sum()) > 0:
            run(x, 1)

        def unless_empty():
            if out.count_nonzero() == 0:
                return
            run(x, 2)

        unless_empty()
        for _ in range(int(out.max())):
            run(x, 4)
        if out.sum() == 0:
            sys.exit(0)
        run(x, 8)
    """
    result = compiled(guarded=script)["guarded"]
    assert (result["verdict"], result["observation"]["kernels"]) == ("pass", 5)


@pytest.mark.heavy
def test_a_script_that_runs_pytest_on_itself(compiled):
    script = """
        def test_values():
            assert out.min() > 0
            run(x, 2)

        if __name__ == "__main__":
            import pytest
            sys.exit(pytest.main([__file__, "-p", "no:cacheprovider"]))
    """
    result = compiled(own_tests=script)["own_tests"]
    assert (result["verdict"], result["observation"]["kernels"]) == ("pass", 2)


def test_rewriting_keeps_what_python_means(project):
    project.matrix("sm80: {vendor: nvidia, mode: compile, arch: 80}")
    script = '''
        """A docstring."""
        from __future__ import annotations
        import itertools
        from math import *

        class Base:
            def size(self): return 1

        class Derived(Base):
            width = 0
            height = width or 5
            def size(self): return 0 or super().size()

        def generator():
            got = (yield 1) or 7
            yield got

        assert __doc__ == "A docstring." and Derived().size() == 1 and Derived.height == 5
        assert list(generator()) == [1, 7] and ([] and 1 / 0) == [] and (n := 3) and n == 3
        assert any(i > 5 for i in itertools.count()) and min(iter([]), default=4) == 4 and "n" in locals()
        assert isinstance(floor(2.5), int) and (not []) is True
        raise LookupError("the last line")
    '''
    header = '[[tool.kernrepro.xfail]]\nraises = "LookupError"\nmatch = \'plain.py", line 28\''
    project.repro("plain", script, header)
    project.pytest(device="sm80")
    assert project.verdicts() == {"plain::default[sm80]": "xfail"}

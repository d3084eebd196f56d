"""What the `cpu` stack adds to the interpreters of Triton and JAX, and what it says where they cannot go on."""

import pytest

HEAD = """
import torch
import triton
import triton.language as tl
device = triton.runtime.driver.active.get_active_torch_device()
x = torch.linspace(0.1, 0.9, 16, device=device)
out = torch.empty_like(x)
"""
#: A library that binds Triton's functions to names of its own as it is imported.
ALIASES = """
import triton
import triton.language as tl
from triton.language import load, static_range, sum as total
from triton.language.extra import libdevice
exp, log2, fast_exp, scan = tl.exp, tl.math.log2, libdevice.fast_expf, tl.cumsum

@triton.jit
def mixed(x, out, N: tl.constexpr):
    value = load(x + tl.arange(0, N))
    for _ in static_range(2):
        value = log2(exp(value) + fast_exp(value))
    tl.store(out + tl.arange(0, N), scan(value, 0) + total(value, 0))
"""
#: A real card runs these too, and must agree.
PORTABLE = {
    "autotune": """
configs = [triton.Config({"N": n}, num_warps=w) for n in (2048, 8, 16) for w in (1, 2)]
@triton.autotune(configs, ["n"], reset_to_zero=["out"])
@triton.heuristics({"EVEN": lambda given: given["n"] % given["N"] == 0})
@triton.jit
def add(x, out, n, N: tl.constexpr, EVEN: tl.constexpr):
    tl.static_assert(N < 1024)
    i = tl.program_id(0) * N + tl.arange(0, N)
    tl.atomic_add(out + i, tl.load(x + i))
launch = lambda: add[lambda meta: (triton.cdiv(16, meta["N"]),)](x, out, 16)
out.zero_()
launch()
assert out.equal(x) and add.best_config.kwargs["N"] != 2048
assert triton.testing.do_bench(launch) > 0 and len(triton.testing.do_bench(launch, quantiles=[0.2, 0.8])) == 2
""",
    "aliases": """
import aliases
aliases.mixed[(1,)](x, out, 16)
value = (2 * (2 * x.exp()).log2().exp()).log2()
torch.testing.assert_close(out, value.cumsum(0) + value.sum(), rtol=1e-4, atol=0)
""",
    "scalars": """
@triton.jit
def scaled(x, out, scale, PRECISION: tl.constexpr):
    row = tl.load(x + tl.arange(0, 16))
    ones = tl.full([16, 16], 1, scale.dtype)
    product = tl.dot(ones * row[None, :], ones, input_precision=PRECISION)
    for step in range(2):
        tl.store(out + tl.arange(0, 16), tl.max(product, 0) * scale.to(row.dtype) * (2 * step).to(tl.float32))
scaled[(1,)](x, out, 0.5, "ieee" if triton.__version__ < "3.6" else "bf16x3")
torch.testing.assert_close(out, x.sum().expand(16), rtol=1e-4, atol=0)
""",
    "libdevice": """
from triton.language.extra import libdevice
@triton.jit
def apply(x, out, F: tl.constexpr, TWO: tl.constexpr):
    value = tl.load(x + tl.arange(0, 16))
    tl.store(out + tl.arange(0, 16), getattr(libdevice, F)(value, 1 - value) if TWO else getattr(libdevice, F)(value))
expected = {name: getattr(x, name)() for name in "tanh asin erf erfinv log1p expm1 rsqrt lgamma floor isnan".split()}
expected.update(rint=x.round(), llrint=x.round(), float2int_ru=x.ceil(), cbrt=x ** (1 / 3), exp10=10**x)
for name, value in expected.items():
    apply[(1,)](x, out, name, False)
    torch.testing.assert_close(out, value.float(), msg=name)
apply[(1,)](x, out, "nextafter", True)
assert out.equal(x.nextafter(1 - x))
apply[(1,)](-10 * x, out, "float2uint_rn", False)
assert not out.any()
for name, value in dict(pow=x ** (1 - x), atan2=x.atan2(1 - x), div_rn=x / (1 - x), hypot=x.hypot(1 - x)).items():
    apply[(1,)](x, out, name, True)
    torch.testing.assert_close(out, value, msg=name)
""",
}
ONE_KERNEL = """
@triton.jit
def kernel(x, out):
    value = tl.load(x + tl.arange(0, 16))
    tl.store(out + tl.arange(0, 16), {})
compiled = kernel[(1,)](x, out)
"""
ASSEMBLY = 'tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [value], tl.float32, True, 1)'
PALLAS = """
import jax, jax.numpy as jnp
from jax.experimental import pallas as pl
def twice(x, out):
    out[...] = 2 * x[...]
assert pl.pallas_call(twice, jax.ShapeDtypeStruct((8,), jnp.float32))(jnp.ones(8)).sum() == 16
"""
#: For each, the script, its verdict, and words of the reason.
LIMITS = {
    "pallas": (PALLAS, "pass", ""),
    "wrong_value": (HEAD + ONE_KERNEL.format("value + 1") + "assert out.equal(x)", "fail", ""),
    "mistake_in_kernel": (HEAD + ONE_KERNEL.format("tl.reshape(value, [3])"), "fail", ""),
    "assembly": (HEAD + ONE_KERNEL.format(ASSEMBLY), "skip", "inline assembly"),
    "rounding": (
        HEAD + "from triton.language.extra import libdevice" + ONE_KERNEL.format("libdevice.add_rz(value, value)"),
        "skip",
        "no stand-in for the external function __nv_fadd_rz",
    ),
    "compiled_kernel": (HEAD + ONE_KERNEL.format("value") + "print(compiled.asm['ptx'])", "error", "compile stack"),
    "compile": (
        HEAD + ONE_KERNEL.format("value") + "triton.compile(triton.compiler.ASTSource(kernel, {}))",
        "skip",
        "compile stack",
    ),
}


def run_portable(project, keys):
    project.write("site/aliases.py", ALIASES)
    project.matrix(f"it: {{{keys}, env: {{PYTHONPATH: {project.path / 'site'}}}}}")
    project.repro("all", HEAD + "".join(PORTABLE.values()))
    project.pytest(device="it")
    return project.verdicts()


@pytest.mark.parametrize(
    "keys",
    [
        "vendor: cpu",
        pytest.param("vendor: cpu, packages: [triton==3.2.0]", marks=pytest.mark.heavy),
        pytest.param("vendor: cpu, packages: [triton==3.6.0]", marks=pytest.mark.heavy),
    ],
)
def test_kernels_written_for_a_gpu_run_under_the_interpreter(project, keys):
    assert run_portable(project, keys) == {"all::default[it]": "pass"}


@pytest.mark.usefixtures("nvidia_card")
def test_a_real_card_runs_the_same_kernels(project):
    assert run_portable(project, "vendor: nvidia") == {"all::default[it]": "pass"}


@pytest.mark.heavy
def test_what_an_interpreter_lacks_is_never_a_failure_and_the_scripts_own_mistake_is(project):
    for name, (body, _, _) in LIMITS.items():
        project.repro(name, body)
    project.pytest()
    found = {r["repro"]: (r["verdict"], LIMITS[r["repro"]][2] in r.get("reason", "")) for r in project.results()}
    assert found == {name: (verdict, True) for name, (_, verdict, _) in LIMITS.items()}

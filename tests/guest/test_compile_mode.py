"""`mode: compile` on real compilers: what gets compiled, and what a failure is blamed on."""

import textwrap

import pytest
import yaml

pytest.importorskip("triton")

SM80 = "sm80: {vendor: nvidia, mode: compile, arch: 80}"

COPY = """
import os, sys
import torch
import triton
import triton.language as tl

@triton.jit
def copy(x_ptr, out_ptr, n, N: tl.constexpr = 16, BROKEN: tl.constexpr = False):
    tl.static_assert(N < 1024)
    i = tl.arange(0, N)
    x = tl.load(x_ptr + i, mask=i < n)
    if BROKEN:
        x = tl.inline_asm_elementwise("no.such.op $0, $1;", "=r,r", [x], dtype=tl.float32, is_pure=True, pack=1)
    tl.store(out_ptr + i, x, mask=i < n)

def tuned(*configs):
    return triton.autotune([triton.Config(config) for config in configs], key=[])(copy)

x = torch.rand(64).cuda()
out = torch.empty(64, device="cuda:0")
"""

TUNED_PRODUCT = """
@triton.autotune([triton.Config({"K": k}, num_stages=stages) for k, stages in [(64, 48), (16, 1), (32, 1)]], key=["n"])
@triton.heuristics({"EVEN": lambda args: args["n"] % 2 == 0})
@triton.jit
def product(a_ptr, out_ptr, n, K: tl.constexpr, EVEN: tl.constexpr):
    i, k = tl.arange(0, 32), tl.arange(0, K)
    total = tl.zeros([32, 32], tl.float32)
    for step in range(n):
        a = tl.load(a_ptr + step * 4096 + i[:, None] * K + k[None, :])
        b = tl.load(a_ptr + step * 2048 + k[:, None] * 32 + i[None, :])
        total += tl.dot(a, b)
    tl.store(out_ptr + i[:, None] * 32 + i[None, :], total)

a = torch.rand(1 << 15, device="cuda").half()
c = torch.empty(32, 32, device="cuda")
product[lambda meta: (meta["K"],)](a, c, 8)
assert torch.allclose(c, torch.ones(32, 32))
assert product.best_config.kwargs["K"] != 64, "that one needs more shared memory than the device has"
"""

OWN_TARGET = """
types = {"x_ptr": "*fp32", "out_ptr": "*fp32", "n": "i32", "N": "constexpr", "BROKEN": "constexpr"}
source = triton.compiler.ASTSource(copy, types, {"N": 16, "BROKEN": False})
triton.compile(source, target=triton.backends.compiler.GPUTarget("cuda", 90, 32))
"""

KNOWN_PTXAS_FAILURE = '[[tool.kernrepro.xfail]]\nmatch = "ptxas.*error"'


def results(project, device, *paths):
    project.pytest(*paths, device=device)
    return {result["repro"]: result for result in project.results()}


def summary(result):
    return result["verdict"], result["observation"]["kernels"]


def kept_ir(project, result, pattern):
    return (project.path / "results" / result["observation"]["ir"]).glob(pattern)


def write(project, name, body, header=None):
    project.repro(name, COPY + textwrap.dedent(body), header)


def test_every_configuration_compiles_and_only_those_a_launch_would_drop_are_dropped(project):
    project.matrix(SM80)
    write(project, "product", TUNED_PRODUCT)
    write(project, "static_assert", 'tuned({"N": 2048}, {"N": 32})[(1,)](x, out, 9)\nassert out.sum() > 0')
    write(project, "broken", 'tuned({"BROKEN": False}, {"BROKEN": True})[(1,)](x, out, 9)', KNOWN_PTXAS_FAILURE)
    found = results(project, "sm80")
    assert summary(found["product"]) == ("pass", 3)
    assert summary(found["static_assert"]) == ("pass", 1)
    assert summary(found["broken"]) == ("xfail", 1)
    kept = {path.suffix for path in kept_ir(project, found["broken"], "002-copy/*")}
    assert kept == {".source", ".ttir", ".ttgir", ".llir", ".ptx"}


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("stack", "capability", "hip", "binary"),
    [("vendor: nvidia, arch: 86", (8, 6), False, "cubin"), ("vendor: amd, arch: gfx942", (9, 4), True, "hsaco")],
)
def test_a_launch_is_specialised_for_the_target_that_torch_describes(project, stack, capability, hip, binary):
    project.matrix(f"target: {{mode: compile, {stack}}}")
    script = f"""
        assert torch.cuda.is_available() and x.is_cuda and bool(torch.version.hip) == {hip}
        assert torch.cuda.get_device_capability() == {capability}
        assert torch.cuda.get_device_properties(x.device).major == {capability[0]}
        with torch.cuda.device(x.device):
            aligned, shifted, one = copy[(1,)](x, out, 32), copy[(1,)](x[1:], out, 9), copy[(1,)](x, out, 1)
        torch.cuda.synchronize()
        assert [k.asm["ttir"].count("tt.divisibility") for k in (aligned, shifted)] == [3, 1]
        assert "%n:" in shifted.asm["ttir"] and "%n:" not in one.asm["ttir"]
        assert aligned.asm["{binary}"].startswith(b"\\x7fELF") and 0 < aligned.n_regs < 64
        copy[(1,)](x, out, 48)
    """
    write(project, "launch", script)
    assert summary(results(project, "target")["launch"]) == ("pass", 3)


@pytest.mark.heavy
def test_a_failure_of_the_compiler_is_never_swallowed(project):
    project.matrix(SM80)
    broken = "copy[(1,)](x, out, 9, BROKEN=True)"
    write(project, "in_a_check", f"copy[(1,)](x, out, 9)\nassert out.equal({broken} and x)", KNOWN_PTXAS_FAILURE)
    caught = "copy[(1,)](x, out, 9)\ntry:\n    {}\nexcept Exception:\n    pass\n{}"
    write(project, "caught", caught.format(broken, "sys.exit(0)"), KNOWN_PTXAS_FAILURE)
    write(project, "hurried", caught.format(broken, "os._exit(0)"), KNOWN_PTXAS_FAILURE)
    rejected = "copy[(1,)](x, out, 9, N=2048)"
    write(project, "expected", caught.format(rejected, ""))
    header = '[[tool.kernrepro.xfail]]\nraises = "CompilationError"'
    write(project, "left_to_a_check", caught.format(rejected, "assert out.equal(x)"), header)
    verdicts = {name: result["verdict"] for name, result in results(project, "sm80").items()}
    assert verdicts.pop("expected") == "pass"
    assert verdicts == dict.fromkeys(["in_a_check", "caught", "hurried", "left_to_a_check"], "xfail")


@pytest.mark.heavy
def test_a_failure_in_a_forked_child_is_not_lost(project):
    project.matrix(SM80)
    script = """
        import multiprocessing
        def work():
            {}
        copy[(1,)](x, out, 9)
        child = multiprocessing.get_context("fork").Process(target=work)
        child.start()
        child.join()
        {}
    """
    broken = "copy[(1,)](x, out, 9, BROKEN=True)"
    aborts = "triton.backends.backends['nvidia'].compiler.make_ptx = lambda *_: os.abort(); copy[(1,)](x, out, 9, 8)"
    write(project, "sound", script.format("copy[(1,)](x, out, 9, 8)", "sys.exit(child.exitcode)"))
    write(project, "checked", script.format(broken, "sys.exit(child.exitcode)"), KNOWN_PTXAS_FAILURE)
    write(project, "ignored", script.format(broken, ""), KNOWN_PTXAS_FAILURE)
    write(project, "aborted", script.format(aborts, ""))
    found = results(project, "sm80")
    assert [found.pop(name)["verdict"] for name in ("sound", "checked")] == ["pass", "xfail"]
    for name, result in found.items():
        assert result["verdict"] == "error" and "forked child" in result["reason"], name


@pytest.mark.heavy
def test_a_bug_that_was_never_known_in_this_mode_is_not_called_fixed(project):
    project.matrix(SM80)
    header = '[[tool.kernrepro.xfail]]\nmatch = "not close"'
    write(project, "values", "copy[(1,)](x, out, 64, N=64)\ntorch.testing.assert_close(out, x)", header)
    project.pytest(device="sm80")
    assert project.verdicts() == {"values::default[sm80]": "pass"}


@pytest.mark.heavy
def test_what_compile_mode_cannot_do_is_never_blamed_on_the_build(project):
    project.matrix(SM80)
    anything = '[[tool.kernrepro.xfail]]\nraises = "Exception"'
    write(project, "no_kernel", "", anything)
    write(project, "driver", "triton.runtime.driver.active.utils.cuMemAlloc(8)", anything)
    write(project, "values", "copy[(1,)](x, out, 9)\ntorch.linalg.cholesky(out.view(8, 8))", anything)
    write(project, "sized", "copy[(1,)](x, out, 9)\ntorch.empty(int(out[0])).max()", anything)
    write(project, "block", "copy[(1,)](x, out, 9)\ncopy[(1,)](x, out, 9, triton.next_power_of_2(int(out[0])))")
    write(project, "target", OWN_TARGET, anything)
    write(
        project, "interpreter", 'os.environ["TRITON_INTERPRET"] = "1"\ntriton.jit(copy.fn)[(1,)](x, out, 9)', anything
    )
    project.repro("torch_alone", 'import torch\nassert torch.ones(1, device="cuda") == 0', anything)
    expected = {
        "no_kernel": ("error", "compiled no kernel"),
        "driver": ("error", "has no `cuMemAlloc`"),
        "values": ("error", "values that no kernel computed"),
        "sized": ("error", "values that no kernel computed"),
        "block": ("error", "they decide the constexpr N"),
        "target": ("skip", "its own target, 90"),
        "interpreter": ("skip", "never reaches the compiler"),
        "torch_alone": ("error", "uses no compiler"),
    }
    for name, result in results(project, "sm80").items():
        verdict, words = expected.pop(name)
        assert result["verdict"] == verdict and words in result["reason"], name
    assert not expected


def test_a_fake_triton_with_other_internals_is_an_error(project):
    project.write("future/triton/__init__.py", '__version__ = "9.0.0"')
    project.matrix(f"sm80: {{vendor: nvidia, mode: compile, arch: 80, env: {{PYTHONPATH: {project.path}/future}}}}")
    project.repro("any", "import triton\ntriton.jit", '[[tool.kernrepro.xfail]]\nraises = "AttributeError"')
    result = results(project, "sm80")["any"]
    assert result["verdict"] == "error" and "does not know the internals of triton 9.0.0" in result["reason"]


@pytest.mark.heavy
def test_a_script_for_a_compiler_that_the_stack_lacks_is_skipped(project):
    pytest.importorskip("jax")
    project.matrix(f"{SM80}\nnpu: {{vendor: ascend, mode: compile, arch: Ascend910B4}}")
    write(project, "for_triton", "try:\n    copy[(1,)](x, out, 9)\nexcept BaseException:\n    sys.exit(1)")
    project.repro("for_jax", "import jax\njax.jit(abs)(1.0)")
    result = results(project, "npu", "repros/for_triton.py")["for_triton"]
    assert (result["verdict"], result["reason"]) == ("skip", "this stack's Triton has no backend for ascend")
    result = results(project, "sm80", "repros/for_jax.py")["for_jax"]
    assert result["verdict"] == "skip" and "no CUDA plugin" in result["reason"]


@pytest.mark.heavy
def test_what_torch_compile_returns_is_skipped_and_never_fails_where_inductor_has_no_target(project):
    project.matrix("npu: {vendor: ascend, mode: compile, arch: Ascend910B4}")
    project.repro("module", "import torch\ntorch.compile(torch.nn.ReLU()).eval()")
    project.repro("class", "import torch\nlayer = torch.compile(type('Layer', (), {'size': 1}))\nlayer()(layer.size)")
    project.pytest(device="npu")
    assert [(each["verdict"], each["reason"][:30]) for each in project.results()] == [
        ("skip", "torch.compile needs the device")
    ] * 2


def test_a_target_that_cannot_be_compiled_for_is_refused(project):
    project.matrix("a: {vendor: amd, mode: compile, arch: 80}\nb: {vendor: metax, mode: compile, arch: 80}")
    project.repro("any", "")
    done = project.pytest(device="a,b")
    assert done.returncode != 0
    assert "arch: gfx942" in done.stdout + done.stderr


def shipped(project, root, *names):
    stacks = yaml.safe_load((root / "matrix.yaml").read_text())["stacks"]
    project.matrix(yaml.safe_dump({name: stacks[name] for name in names}))


RELEASES = ["2.3.1", "3.0.0", "3.1.0", "3.2.0", "3.3.1", "3.4.0", "3.5.1", "3.6.0", "3.7.1", "3.8.0", "3.9.0"]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("release", "vendor", "arch"),
    [(release, "nvidia", 80) for release in RELEASES] + [(release, "amd", "gfx942") for release in RELEASES[6:]],
)
def test_each_release_of_triton(project, release, vendor, arch):
    project.matrix(f"pinned: {{vendor: {vendor}, mode: compile, arch: {arch}, packages: [triton=={release}]}}")
    script = f"""
        assert triton.__version__ == "{release}"
        kernel = tuned({{"N": 16}}, {{"N": 32}})[(1,)](x, out, 9)
        assert torch.equal(out, x) and "tt.store" in kernel.asm["ttir"] and kernel.n_regs > 0
        assert not 0 < x.max() < 1 or copy[(1,)](x, out, int(out[0]) + 9, N=64)
        assert type(x.max().item()) is float, "the input is known"
        triton.testing.do_bench(lambda: copy[(1,)](x, out, 9, N=128))
    """
    write(project, "copy_tuned", script)
    if vendor == "nvidia":
        write(project, "product", TUNED_PRODUCT)
        write(project, "broken", 'tuned({"BROKEN": False}, {"BROKEN": True})[(1,)](x, out, 9)', KNOWN_PTXAS_FAILURE)
    expected = {"copy_tuned": ("pass", 4), "product": ("pass", 3), "broken": ("xfail", 1)}
    for name, result in results(project, "pinned").items():
        assert summary(result) == expected[name], name


@pytest.mark.heavy
@pytest.mark.parametrize("stack", ["xla-jax0.4.34", "xla-jax0.10"])
def test_jax_goes_through_xlas_gpu_compiler(project, root, stack):
    shipped(project, root, stack)
    script = """
        import glob, os
        os.environ["XLA_FLAGS"] = "--xla_dump_to=dump"
        import jax, jax.numpy as jnp, numpy as np

        assert jax.devices("gpu")[0].platform == jax.default_backend() == "gpu"
        x = jax.device_put(np.ones((64, 64), np.float16))
        y = jax.jit(lambda a: jnp.tanh(a @ a) + 1)(x)
        assert y.shape == (64, 64) and y.dtype == np.float16
        np.testing.assert_allclose(y, 2)
        assert float(np.asarray(y).max()) > 1
        jax.jit(lambda a: jax.debug.print("{}", a.sum()) or a * 2)(y)
        modules = [open(path).read() for path in glob.glob("dump/*.ll")]
        assert modules and all("nvptx64" in text for text in modules)
        raise LookupError("the end")
    """
    project.repro("jitted", script, '[[tool.kernrepro.xfail]]\nraises = "LookupError"')
    project.repro("eager", "import jax.numpy as jnp\nif not jnp.allclose(jnp.arange(4.0).sum(), 6):\n    1 / 0")
    found = results(project, stack)
    assert summary(found["jitted"]) == ("xfail", 2)
    assert {".stablehlo", ".ll", ".ptx"} <= {path.suffix for path in kept_ir(project, found["jitted"], "*/*")}
    assert found["eager"]["verdict"] == "pass"


@pytest.mark.heavy
def test_ascends_compilers(project, root):
    scripts = (root / f"repros/ascend/{name}.py" for name in ("pypto_lambda_call", "where_of_pointers"))
    project.pytest(*scripts, f"--kernrepro-results={project.path}/results", device="ascend-*", cwd=root)
    assert {name: verdict for name, verdict in project.verdicts().items() if verdict != "skip"} == {
        "ascend/pypto_lambda_call::lambda[ascend-pypto]": "xfail",
        "ascend/pypto_lambda_call::def[ascend-pypto]": "pass",
        "ascend/where_of_pointers::pointers[ascend-triton]": "xfail",
        "ascend/where_of_pointers::offsets[ascend-triton]": "pass",
        "ascend/where_of_pointers::values[ascend-triton]": "pass",
    }

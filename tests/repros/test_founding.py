"""The founding reproducers, executed by the interpreter and by real compilers."""

import dataclasses
import json
import shutil

import pytest

from pytest_kernrepro import corpus
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.model import Stack

FLA = ["fla/kkt", "fla/wy_fast", "fla/chunk_delta_h", "fla/chunk_o"]
MAMBA = ["mamba/layer_norm", "mamba/selective_state_update"]
SMT = "spacemit/smt_parallel"
JAX = "jax/zero_size_namedtuple"

NEED_A_VENDORS_COMPILER = {
    *(f"{name}::{case}" for name in FLA for case in ("empty_pipeline", "no_maca_mma", "witness")),
    *(f"{SMT}::{case}" for case in ("parallel_loop", "parallel_matmul")),
    *(f"{JAX}::{case}" for case in ("ir_as_text", "ir_non_empty", "ir_hide_empty")),
}


def edited(source, old, new):
    assert old in source
    return source.replace(old, new)


@pytest.fixture
def copy(project, root):
    """Copies shipped reproducers into the project, which also gets the shipped stacks."""
    shutil.copy(root / "matrix.yaml", project.path)

    def copy(*names):
        return [project.write(f"repros/{name}.py", (root / f"repros/{name}.py").read_text()) for name in names]

    return copy


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("stack", "names"),
    [
        pytest.param("{vendor: cpu}", [*FLA, *MAMBA, SMT, JAX], id="installed"),
        pytest.param(
            "{vendor: cpu, packages: [triton==3.6.0]}", [*FLA, *MAMBA, SMT], id="triton3.6", marks=pytest.mark.heavy
        ),
    ],
)
def test_the_cpu_runs_every_case_that_needs_no_vendors_compiler(project, copy, stack, names):
    copy(*names)
    project.matrix(f"cpu: {stack}")

    assert project.pytest().returncode == 0

    results = {f"{r['repro']}::{r['case']}": r for r in project.results()}
    assert {r["repro"] for r in results.values() if r["verdict"] == "pass"} == set(names)
    assert {r["repro"] for r in results.values() if r["verdict"] == "pass" and r["role"] == "control"} == set(names)
    for case, result in results.items():
        if case in NEED_A_VENDORS_COMPILER:
            assert result["verdict"] == "skip"
            assert result["reason"].startswith("needs vendor")
        else:
            assert result["verdict"] == "pass"


# Where a script checks several outputs, each has a fault that reaches it alone.
FAULTS = [
    ("fla/kkt", "default", "step[:, None] > step[None, :]", "step[:, None] >= step[None, :]"),
    ("fla/kkt", "one_stage", "range(0, K, BK)", "range(0, K - BK, BK)"),
    ("fla/wy_fast", "default", "k * gated[:, None]", "k * beta[:, None]"),
    ("fla/wy_fast", "default", "v * beta[:, None]", "v"),
    ("fla/chunk_o", "default", "step[:, None] >= step[None, :]", "step[:, None] > step[None, :]"),
    ("fla/chunk_o", "default", "carried * tl.exp(g)[:, None]", "carried"),
    ("fla/chunk_delta_h", "default", "h_ptr + chunk * H * K * V", "h_ptr"),
    ("fla/chunk_delta_h", "default", "tile, new.to(tl.float16)", "tile, -new.to(tl.float16)"),
    ("fla/chunk_delta_h", "one_trip", "state * tl.exp(g_end)", "state"),
    (SMT, "serial_loop", "for part in range(4)", "for part in range(3)"),
    (SMT, "serial_matmul", "tl.dot(a, b)", "(tl.dot(a, b) * 1.05)"),
    ("mamba/layer_norm", "kernel", "tl.where(inside, z - mean, 0.0)", "z - mean"),
    ("mamba/layer_norm", "residual", "z += tl.load(residual_ptr", "z -= tl.load(residual_ptr"),
    ("mamba/layer_norm", "bias", "y += tl.load(bias_ptr", "y -= tl.load(bias_ptr"),
    ("mamba/layer_norm", "rms", "if not RMS:", "if True:"),
    ("mamba/layer_norm", "no_reduction", "column, z, mask", "column, -z, mask"),
    ("mamba/layer_norm", "torch", "(y if bias is None", "(x if bias is None"),
    ("mamba/selective_state_update", "kernel", "tl.store(cells, state, mask=inside[:, None])", "pass"),
    ("mamba/selective_state_update", "kernel", "out += x *", "out -= x *"),
    ("mamba/selective_state_update", "torch", "state.mul_(", "state = state.mul("),
    ("mamba/selective_state_update", "torch", "* b[:, None, :])", "* b[0])"),
    (JAX, "jit", "    return state\n", "    return state._replace(values=state.values + 1)\n"),
    (JAX, "jit", "    return state\n", "    return state._replace(empty=state.empty[None])\n"),
    (JAX, "hide_empty", "old if new is None else new", "result.values"),
]


@pytest.fixture(scope="module")
def cpu():
    with Runner(Stack("cpu", "cpu", "interpret")) as runner:
        yield runner


@pytest.mark.heavy
@pytest.mark.parametrize(("name", "case", "old", "new"), FAULTS, ids=[f"{f[0]}-{f[1]}" for f in FAULTS])
def test_a_broken_kernel_or_workaround_fails_the_scripts_own_check(root, cpu, name, case, old, new):
    repro = corpus.load(root / f"repros/{name}.py", name)
    broken = dataclasses.replace(repro, source=edited(repro.source, old, new))

    seen = cpu.observe(broken, next(c for c in repro.cases if c.name == case))

    assert seen.ending == "AssertionError", seen.log


FAKE_METAX_BACKEND = """
import dataclasses, types
import triton

@dataclasses.dataclass
class MACAOptions:
    pipeline: str = "basic"

class Compiler:
    def parse_options(self): ...

triton.backends.backends["metax"] = types.SimpleNamespace(compiler=Compiler)
"""


@pytest.mark.heavy
def test_controls_and_workarounds_pass_in_triton_3_0s_interpreter_with_a_fake_metax_backend(project, copy):
    """That release gives every launch option that it does not know to the kernel."""
    copy(*FLA)
    project.write(
        "site/sitecustomize.py", f"import os\nif 'TRITON_INTERPRET' in os.environ: exec({FAKE_METAX_BACKEND!r})"
    )
    stack = {"packages": ["triton==3.0.0", "numpy==1.26.4"], "env": {"PYTHONPATH": str(project.path / "site")}}
    project.matrix(f"cpu: {json.dumps(stack)}")
    project.repro("one_found", "import triton\nassert 'metax' in triton.backends.backends")

    assert project.pytest("-k", "one_").returncode == 0

    assert list(project.verdicts().values()) == ["pass"] * 9


STAND_IN_FOR_SMT = """
import sys, types
import triton
import triton.language as tl

def number(value):
    return int(value.handle.data.item()) if isinstance(value, tl.tensor) else int(value)

def view(tile, offsets, shape, packed):
    window = tuple(slice(number(start), number(start) + number(size)) for start, size in zip(offsets, shape))
    result = tl.zeros(shape, tile.dtype)
    result.handle.data = tile.handle.data[window]
    return result

sys.modules["triton.language.extra.smt"] = tl.extra.smt = types.SimpleNamespace(
    parallel=lambda start, stop, bind_sub_block: reversed(range(start, number(stop))),
    descriptor_load=lambda block, offsets: tl.load(block),
    view=view,
    dot=lambda a, b: tl.dot(a, b),
)
sys.modules["triton.backends.spine_triton.driver"] = types.SimpleNamespace(CPUDriver=object)
triton.backends.backends["spine_triton"] = None
"""


@pytest.mark.heavy
def test_the_parallel_kernels_compute_the_right_values_on_a_stand_in_for_smt(root):
    repro = corpus.load(root / f"repros/{SMT}.py", SMT)
    source = STAND_IN_FOR_SMT + edited(repro.source, "size=512", "size=256")
    skipping_one = edited(source, "smt.parallel(0,", "smt.parallel(1,")

    with Runner(Stack("triton3.6", "cpu", "interpret", packages=("triton==3.6.0",))) as runner:
        endings = {
            case.name: [
                runner.observe(dataclasses.replace(repro, source=s), case).ending for s in (source, skipping_one)
            ]
            for case in repro.cases
            if case.role == "bug"
        }

    assert endings == dict.fromkeys(["parallel_loop", "parallel_matmul"], ["clean exit", "AssertionError"])


def test_the_smt_script_run_bare_on_another_triton_says_that_it_cannot_run(root, cpu):
    repro = corpus.load(root / f"repros/{SMT}.py", SMT)

    seen = cpu.observe(repro, repro.cases[0])

    assert seen.exit == 77
    assert "needs SpacemiT's Triton" in seen.log


@pytest.mark.heavy
def test_every_mamba_reduction_aborts_triton_2_3_for_sm_61_and_compiles_on_3_0(project, copy):
    copy(*MAMBA)

    assert project.pytest(device="sm61-triton2.3,sm61-triton3.0").returncode == 0

    results = project.results()
    assert {(r["stack"], r["role"], r["verdict"]) for r in results} == {
        ("sm61-triton2.3", "bug", "xfail"),
        ("sm61-triton3.0", "bug", "pass"),
        ("sm61-triton2.3", "control", "pass"),
        ("sm61-triton3.0", "control", "pass"),
        ("sm61-triton2.3", "workaround", "skip"),
        ("sm61-triton3.0", "workaround", "skip"),
    }
    aborts = [r for r in results if r["verdict"] == "xfail"]
    assert {r["repro"] for r in aborts} == set(MAMBA)
    assert {r["observation"]["signal"] for r in aborts} == {"SIGABRT"}


@pytest.mark.heavy
@pytest.mark.parametrize(
    "stack",
    [
        pytest.param("{vendor: nvidia, mode: compile, arch: 80, packages: [triton==3.0.0]}", marks=pytest.mark.heavy),
        None,
    ],
    ids=["triton3.0", "shipped"],
)
def test_all_four_fla_kernels_emit_async_commit_group(project, copy, stack):
    copy(*FLA)
    if stack:
        project.matrix(f"sm80: {stack}")

    assert project.pytest("-k", "witness", device="sm80").returncode == 0

    assert project.verdicts() == {f"{name}::witness[sm80]": "pass" for name in FLA}


@pytest.mark.heavy
def test_a_script_that_lost_its_trigger_turns_its_witness_red(project, copy):
    (script,) = copy("fla/kkt")
    script.write_text(edited(script.read_text(), "def run(BK=32,", "def run(BK=128,"))

    done = project.pytest("-k", "witness", device="sm80")

    assert done.returncode == 1
    assert project.verdicts() == {"fla/kkt::witness[sm80]": "fail"}
    assert "the kernel has lost its trigger" in done.stdout


@pytest.mark.heavy
@pytest.mark.parametrize(("stack", "verdict"), [("xla-jax0.4.34", "xfail"), ("xla-jax0.10", "pass")])
def test_xlas_ir_for_a_zero_size_array_parses_as_text_only_on_new_jax(project, copy, stack, verdict):
    copy(JAX)

    assert project.pytest("-k", "ir_", device=stack, timeout=1800).returncode == 0

    assert project.verdicts() == {
        f"{JAX}::ir_as_text[{stack}]": verdict,
        f"{JAX}::ir_non_empty[{stack}]": "pass",
        f"{JAX}::ir_hide_empty[{stack}]": "pass",
    }

"""A Triton launch becomes a script that needs no library, and gives the compiler what the job gave it."""

import ast
import json
import shutil
import sys
import types
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_kernrepro import vendors
from pytest_kernrepro.corpus.block import find_block
from pytest_kernrepro.corpus.from_launch import Additions, free_name, script
from pytest_kernrepro.guest.case.launches import Launch
from pytest_kernrepro.guest.hooks.capture.describe import CannotStandAlone, describe
from pytest_kernrepro.vendors.switches import launch_patterns
from support.properties import seeded

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = triton.language

JOBS = Path(__file__).parent / "launches"
LIBRARIES = Path(__file__).parents[1] / "guest" / "libraries"
SM90 = "vendor: nvidia, mode: compile, arch: 90"
#: Put before a job, this writes the script of each launch to the folder `OUT`.
WRITE_SCRIPTS = """
import itertools, os, pathlib
from pytest_kernrepro.corpus.from_launch import script
from pytest_kernrepro.guest.case import launches
from pytest_kernrepro.guest.hooks.capture.describe import describe

def write(launch, carry_on, numbers=itertools.count()):
    pathlib.Path(os.environ["OUT"], f"launch{next(numbers)}.py").write_text(script(describe(launch).record))
    return carry_on()

launches.subscribe(launches.RECORD, write)
"""
SETTINGS = types.SimpleNamespace(block=16)


@triton.jit
def keep(first, second=None):
    pass  # tuned in /home/carol/work


@triton.jit
def with_settings(x):
    tl.store(x, SETTINGS.block)


def record_of(*args, kernel=keep, switches=(), **options):
    described = describe(Launch(kernel, list(args), {"grid": (1,), **options}, interpreted=False), switches)
    return json.loads(json.dumps(described.record))


def passed_by(source):
    """Run a script on the processor with no compiler, and return the arguments that its kernel gets."""
    passed = {}
    kernel = {(1,): lambda first: passed.update(first=first)}
    with mock.patch("triton.jit", lambda function: kernel), mock.patch.dict("os.environ", KERNREPRO_DEVICE="cpu"):
        exec(source, {"__name__": "__main__"})
    return passed


def fidelity(project, root, stack, job):
    done = project.run(sys.executable, root / "benchmarks/fidelity.py", job, f"--stack={{{stack}}}", "--keep=kept")
    assert done.returncode == 0
    return done.stdout


@pytest.mark.heavy
def test_awkward_launches_give_the_same_ir_and_keep_their_source(project, root):
    shutil.copytree(JOBS, project.path / "jobs")
    job = project.write("jobs/both.py", "import classic, modern")
    assert "{'same IR': 11}" in fidelity(project, root, SM90, job)
    source = (project.path / "kept/both/_0_mix.py").read_text()
    assert "    # Größe: this comment stays, and so does the layout.\n" in source and "toolbox" not in source
    assert "mix[(4,)](" in source and "num_warps=1, num_stages=3,\n" in source and "num_ctas" not in source
    assert "torch.empty(536870916, " in (project.path / "kept/both/_7_scale.py").read_text()
    source = (project.path / "kept/both/_10_copy_tile.py").read_text()
    assert "triton.set_allocator(" in source and 'getattr(tl, "make_tensor_descriptor", None)' in source


@pytest.mark.heavy
@pytest.mark.parametrize(
    "stack",
    [
        *(f"{SM90}, packages: [triton=={each}]" for each in ("2.3.1", "3.0.0", "3.2.0", "3.4.0", "3.6.0")),
        "vendor: amd, mode: compile, arch: gfx942",
        "vendor: ascend, mode: compile, arch: Ascend910B4, packages: [triton-ascend==3.2.0, pybind11]",
    ],
)
def test_other_releases_and_backends_give_the_same_ir(project, root, stack):
    assert "{'same IR': 6}" in fidelity(project, root, stack, JOBS / "classic.py")


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("job", "packages", "launches"),
    [
        ("liger_mlp", "liger-kernel==0.8.5", 5),
        ("fla_gated_delta", "fla-core==0.4.0", 93),
        ("fla_gla", "fla-core==0.4.0", 290),
        ("sage_attention", "sageattention==1.0.6", 20),
        ("cut_loss", "cut-cross-entropy==25.1.1", 10),
    ],
)
def test_every_launch_of_a_library_gives_the_same_ir(project, root, job, packages, launches):
    said = fidelity(project, root, f"{SM90}, packages: [triton==3.6.0, {packages}]", LIBRARIES / f"{job}.py")
    assert int(said.split()[1]) >= launches and "rejection" not in said


@pytest.mark.heavy
def test_kernels_that_a_library_generates_as_it_runs_give_the_same_ir(project, root):
    stack = f"{SM90}, packages: [triton==3.6.0, flag-gems==5.0.2], env: {{GEMS_VENDOR: nvidia}}"
    said = fidelity(project, root, stack, LIBRARIES / "gems_operators.py")
    assert int(said.split()[1]) >= 200 and "the job ended" not in said


@pytest.mark.heavy
def test_a_storage_of_over_2_gib_stays_one_for_amd(project, root):
    shutil.copytree(JOBS, project.path / "jobs")
    launches = "for size in (4, 2**29 + 4):\n    scaler(2)[(1,)](torch.empty(size, device='cuda')[:4])"
    job = project.write("jobs/large.py", f"import torch\nfrom toolbox.kernels import scaler\n{launches}")
    assert "{'same IR': 2}" in fidelity(project, root, "vendor: amd, mode: compile, arch: gfx942", job)
    small, large = (project.path / "kept/large/scripts.jsonl").read_text().splitlines()
    assert "tt.pointer_range" in small and "tt.pointer_range" not in large


@pytest.mark.heavy
def test_inductors_kernels_give_the_same_ir_on_a_card(project, root, nvidia_card):
    said = fidelity(project, root, "vendor: nvidia", LIBRARIES / "compiled_model.py")
    assert int(said.split()[1]) >= 20 and "the job ended" not in said


@pytest.mark.heavy
@pytest.mark.parametrize("packages", ["", "triton==3.0.0", "triton==3.2.0"])
def test_a_launch_in_the_interpreter_gives_a_script_that_also_compiles(project, packages):
    project.matrix(f"cpu: {{vendor: cpu, packages: [{packages}]}}\nsm90: {{{SM90}}}")
    shutil.copytree(JOBS / "toolbox", project.path / "jobs/toolbox")
    launch = "mix[(1,)](torch.ones(32)[::2], None, torch.ones(16), 16, 2, 1.0, 1)"
    project.write("jobs/job.py", f"{WRITE_SCRIPTS}\nimport torch\nfrom toolbox.kernels import mix\n{launch}")
    (project.path / "repros").mkdir()
    assert (
        project.kernrepro("run", "jobs/job.py", "--device=cpu", env={"OUT": str(project.path / "repros")}).returncode
        == 0
    )
    project.pytest(device="cpu,sm90")
    assert len(project.verdicts()) == 6 and set(project.verdicts().values()) == {"pass"}


DTYPES = st.sampled_from([torch.uint8, torch.bool, torch.bfloat16, torch.float8_e5m2, torch.float32, torch.int64])
AXES = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 6)), max_size=3)
VIEWS = st.tuples(st.integers(0, 2), DTYPES, st.none() | AXES, st.integers(0, 5))


def layout_of(tensor, first):
    """Say all that a kernel could notice of a tensor, and of how it lies beside another."""
    if not tensor.numel():
        return tensor.dtype, tensor.shape
    strides = [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]
    shares = first.numel() and tensor.untyped_storage().data_ptr() == first.untyped_storage().data_ptr()
    distance = tensor.data_ptr() - first.data_ptr() if shares else None
    return tensor.dtype, tensor.shape, strides, tensor.data_ptr() % 16, distance


@seeded
@given(st.lists(VIEWS, min_size=1, max_size=4))
def test_any_views_keep_their_layout_alignment_and_sharing(views):
    borrowed = torch.frombuffer(memoryview(torch.zeros(520, dtype=torch.uint8).numpy())[8:], dtype=torch.uint8)
    memories = [torch.zeros(512, dtype=torch.uint8), torch.zeros(515, dtype=torch.uint8)[:512], borrowed]
    tensors = []
    for memory, dtype, axes, offset in views:
        flat = memories[memory].view(dtype)
        shape, strides = [size for size, _ in axes or ()], [stride for _, stride in axes or ()]
        tensors.append(flat.view(4, -1) if axes is None else flat.as_strided(shape, strides, offset))
    made = passed_by(script(record_of(tuple(tensors))))["first"]
    assert [layout_of(each, made[0]) for each in made] == [layout_of(each, tensors[0]) for each in tensors]


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text("a é\U0001f600\n\"'\\")
    | st.sampled_from([tl.bfloat16, tl.int1])
)


@seeded
@given(st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3).map(tuple), max_leaves=5))
def test_any_value_keeps_its_type(value):
    assert repr(passed_by(script(record_of(value)))["first"]) == repr(value)


@seeded
@given(
    st.lists(st.sampled_from([*'"\\\n\r\0 é{', '"""', "# /// script", "# ///", "# coding: x", "\n\n", "a"])).map(
        "".join
    )
)
def test_outside_text_stays_text(text):
    source = script({**record_of(text), "switches": {"TRITON_X": text}}, about=text)
    tree = ast.parse(source.encode())
    assert (ast.get_docstring(tree) or "").split() == text.split()
    assert [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)].count(text) >= 2
    assert find_block(source, Path("script.py")) is None


def test_only_comments_and_strings_are_scrubbed():
    source = script(
        record_of("first of /home/carol"), scrub=lambda text: text.replace("carol", "user").replace("first", "x")
    )
    assert "carol" not in source and "# tuned in /home/user/work" in source
    assert passed_by(source)["first"] == "x of /home/user"


def test_a_secret_that_only_the_job_has_is_not_in_its_record(monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "hunter2-of-ours")
    assert passed_by(script(record_of("run hunter2-of-ours")))["first"] == "run ***"


def test_only_the_compilers_switches_are_set_and_before_it_is_imported(monkeypatch):
    private = {"TRITON_PTXAS_PATH": "/home/carol/ptxas", "TRITON_SERVER_HOST": "gpu17", "TRITON_TOKEN": "hunter22"}
    for name, value in {**private, "TRITON_F32_DEFAULT": "ieee", "TRITON_INTERPRET": "1", "OTHER": "1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("TRITON_INTEL_DEVICE_ARCH", "pvc")  # A compile stack sets this to name its target.
    record = record_of(1, switches=launch_patterns(vendors.get("intel")))
    assert record["switches"] == {"TRITON_F32_DEFAULT": "ieee"}
    assert 'os.environ.setdefault("TRITON_F32_DEFAULT", "ieee")\n\nimport torch' in script(record)


def test_a_caller_can_fill_a_storage_and_check_it_afterwards():
    record = record_of(torch.zeros(4)[1:])
    name, storage = free_name(record, "first"), record["storages"][0]["name"]
    additions = Additions(
        definitions=[f"{name} = torch.arange(4.0)"], contents={0: name}, after=[f"assert {storage}.sum() == 6"]
    )
    assert passed_by(script(record, additions=additions))["first"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("kernel", "args", "reason"),
    [
        (with_settings, [1], "with_settings uses SETTINGS.block, and an object of the class SimpleNamespace cannot"),
        (keep, [types.SimpleNamespace(data_ptr=int, dtype=torch.int8)], "in its argument first, .* not torch's"),
        (keep, [lambda: 1], "in its argument first, the source of .*<lambda> cannot be read"),
        (keep, [1, 2, 3], "its arguments do not fit its parameters"),
        (object(), [], "its launch could not be read"),
    ],
)
def test_what_cannot_stand_alone_is_refused_with_the_reason(kernel, args, reason):
    with pytest.raises(CannotStandAlone, match=reason):
        record_of(*args, kernel=kernel)

"""`kernrepro capture` on failures of real compilers, in pinned releases, and on a card."""

import re
import sys

import pytest

from support import far_sides
from support.capturing import capture, only_script

pytestmark = pytest.mark.heavy

ROW_SUM = """
import torch, triton, triton.language as tl

@triton.jit
def row_sum(x, out, WIDTH: tl.constexpr):
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, WIDTH))))

row_sum[(1,)](torch.ones(128, device="cuda"), torch.empty(1, device="cuda"), 128)
"""
#: Triton cannot convert float64 to float8, and Inductor asks it to.
QUANTISE = """
import torch
torch.compile(lambda x: (x.double() * 3).to(torch.float8_e4m3fn))(torch.randn(64, 512, device="cuda"))
"""
#: The second forest has a cycle, or a parent that is far out of bounds. Another launch follows before the job waits.
FOREST = """
import sys, torch, triton, triton.language as tl

@triton.jit
def find_root(parents, roots):
    node = tl.program_id(0).to(tl.int64)
    while tl.load(parents + node, volatile=True) != node:
        node = tl.load(parents + node, volatile=True)
    tl.store(roots + tl.program_id(0), node)

@triton.jit
def double(x):
    tl.store(x, 2 * tl.load(x))

roots = torch.empty(4, dtype=torch.int64, device="cuda")
for last in (0, int(sys.argv[1])):
    find_root[(4,)](torch.tensor([0, 2, 3, last], device="cuda"), roots)
    double[(1,)](roots)
    print(roots.tolist(), flush=True)
"""


def test_a_librarys_failure_on_turing_is_reproduced_without_it_and_compiles_on_the_next_triton(project):
    stack = "{{vendor: nvidia, mode: compile, arch: 75, packages: [{}]}}"
    packages = {"job": "triton==3.2.0, fla-core==0.4.0", "bad": "triton==3.2.0", "good": "triton==3.3.0"}
    project.matrix("\n".join(f"{name}: {stack.format(pins)}" for name, pins in packages.items()))
    project.write(
        "job.py",
        """
        import torch
        from fla.ops.gla import fused_recurrent_gla
        q, k, v, gate = torch.randn(1, 32, 4, 2, 64).to("cuda", torch.bfloat16).unbind(2)
        fused_recurrent_gla(q, k, v, gk=gate, output_final_state=True)
        """,
    )
    script = only_script(project, capture(project, device="job")[1], "fused_recurrent_fwd_kernel")
    assert set(re.findall(r"(?m)^(?:import|from) (\w+)", script)) == {"os", "torch", "triton"}
    assert "fused_recurrent_fwd_kernel fails: Feature '.bf16' requires .target sm_80 or higher" in script
    project.kernrepro("run", "captured", "--device=bad,good")
    assert {result["stack"]: result["verdict"] for result in project.results()} == {"bad": "xfail", "good": "fixed"}


def test_sweep_and_reduce_take_a_captured_script_as_it_is(project):
    project.matrix("pascal: {vendor: nvidia, mode: compile, arch: 61, packages: [triton==2.3.1]}")
    project.write("job.py", ROW_SUM)
    script = only_script(project, capture(project, device="pascal")[1], "row_sum")
    on_pascal = ["captured/row_sum.py", "--device=pascal"]
    assert "WIDTH=1" in project.kernrepro("sweep", *on_pascal, "--set=WIDTH=1").stdout
    assert project.kernrepro("reduce", *on_pascal, "--out=small.py").returncode == 0
    assert len((project.path / "small.py").read_text()) < len(script)


@pytest.mark.parametrize("release", ["2.3.1", *(f"3.{minor}.0" for minor in range(10))])
def test_every_release_of_triton_gives_a_reproduced_script(project, release):
    project.matrix(f"sm80: {{vendor: nvidia, mode: compile, arch: 80, packages: [triton=={release}]}}")
    unknown = 'tl.inline_asm_elementwise("twice.f32 $0, $1;", "=f,f", [tl.load(x)], tl.float32, True, 1)'
    project.write("job.py", ROW_SUM.replace("tl.sum(", f"{unknown} + tl.sum("))
    assert "twice" in only_script(project, capture(project)[1], "row_sum").partition("# ///\n")[0]


def test_an_abort_of_llvm_behind_ssh_is_captured(project):
    with far_sides.ssh(project.path) as far:
        (far.folder / "job.py").write_text(ROW_SUM)
        pascal = "vendor: nvidia, mode: compile, arch: 61, packages: [triton==2.3.1]"
        project.matrix(f"far: {{{pascal}, launcher: {far.launcher}, python: {sys.executable}}}")
        done, summary = capture(project, command=["python", far.folder / "job.py"], device="far")
    assert "LLVM ERROR: Cannot select" in done.stderr and summary["exit"] == 134
    assert 'signal = "SIGABRT"' in only_script(project, summary, "row_sum")


def test_a_kernel_of_inductors_becomes_a_script_without_inductor(project):
    far_sides.program("c++")
    project.matrix("sm90: {vendor: nvidia, mode: compile, arch: 90, packages: [triton==3.6.0]}")
    project.write("job.py", QUANTISE)
    done, summary = capture(project, device="sm90")
    assert "inductor" not in only_script(project, summary, "triton_poi_fused").lower()
    assert "hooks/capture" not in done.stderr or sys.version_info < (3, 11)  # The traceback has none of our frames.


def test_on_a_card_a_kernel_of_inductors_becomes_a_script_without_inductor(project, nvidia_card):
    project.write("job.py", QUANTISE)
    summary = capture(project, command=[sys.executable, "job.py"], device=None)[1]
    assert "inductor" not in only_script(project, summary, "triton_poi_fused").lower()


@pytest.mark.parametrize(("last", "entry"), [(1 << 40, "illegal memory access"), (1, "hang = true")])
def test_on_a_card_a_fault_or_a_hang_is_traced_to_its_launch_and_its_indices(project, nvidia_card, last, entry):
    project.write("job.py", FOREST)
    summary = capture(project, "--rerun", "--timeout=8", command=[sys.executable, "job.py", last], device=None)[1]
    assert entry in only_script(project, summary, "find_root")
    assert [path.name for path in project.path.glob("captured/_find_root/*")] == ["parents.raw.gz"]

"""Unmodified libraries from PyPI on compile stacks.

Each `libraries/NAME.sm90.json` lists the kernels that an H200 compiled for `libraries/NAME.py` with Triton 3.6.0.
"""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.heavy

JOBS = Path(__file__).parent / "libraries"
FIGURES = ("name", "num_warps", "num_stages", "shared", "registers")
LIST_KERNELS = """
import gc, json, os, triton
kernels = [each for each in gc.get_objects() if type(each) is triton.compiler.CompiledKernel]
rows = [[k.name, k.metadata.num_warps, k.metadata.num_stages, k.metadata.shared, k.n_regs] for k in kernels]
with open(os.environ["KERNELS"], "w") as file:
    json.dump(rows, file)
"""


@pytest.mark.parametrize(
    ("job", "package"),
    [("liger_mlp", "liger-kernel==0.8.5"), ("fla_gated_delta", "fla-core==0.4.0"), ("fla_gla", "fla-core==0.4.0")],
)
def test_a_compile_stack_compiles_the_kernels_that_the_card_did(project, job, package):
    project.matrix(f"sm90: {{vendor: nvidia, mode: compile, arch: 90, packages: [triton==3.6.0, {package}]}}")
    project.repro(job, (JOBS / f"{job}.py").read_text() + LIST_KERNELS)
    listing = project.path / "kernels.json"
    project.pytest(device="sm90", env={"KERNELS": str(listing)}, timeout=3600)
    assert project.verdicts() == {f"{job}::default[sm90]": "pass"}
    on_card = json.loads((JOBS / f"{job}.sm90.json").read_text())["kernels"]
    assert sorted(json.loads(listing.read_text())) == sorted([each[name] for name in FIGURES] for each in on_card)


def test_a_failure_inside_a_library_is_the_compilers_and_names_its_kernel(project):
    project.matrix("""
        bad: {vendor: nvidia, mode: compile, arch: 75, packages: [triton==3.2.0, fla-core==0.4.0]}
        good: {vendor: nvidia, mode: compile, arch: 75, packages: [triton==3.3.0, fla-core==0.4.0]}
    """)
    project.repro("job", (JOBS / "fla_bfloat16.py").read_text())
    done = project.pytest(device="bad,good")
    assert project.verdicts() == {"job::default[bad]": "fail", "job::default[good]": "pass"}
    assert "Feature '.bf16' requires .target sm_80 or higher" in done.stdout
    assert "kernel    fused_recurrent_fwd_kernel" in done.stdout

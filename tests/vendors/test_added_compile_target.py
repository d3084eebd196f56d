"""A vendor from an entry point gets a compile stack from data alone."""

import pytest

pytest.importorskip("triton")

ACME = r"""
from pytest_kernrepro.vendors import Compile, Vendor

acme = Vendor(
    "acme",
    "Acme",
    aliases=("roadrunner",),
    compile=Compile(
        arch=r"gfx(?P<major>9)(?P<minor>\d)\w",
        example="gfx942",
        backend="amd",
        target="hip",
        label="acme-{arch}",
        cards={"gfx942": {"name": "Acme One", "total_memory": 1 << 30, "shared_memory_per_block_optin": 1 << 16}},
        properties={"*": {"warp_size": 64}},
        env={"ACME_MODE": "offline", "ACME_DEVICE": None},
        resources={"n_regs": ("amdgcn", r"\.vgpr_count:\s*(\d+)", 1)},
    ),
)
bare = Vendor("bare", "Bare", compile=Compile(r"\d+", "1", "amd", "hip"))
"""
SCRIPT = """
import os
import torch
import triton
import triton.language as tl

@triton.jit
def fill(out):
    tl.store(out + tl.arange(0, 16), 1.0)

kernel = fill[(1,)](torch.zeros(16, device="cuda"))
assert kernel.metadata.target == triton.backends.compiler.GPUTarget("hip", "gfx942", 64)
assert kernel.asm["hsaco"] and kernel.n_regs > 0
assert (torch.cuda.get_device_name(), torch.cuda.get_device_capability()) == ("Acme One", (9, 4))
assert os.environ["ACME_MODE"] == "offline" and "ACME_DEVICE" not in os.environ
"""


@pytest.fixture(autouse=True)
def installed(project):
    project.write("host/acme.py", ACME)
    project.write("host/acme-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: acme\nVersion: 1\n")
    project.write("host/acme-1.dist-info/entry_points.txt", "[kernrepro.vendors]\nacme = acme:acme\nbare = acme:bare\n")
    project.env.update(PYTHONPATH=str(project.path / "host"), ACME_DEVICE="0")


@pytest.mark.heavy
def test_its_kernels_go_through_the_real_compiler(project):
    project.matrix("it: {vendor: Road Runner, mode: compile, arch: gfx942}")
    project.repro("fill", SCRIPT)
    project.repro("xla", "import jax.numpy as jnp\njnp.ones(2) + 1")
    project.repro("fails", "raise ValueError")
    done = project.pytest(device="it")
    assert project.verdicts() == {"fill::default[it]": "pass", "xla::default[it]": "skip", "fails::default[it]": "fail"}
    assert "on a real acme-gfx942 device" in done.stdout


def test_a_wrong_arch_and_missing_figures_are_refused(project):
    project.matrix("a: {vendor: acme, mode: compile, arch: 80}\nb: {vendor: bare, mode: compile, arch: 1}")
    project.repro("one", "pass")
    said = project.kernrepro("lint").stdout
    assert "'80' is no architecture of acme; write one like `arch: gfx942`" in said
    assert "vendor 'bare' gives no total_memory and warp_size for 1" in said

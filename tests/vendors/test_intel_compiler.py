"""Intel's real Triton, from the shipped stack, with no card."""

import json
import shutil

import pytest

pytestmark = pytest.mark.heavy

SCRIPT = """
import torch
import triton
import triton.language as tl

@triton.jit
def square(a, c, SIZE: tl.constexpr):
    tile = tl.load(tl.make_block_ptr(a, (SIZE, SIZE), (SIZE, 1), (0, 0), (SIZE, SIZE), (1, 0)))
    tl.store(tl.make_block_ptr(c, (SIZE, SIZE), (SIZE, 1), (0, 0), (SIZE, SIZE), (1, 0)), tl.dot(tile, tile))

a, c = torch.randn(32, 32, device="cuda").half(), torch.empty(32, 32).xpu()
kernel = square[(1,)](a, c, 32)
torch.xpu.synchronize()
torch.testing.assert_close(c, a.float() @ a.float())
assert a.is_xpu and c.device == torch.device("xpu", 0)
assert kernel.asm["spv"].startswith(bytes.fromhex("03022307")) and "dpas" in kernel.asm["ttgir"]
assert torch.xpu.get_device_capability()["name"] == torch.xpu.get_device_name() == kernel.metadata.target.arch["name"]
"""


def run_on(project, arch, path):
    """Return the case's result, and the `driver` of its build."""
    project.matrix(f"it: {{vendor: intel, mode: compile, arch: {arch}, packages: [triton-xpu==3.3.0b1]}}")
    project.env["PATH"] = path
    project.repro("square", SCRIPT)
    project.pytest(device="it")
    [report] = json.loads(project.kernrepro("doctor", "--device=it", "--json").stdout)
    return project.results()[0], report["driver"]


@pytest.mark.parametrize("arch", ["pvc", "bmg", "dg2"])
def test_without_ocloc_a_kernel_gets_as_far_as_spirv(project, arch):
    (project.path / "sh").symlink_to(shutil.which("sh"))
    result, driver = run_on(project, arch, str(project.path))
    assert (result["verdict"], driver) == ("pass", "")


def test_with_ocloc_it_goes_on_to_machine_code(project):
    if not (ocloc := shutil.which("ocloc")):
        pytest.skip("ocloc is not installed")
    made = project.path / "made"
    watched = f'#!/bin/sh\n{ocloc} "$@" || exit\nif [ "$1" = compile ]; then cat ./*.bin >>{made}; fi\n'
    project.write("bin/ocloc", watched).chmod(0o755)
    result, driver = run_on(project, "pvc", f"{project.path / 'bin'}:/usr/bin:/bin")
    assert result["verdict"] == "pass" and driver[0].isdigit()
    assert b"square" in made.read_bytes()

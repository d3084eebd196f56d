"""What only a real GPU can show. These skip without an NVIDIA card and a CUDA build of torch."""

import json
import shutil

import pytest

pytestmark = pytest.mark.usefixtures("nvidia_card")

KERNEL = """
    import sys, torch, triton, triton.language as tl

    @triton.jit(debug=True)
    def kernel(x, FAULT: tl.constexpr):
        if FAULT:
            {body}
        tl.store(x, 1)

    x = torch.zeros(1, dtype=torch.int64, device="cuda")
    kernel[(1,)](x, len(sys.argv) > 1)
    assert x.item() == 1
"""
CASES = """
[tool.kernrepro]
timeout = 8
[tool.kernrepro.cases]
fault = { args = ["fault"] }
next = { role = "control" }
[[tool.kernrepro.xfail]]
"""


def test_each_device_fault_is_one_verdict_and_the_next_case_passes(project):
    project.matrix("gpu: {vendor: nvidia, slots: 2}")
    faults = {
        "illegal_access": ("tl.store(x + (1 << 40), 1)", "match = 'illegal memory access'"),
        "device_assert": ("tl.device_assert(tl.load(x) == 1, 'never')", "match = 'device-side assert'"),
        "endless": ("while tl.load(x, volatile=True) == 0: pass", "hang = true"),
    }
    for name, (body, signature) in faults.items():
        project.repro(name, KERNEL.format(body=body), CASES + signature)
    assert project.pytest("-n2", "--dist=loadfile", "-v", device="gpu").returncode == 0
    for name in faults:
        seen = [(result["case"], result["verdict"]) for result in project.results() if result["repro"] == name]
        assert seen == [("fault", "xfail"), ("next", "pass")]


def test_doctor_runs_a_kernel_on_the_card(project):
    done = project.kernrepro("doctor", "--device=nvidia", "--json")
    (stack,) = json.loads(done.stdout)
    assert done.returncode == 0 and "NVIDIA" in stack["device"] and stack["sdk"] and stack["driver"]


def test_a_fork_reaches_the_card_through_the_cuda_libraries_of_jax(project):
    pytest.importorskip("jax_plugins")
    project.matrix("gpu: {vendor: nvidia}")
    body = """
        import jax, jax.numpy as jnp, numpy as np
        x = np.eye(64, dtype=np.float32) * 4
        assert np.allclose(jnp.dot(x, x), x * 4) and np.allclose(jnp.linalg.cholesky(x), x / 2)
        assert np.allclose(jnp.fft.fft(x[0]), 4)
        assert np.allclose(jax.lax.conv(x[None, None], np.ones((1, 1, 1, 1), np.float32), (1, 1), "SAME"), x)
    """
    project.repro("libraries", body, "[tool.kernrepro.cases]\na = {}\nb = {}\nc = {}")
    project.pytest(device="gpu")
    assert list(project.verdicts().values()) == ["pass"] * 3


@pytest.mark.heavy
def test_the_corpus_gets_the_same_verdicts_forked_and_in_new_interpreters(project, root):
    shutil.copytree(root / "repros", project.path / "repros")
    project.matrix("gpu: {vendor: nvidia, slots: 8}")
    verdicts = []
    for isolation in ("fork", "process"):
        project.pytest("-n8", f"--kernrepro-isolation={isolation}", device="gpu")
        verdicts.append(project.verdicts())
    assert verdicts[0] == verdicts[1] and {"pass", "xfail"} <= set(verdicts[0].values())

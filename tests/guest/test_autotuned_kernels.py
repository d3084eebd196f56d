"""Autotuned kernels on a real compiler: `configs`, the time limit, progress, and what a failure names."""

import re

import pytest

pytest.importorskip("triton")

#: The first configuration is too large for the kernel, and `ptxas` rejects the last.
TUNED = """
import torch
import triton
import triton.language as tl

@triton.autotune([triton.Config({"N": n}, num_warps=2) for n in (2048, 16, 32, 64)], key=[])
@triton.jit
def tuned(x_ptr, N: tl.constexpr):
    tl.static_assert(N < 1024)
    x = tl.load(x_ptr + tl.arange(0, N))
    if N == 64:
        x = tl.inline_asm_elementwise("no.such.op $0, $1;", "=r,r", [x], dtype=tl.float32, is_pure=True, pack=1)
    tl.store(x_ptr + tl.arange(0, N), x)

tuned[(1,)](torch.rand(64, device="cuda"))
"""
OPEN_BUG = '[[tool.kernrepro.xfail]]\nwhen = { mode = "compile" }\nmatch = "ptxas.*error"'

#: Makes each real compile last at least that many seconds, whatever the machine.
SLOW = """
import time
import torch
import triton
import triton.language as tl
from triton.backends.nvidia.compiler import CUDABackend

make_ptx = CUDABackend.make_ptx
CUDABackend.make_ptx = lambda *args: time.sleep({seconds}) or make_ptx(*args)

@triton.jit
def fill(x_ptr, N: tl.constexpr):
    tl.store(x_ptr, N)

for n in range({kernels}):
    fill[(1,)](torch.zeros(1, device="cuda"), n)
"""


def test_a_failure_names_its_kernel_its_configuration_and_its_log(project):
    project.matrix("sm80: {vendor: nvidia, mode: compile, arch: 80}")
    project.repro("tuned", TUNED)
    rows = dict(re.findall(r"^  (kernel|config|log) +(.+)", project.pytest(device="sm80").stdout, re.MULTILINE))
    assert rows["kernel"] == "tuned" and rows["config"].startswith("N=64, num_warps=2")
    assert "no.such" in (project.path / rows["log"]).read_text()
    (result,) = project.results()
    assert (result["observation"]["kernel"], result["observation"]["config"]) == (rows["kernel"], rows["config"])
    assert (result["verdict"], result.get("configs", "all")) == ("fail", "all")


@pytest.mark.heavy
@pytest.mark.parametrize(("key", "flags"), [(", configs: first", []), ("", ["--kernrepro-configs=first"])])
def test_configs_first_compiles_the_first_that_fits_and_never_finds_a_fix(project, key, flags):
    project.matrix(f"sm80: {{vendor: nvidia, mode: compile, arch: 80{key}}}")
    project.repro("plain", TUNED)
    project.repro("known", TUNED, OPEN_BUG)
    project.pytest(*flags, device="sm80")
    found = {r["repro"]: (r["verdict"], r["configs"], r["observation"]["kernels"]) for r in project.results()}
    assert found == {"plain": ("pass", "first", 1), "known": ("skip", "first", 1)}


@pytest.mark.heavy
def test_configs_first_holds_for_an_autotuner_with_a_search_of_its_own(project):
    project.matrix("sm80: {vendor: nvidia, mode: compile, arch: 80, configs: first}")
    own_search = """
class Search(type(tuned)):
    def run(self, *args, **kwargs):
        self.nargs = dict(zip(self.arg_names, args))
        best = min(self.prune_configs(kwargs), key=lambda config: self._bench(*args, config=config, **kwargs))
        return self.fn.run(*args, **kwargs, **best.all_kwargs())

tuned.__class__ = Search
for dtype in (torch.float32, torch.float16):
    tuned[(1,)](torch.rand(64, device="cuda", dtype=dtype))
"""
    project.repro("own", TUNED.rpartition("tuned[")[0] + own_search)
    project.pytest(device="sm80")
    assert [(result["verdict"], result["observation"]["kernels"]) for result in project.results()] == [("pass", 2)]


@pytest.mark.heavy
def test_one_compile_after_another_is_no_hang_and_shows_progress(project):
    project.matrix("sm80: {vendor: nvidia, mode: compile, arch: 80}")
    project.repro("many", SLOW.format(seconds=2, kernels=6), "[tool.kernrepro]\ntimeout = 10")
    done = project.pytest(device="sm80")
    assert project.verdicts() == {"many::default[sm80]": "pass"}
    assert re.search(r"sm80: many.py: \d compiled in \d+ s, the last being fill", done.stderr)


@pytest.mark.heavy
def test_one_compile_that_never_ends_is_a_hang_in_that_kernel(project):
    project.matrix("sm80: {vendor: nvidia, mode: compile, arch: 80}")
    project.repro("stuck", SLOW.format(seconds=3600, kernels=1), "[tool.kernrepro]\ntimeout = 10")
    project.pytest(device="sm80")
    (result,) = project.results()
    assert (result["verdict"], result["observation"]["timed_out"]) == ("fail", True)
    assert (result["observation"]["kernel"], result["observation"]["config"]) == ("fill", "N=0")

"""Compile mode for vendors whose Triton we cannot install: a fake backend and SDK, inside this Python's Triton."""

import json

import pytest

from support.fake_hardware import Machine

pytest.importorskip("triton")

#: NVIDIA's front end under another name. It gets as far as Triton IR, and returns that as its binary.
COMPILER = """
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia import compiler as nvidia

nvidia.CUDABackend.supports_target = staticmethod(lambda target: False)


class FakeBackend(nvidia.CUDABackend):
    supports_target = staticmethod(lambda target: True)

    def __init__(self, target):
        self.target, self.binary_ext = target, "cubin"

    def parse_options(self, options):
        return super(FakeBackend, FakeBackend(GPUTarget("cuda", 80, 32))).parse_options(options)

    def get_codegen_implementation(self, options):
        return {}

    def hash(self):
        return "fake"

    def add_stages(self, stages, options, language):
        def finish(module, metadata):
            metadata.update(name="fill", shared=0)
            return str(module).encode()

        stages.update(ttir=lambda module, metadata: module, cubin=finish)
"""
DRIVER = """
import dataclasses
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia import driver as nvidia


@dataclasses.dataclass(frozen=True)
class AICPUTarget(GPUTarget):
    core: int
    ai_core: int
    arch_id: str
    num_threads: int
    force_vector_interleave: int


class CPUDriver(nvidia.CudaDriver):
    def __init__(self):
        raise OSError("there is no device")

    def launch_as_union_task(self, device, grid):
        return grid[0] % self.utils.get_device_properties(device)["core_num_per_cluster"] == 0
"""
SCRIPT = """
import os
import torch
import triton
import triton.language as tl

@triton.jit
def fill(out):
    tl.store(out + tl.arange(0, 16), 1.0)

driver = triton.runtime.driver.active
out = torch.zeros(16, device=os.environ["KERNREPRO_DEVICE"])
fill[(1,)](out)
target = driver.get_current_target()
"""
#: For each vendor: its backend's folder, an arch, the variable and the files of its SDK, and what its Triton relies on.
VENDORS = {
    "metax": (
        "metax", 80, "MACA_PATH", ["mxgpu_llvm/bin/mxcc"],
        "assert (target.backend, target.arch, target.warp_size) == ('maca', 80, 64) and not hasattr(driver, 'spec')\n"
        "assert torch.cuda.get_device_capability() == (8, 0) and torch.version.hip is None",
    ),
    "mthreads": (
        "mthreads", 22, "MUSA_HOME", ["bin/llc"],
        "assert (target.backend, target.arch, target.warp_size) == ('musa', 22, 128) and out.is_musa",
    ),
    "cambricon": (
        "mlu", 592, "NEUWARE_HOME", ["bin/cnas", "bin/cnlink"],
        "assert (target.backend, target.arch, target.warp_size) == ('mlu', 592, 0) and out.is_mlu\n"
        "assert driver.is_linear_pointer(out.data_ptr(), 0) is True\n"
        "assert driver.launch_as_union_task(0, (8,)) and not driver.launch_as_union_task(0, (6,))",
    ),
    "iluvatar": (
        "iluvatar", 71, "COREX_ROOT", ["nvvm/libdevice/libdevice.compute_bi.10.bc"],
        "assert (target.backend, target.arch, target.warp_size) == ('cuda', 71, 64) and torch.corex\n"
        "assert driver.spec.__name__ == 'triton.backends.iluvatar.spec' and driver.get_cache_path() is None",
    ),
    "spacemit": (
        "spine_triton", "spacemit-a100", "LLVM_BINARY_DIR", ["llc", "spine-opt"],
        "from triton.backends.spine_triton.driver import CPUDriver\n"
        "assert CPUDriver() is driver and (target.backend, target.arch_id) == ('cpu', '0xA064') and out.is_cpu\n"
        "assert os.environ['SPINE_TRITON_TARGET_ARCH'] == 'riscv64'",
    ),
}  # fmt: skip


@pytest.fixture
def machine(project):
    return Machine(project)


def add_backend(machine, folder):
    """Put the fake backend under `triton.backends`, which is extended by a folder once it has been imported."""
    machine.write(f"backends/{folder}/compiler.py", COMPILER)
    machine.write(f"backends/{folder}/driver.py", DRIVER)
    if folder == "iluvatar":
        machine.write(f"backends/{folder}/spec.py", "")
    machine.write(
        "fake_backend/__init__.py",
        f"""
        import importlib, sys
        sys.modules["triton.backends"].__path__.append({str(machine.site / "backends")!r})
        for part in ("compiler", "driver"):
            sys.modules[f"fake_backend.{{part}}"] = importlib.import_module(f"triton.backends.{folder}.{{part}}")
        """,
    )
    machine.distribution("fake-backend", "1")
    machine.write("fake_backend-1.dist-info/entry_points.txt", f"[triton.backends]\n{folder} = fake_backend\n")


@pytest.mark.heavy
@pytest.mark.parametrize("vendor", VENDORS)
def test_a_fake_backend_gets_the_answers_that_the_vendors_source_asks_for(machine, project, vendor):
    folder, arch, variable, files, checks = VENDORS[vendor]
    add_backend(machine, folder)
    if vendor == "mthreads":  # as in the vendor's image, where it finds no card
        machine.write("torch_musa/__init__.py", "import torch\ntorch.musa = None")
        machine.distribution("torch-musa", "2.9.0")
    for file in files:
        project.write(f"sdk/{file}", "old").chmod(0o755)
    env = {variable: str(project.path / "sdk"), "SPINE_MLIR_OPT_PATH": str(project.path / "sdk/spine-opt")}
    machine.stack(vendor, real_packages=True, mode="compile", arch=arch, env=env)
    project.repro("fill", ("import torch_musa" if vendor == "mthreads" else "") + SCRIPT + checks)
    assert project.pytest(device="it").returncode == 0
    assert project.verdicts() == {"fill::default[it]": "pass"}

    [recorded] = (project.path / "results").glob("*.jsonl")
    assert f'{files[0].rpartition("/")[2]}":' in recorded.read_text(), "the SDK's compiler is not part of the build"


def test_a_stack_without_the_sdk_is_refused_and_not_blamed(machine):
    [probe] = machine.doctor("metax", mode="compile", arch=80)["checks"]
    assert probe["outcome"] == "fail" and "lacks mxcc, which MetaX's Triton needs: set MACA_PATH" in probe["reason"]


DECLARED = """
vendors:
  acme:
    torch_device: acme
    extension: torch_acme
    compile:
      arch: 'x\\d'
      example: x1
      backend: acme
      target: acme
      properties: {'*': {warp_size: 16, total_memory: 1073741824}}
      target_fields: {x1: {arch: {lanes: [8, 16], wide: true}}}
      loader: {command: 'acme-ld {binary} {arch} {name}', knows: 'acme-ld --knows {arch}', version: acme-ld --version}
stacks:
"""


def test_a_declared_vendors_fake_backend_compiles_and_its_loader_gives_a_verdict(machine, project):
    add_backend(machine, "acme")
    machine.program(
        "acme-ld",
        """
        case "$*" in
        --version | '--knows x1') echo 7.2 ;;
        '--knows x2') echo never heard of it ;;
        *) grep -q tt.store "$1" && echo "cannot load $3 on $2" && exit 9 ;;
        esac
        """,
    )
    machine.stack("acme", real_packages=True, mode="compile")
    stack = json.loads((project.path / "matrix.yaml").read_text().partition("it:")[2])
    stacks = "".join(f"  {arch}: {json.dumps({**stack, 'arch': arch})}\n" for arch in ("x1", "x2"))
    project.write("matrix.yaml", DECLARED + stacks)
    header = """
        [[tool.kernrepro.xfail]]
        when = { vendor = "acme", mode = "compile", driver = "7.2" }
        match = ["`acme-ld` failed with status 9", "cannot load fill on x1"]
    """
    project.repro("fill", SCRIPT + "assert (target.arch, target.warp_size) == ('x2', 16) and out.is_acme", header)
    assert project.pytest(device="x1,x2").returncode == 0
    assert project.verdicts() == {"fill::default[x1]": "xfail", "fill::default[x2]": "pass"}

"""Probing through `kernrepro doctor`. Every torch and management tool here is a fake."""

import json
from importlib.util import find_spec

import pytest

from pytest_kernrepro import vendors
from support.fake_hardware import Machine

MX_SMI = """\
| MX-SMI 2.2.12                      Kernel Mode Driver Version: 3.0.11           |
| MACA Version: 3.5.3.18             BIOS Version: 1.27.5.0                       |
| Process:                                                                        |
|  0                    15652         somebody-elses-job           60032          |"""
MX_LIST = "GPU#0    MXC500      0000:0e:00.0   Available (UUID: GPU-1)\nGPU#1    MXC500      0000:0f:00.0   Available"
GFX = {"name": "AMD Instinct MI300X", "major": 9, "minor": 4, "gcnArchName": "gfx942:sramecc+:xnack-"}

#: A vendor's torch, its tools, the files below its SDK's root, and the device, arch, SDK and driver that they mean.
STACKS = {
    "nvidia": (
        {"version": "2.6.0+cu124", "devices": [{"name": "Tesla P40", "major": 6, "minor": 1}], "cuda": "12.4"},
        {"nvidia-smi": {"--query": "index, name, uuid, driver_version\n0, Tesla P40, GPU-ab, 550.54.15"}},
        {},
        ("Tesla P40", "61", "12.4", "550.54.15"),
    ),
    "amd": (
        {"version": "2.9.0+rocm6.4", "devices": [GFX], "hip": "6.4.43482"},
        {"rocm-smi": {"": '{"system": {"Driver version": "6.12.12"}}'}},
        {},
        ("AMD Instinct MI300X", "gfx942", "6.4", "6.12.12"),
    ),
    "hygon": (
        {"version": "2.9.0+das.opt1.dtk2604", "devices": [{"name": "K100_AI", "gcnArchName": "gfx928"}], "hip": "6.3"},
        {"hy-smi": {"--showdriverversion": "Driver Version: 6.4.0-V1.7.0b"}},
        {"DTKROOT": (".info/rocm_version", "26.04\n")},
        ("K100_AI", "gfx928", "26.04", "6.4.0-V1.7.0b"),
    ),
    "metax": (
        {"version": "2.8.0+metax3.5.3.9", "devices": ["MetaX C500"], "cuda": "11.6"},
        {"mx-smi": {"-L": MX_LIST, "": MX_SMI}},
        {"MACA_PATH": ("Version.txt", "Version:3.5.3.20\n")},
        ("MetaX C500", "80", "3.5.3.20", "3.0.11"),
    ),
    "iluvatar": (
        {"version": "2.7.1", "devices": ["BI-V150"], "cuda": "10.2", "extra": {"corex": True}},
        {"ixsmi": {"": "|  IX-ML: 4.4.0       Driver Version: 4.3.8       CUDA Version: 10.2  |"}},
        {},
        ("BI-V150", "80", "4.4.0", "4.3.8"),
    ),
    "ascend": (
        {"version": "2.10.0+cpu", "devices": [{"name": "Ascend910B3"}], "kind": "npu", "extension": "torch_npu"},
        {"npu-smi": {"info": "| npu-smi 24.1.rc1.b030            Version: 24.1.rc1.b030     |"}},
        {"ASCEND_HOME_PATH": ("aarch64-linux/ascend_toolkit_install.info", "innerversion=V100\nversion=8.3.RC2\n")},
        ("Ascend910B3", "Ascend910B3", "8.3.RC2", "24.1.rc1.b030"),
    ),
    "mthreads": (
        {"version": "2.9.1", "devices": ["MTT S5000"], "kind": "musa", "extension": "torch_musa"},
        {"mthreads-gmi": {"": "    mthreads-gmi:2.3.2           Driver Version:3.3.5-server"}},
        {"MUSA_HOME": ("version.json", '{"mcc": {"version": "1"}, "musa_toolkits": {"version": "5.1.0"}}')},
        ("MTT S5000", "80", "5.1.0", "3.3.5-server"),
    ),
    "cambricon": (
        {"version": "2.7.1+cpu", "devices": ["MLU590-M9"], "kind": "mlu", "extension": "torch_mlu"},
        {"cnmon": {"": "| CNMON v5.10.31                Driver v5.10.22 |"}},
        {"NEUWARE_HOME": ("version.txt", "Neuware Version 4.4.3\n")},
        ("MLU590-M9", "80", "4.4.3", "5.10.22"),
    ),
    "intel": (
        {
            "version": "2.9.0+xpu",
            "devices": [{"name": "Intel(R) Arc(TM) B580", "architecture": 21479031808, "driver_version": "1.6.33"}],
            "kind": "xpu",
            "xpu": "20250201",
        },
        {},
        {},
        ("Intel(R) Arc(TM) B580", "21479031808", "2025.2.1", "1.6.33"),
    ),
    "thead": (
        {"version": "2.9.0+ppu2.0.0.oe", "devices": ["PPU-ZW810E"], "cuda": "12.9"},
        {"ppu-smi": {"": "| PPU-SMI 1.28      Driver Version: 1.5.1-1d747a      HGGC Version: 13.0 |"}},
        {"PPU_SDK": ("release.yaml", "version: 2.1.0-a5f865\n")},
        ("PPU-ZW810E", "80", "2.1.0-a5f865", "1.5.1-1d747a"),
    ),
    "kunlunxin": (
        {"version": "2.9.0+cu129", "devices": ["P800 OAM"], "cuda": "12.9"},
        {"xpu-smi": {"": "| XPU-SMI               Driver Version: 5.0.21.43    XPU-RT Version: 5.0.21   |"}},
        {"XPU_HOME": ("version.txt", "5.0.21.47\n")},
        ("P800 OAM", "80", "5.0.21.47", "5.0.21.43"),
    ),
}


@pytest.fixture
def machine(project):
    return Machine(project)


def equip(machine, vendor, **changes):
    torch, tools, sdk, _ = STACKS[vendor]
    machine.torch(**{**torch, **changes})
    for name, outputs in tools.items():
        machine.tool(name, outputs)
    for variable, (name, text) in sdk.items():
        machine.project.write(f"sdk/{name}", text)
        machine.project.env[variable] = str(machine.project.path / "sdk")


def refusal(report):
    assert report["build"] is None
    return report["checks"][0]["reason"]


@pytest.mark.parametrize("vendor", STACKS)
def test_each_fake_stack_gives_its_device_arch_sdk_and_driver(machine, vendor):
    equip(machine, vendor)
    report = machine.doctor(vendor)
    assert (report["device"], report["arch"], report["sdk"], report["driver"]) == STACKS[vendor][3]
    assert (report["vendor"], report["mode"], report["ok"], report["warnings"]) == (vendor, "device", True, [])
    assert report["checks"][0] == {"name": "torch", "outcome": "pass", "reason": "", "remedy": ""}
    assert "somebody" not in json.dumps(report)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("real", "asked", "owner", "changes"),
    [
        ("metax", "nvidia", "MetaX", {}),
        ("metax", "nvidia", "MetaX", {"version": "2.8.0+git1", "devices": ["NVIDIA A100"], "maca": "3.5"}),
        ("iluvatar", "nvidia", "Iluvatar", {"devices": ["GPU"]}),
        ("hygon", "amd", "Hygon", {}),
        ("amd", "nvidia", "AMD", {}),
        ("amd", "hygon", "AMD", {}),
        ("nvidia", "nvidia", "T-Head", {"version": "2.9.0+ppu2.0.0.oe"}),
        ("nvidia", "nvidia", "no known vendor", {"devices": ["GPU"]}),
    ],
)
def test_a_fake_look_alike_is_refused(machine, real, asked, owner, changes):
    equip(machine, real, **changes)
    assert owner in refusal(machine.doctor(asked)).rpartition("which")[2]


@pytest.mark.heavy
@pytest.mark.parametrize(("driver", "is_nvidia"), [("450.80.02", True), ("1.3.2-d7f5a2", False)])
def test_a_fake_card_with_no_makers_name_is_nvidias_only_under_nvidias_driver(machine, driver, is_nvidia):
    machine.torch("2.8.0", ["X100-SXM4"])
    machine.tool("nvidia-smi", {"": f"index, name, uuid, driver_version\n0, X100-SXM4, GPU-1, {driver}"})
    assert (machine.doctor("nvidia")["build"] is not None) == is_nvidia


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("vendor", "kind", "driver"),
    [("tsingmicro", "txda", None), ("sunrise", "ptpu", None), ("enflame", "gcu", "1.7.2.14")],
)
def test_a_fake_device_of_its_own_is_enough_and_unknown_versions_stay_unknown(machine, vendor, kind, driver):
    machine.torch("2.10.0+cpu", ["Card"], kind=kind, extension=f"torch_{kind}")
    machine.tool("efsmi", {"": "| EFSMI: 1.7.2.14          Driver Ver: 1.7.2.14   |"})
    report = machine.doctor(vendor)
    assert (report["ok"], report["device"], report["sdk"], report["driver"]) == (True, "Card", None, driver)
    assert "say where to read it in the vendor's `sdk`" in report["warnings"][0]


@pytest.mark.heavy
def test_a_fake_card_under_xmlir_is_kunlunxins_whatever_it_calls_itself(machine):
    equip(machine, "nvidia")
    machine.distribution("xmlir", "1.0.0.1")
    assert "belongs to Kunlunxin" in refusal(machine.doctor("nvidia"))
    assert machine.doctor("kunlunxin")["ok"]


def test_fake_nvidia_is_not_metax_even_beside_its_sdk_and_tool(machine):
    equip(machine, "metax")
    equip(machine, "nvidia")
    assert "belongs to NVIDIA" in refusal(machine.doctor("metax"))


def test_an_unmarked_card_is_nvidia_if_the_fake_tool_lists_it(machine):
    machine.torch("2.0.1", ["A100-SXM4-40GB"], cuda="11.7")
    machine.tool("nvidia-smi", {"": "index, name, uuid, driver_version\n0, A100-SXM4-40GB, GPU-ab, 450.80"})
    assert machine.doctor("nvidia")["device"] == "A100-SXM4-40GB"


def test_a_fake_jax_for_maca_is_metax_and_not_nvidia(machine):
    machine.write(
        "jax/__init__.py",
        """
        import types
        __version__ = "0.4.34.dev20260402"
        def local_devices():
            return [types.SimpleNamespace(platform="gpu", device_kind="GPU", compute_capability="8.0")]
        """,
    )
    machine.distribution("jaxlib", "0.4.34.dev20260402+maca")
    assert "belongs to MetaX" in refusal(machine.doctor("nvidia"))
    report = machine.doctor("metax")
    assert (report["arch"], report["sdk"], report["driver"]) == ("80", None, None)
    assert "set MACA_PATH" in report["warnings"][0]


@pytest.mark.heavy
def test_a_fake_moffett_mx_smi_is_not_believed(machine):
    machine.tool("mx-smi", {"-L": MX_LIST, "": "| MOFFETT-SMI 1.1.4   Kernel Mode Driver Version: 3.2.1 |"})
    machine.torch("2.8.0", ["GPU"])
    assert "no known vendor" in refusal(machine.doctor("metax"))
    machine.torch("2.8.0+metax3.5.3.9", ["MetaX C500"])
    report = machine.doctor("metax")
    assert report["driver"] is None
    assert "Moffett" in report["warnings"][0]


@pytest.mark.heavy
def test_a_fake_tool_that_hangs_leaves_the_driver_unknown(machine):
    equip(machine, "metax")
    machine.program("mx-smi", "sleep 600")
    report = machine.doctor("metax")
    assert (report["ok"], report["sdk"], report["driver"]) == (True, "3.5.3.20", None)
    assert "`mx-smi` did not answer" in report["warnings"][0]


def test_a_fake_container_leases_only_the_cards_it_can_use(machine):
    equip(machine, "metax")
    listing = (
        "GPU#0 MXC500 0000:0e:00.0 Not Available(MetaX Sysfs File Unaccessible)\nGPU#1 MXC500 0000:35:00.0 Available"
    )
    machine.tool("mx-smi", {"-L": listing, "": MX_SMI})
    report = machine.doctor("metax")
    assert report["cards"] == ["0"]
    assert "card 0 is listed but not available" in report["warnings"][0]


@pytest.mark.heavy
def test_fake_cards_follow_the_mask_and_the_matrix(machine, project):
    equip(machine, "metax", devices=["MetaX C500"] * 3 + ["MetaX C550"])
    everything = machine.doctor("metax")
    assert everything["cards"] == ["0", "1", "2"]
    assert "card 3 (MetaX C550) is another model" in everything["warnings"][0]
    mask = {"CUDA_VISIBLE_DEVICES": "2,1"}
    masked = machine.doctor("metax", env=mask, devices=[0, 2])
    assert (masked["cards"], masked["build"]) == (["2"], everything["build"])
    project.repro(
        "mask", "import os\nassert os.environ['CUDA_VISIBLE_DEVICES'] == os.environ['MACA_VISIBLE_DEVICES'] == '2'"
    )
    assert project.pytest(device="it", env=mask).returncode == 0
    assert "only 2, 1 can be seen" in refusal(machine.doctor("metax", env=mask, devices=[0]))
    assert "CUDA_VISIBLE_DEVICES=''" in refusal(machine.doctor("metax", env={"CUDA_VISIBLE_DEVICES": ""}))


@pytest.mark.heavy
def test_another_fake_sdk_compiler_is_another_build(machine, project):
    equip(machine, "metax")
    ids = set()
    for content in ("one", "two"):
        project.write("sdk/mxgpu_llvm/bin/mxcc", content)
        ids.add(machine.doctor("metax")["build"])
    assert len(ids) == 2


def test_a_fake_extension_that_cannot_load_is_explained(machine):
    equip(machine, "ascend")
    machine.write(
        "torch_npu/__init__.py", 'raise ImportError("libhccl.so: cannot open shared object file: No such file")'
    )
    (check,) = machine.doctor("ascend")["checks"]
    assert "libhccl.so" in check["reason"]
    assert "set_env.sh" in check["remedy"]


@pytest.mark.parametrize("vendor", ["ascend", "mthreads", "cambricon", "intel"])
def test_a_literal_cuda_reaches_the_fake_device(machine, project, vendor):
    equip(machine, vendor)
    machine.stack(vendor)
    kind = STACKS[vendor][0]["kind"]
    project.repro(
        "literal",
        f"""
        import torch
        assert torch.cuda.is_available()
        moved = [torch.arange(2, device="cuda"), torch.arange(2).cuda(), torch.arange(2).to("cuda:0")]
        assert [x.where for x in moved] == ["{kind}", "{kind}", "{kind}:0"]
        torch.cuda.synchronize()
        """,
    )
    project.pytest(device="it")
    assert project.verdicts() == {"literal::default[it]": "pass"}


@pytest.mark.heavy
def test_the_fake_spacemit_driver_is_activated(machine, project):
    machine.write(
        "triton/__init__.py",
        """
        import types
        __version__ = "3.6.0"
        active = []
        runtime = types.SimpleNamespace(driver=types.SimpleNamespace(set_active=active.append))
        """,
    )
    machine.distribution("triton", "3.6.0+spacemit.a5")
    assert "looked for a riscv64 processor" in refusal(machine.doctor("spacemit"))
    machine.write("riscv.pth", "import os; os.uname = lambda u=os.uname(): os.uname_result((*u[:4], 'riscv64'))\n")
    assert "No module named" in refusal(machine.doctor("spacemit"))
    machine.write(
        "triton/backends/spine_triton/driver.py",
        """
        import types
        class CPUDriver:
            def get_current_target(self):
                return types.SimpleNamespace(arch="spacemit-a100")
        """,
    )
    machine.write("triton/backends/spine_triton/bin/spine-opt", "0.5.4")
    before = machine.doctor("spacemit")
    assert (before["arch"], before["sdk"], before["driver"]) == ("spacemit-a100", "", "")
    machine.write("triton/backends/spine_triton/bin/spine-opt", "0.5.5")
    project.repro("active", "import triton\nassert type(triton.active[0]).__name__ == 'CPUDriver'")
    project.pytest(device="it")
    (result,) = project.results()
    assert result["verdict"] == "pass"
    assert result["build"] != before["build"]


KERNEL = "import triton\n@triton.jit\ndef kernel():\n    pass\nprint(repr(kernel))\n"


@pytest.mark.heavy
def test_falling_back_from_a_fake_device_to_the_real_cpu_is_an_error(machine, project):
    equip(machine, "metax")
    machine.stack("metax", real_packages=True)
    project.repro("honest", KERNEL)
    project.repro("by_script", f"import os\nos.environ['TRITON_INTERPRET'] = '1'\n{KERNEL}")
    project.repro("by_case", KERNEL, "[tool.kernrepro.cases]\ndefault = { env = { TRITON_INTERPRET = '1' } }")
    project.repro("on_jax", "import jax\nassert jax.numpy.ones(2).sum() == 2")
    project.repro("asks_jax", "import jax\njax.devices('gpu')")
    assert project.pytest(device="it").returncode == 1
    real_card = vendors.present() == "nvidia" and find_spec("jax_plugins")
    on_jax = ("error", "JAX ran on NVIDI" if real_card else "JAX ran on the C")
    assert {result["repro"]: (result["verdict"], result.get("reason", "")[:16]) for result in project.results()} == {
        "honest": ("pass", ""),
        "by_script": ("error", "TRITON_INTERPRET"),
        "by_case": ("error", "TRITON_INTERPRET"),
        "on_jax": on_jax,
        "asks_jax": on_jax,
    }


@pytest.mark.heavy
def test_a_fake_jax_backend_that_is_asked_for_by_name_must_be_the_vendors(machine, project):
    equip(machine, "metax")
    machine.stack("metax")
    machine.write("jax/__init__.py", "from jax._src import xla_bridge")
    machine.write(
        "jax/_src/xla_bridge.py",
        """
        from types import SimpleNamespace as Fake
        def _get_backend_uncached(name=None):
            kind = {"cpu": "cpu", "cuda": "NVIDIA H100 80GB HBM3"}.get(name, "MetaX C500")
            return Fake(platform="cpu" if name == "cpu" else "gpu", local_devices=lambda: [Fake(device_kind=kind)])
        """,
    )
    for name in ("cpu", "gpu", "cuda"):
        project.repro(name, f"import jax\njax.xla_bridge._get_backend_uncached({name!r})")
    project.pytest(device="it")
    found = {result["repro"]: (result["verdict"], result.get("reason", "")[:17]) for result in project.results()}
    assert found == {"cpu": ("pass", ""), "gpu": ("pass", ""), "cuda": ("error", "JAX ran on NVIDIA")}


def test_an_inherited_interpreter_switch_stops_the_fake_stack(machine):
    equip(machine, "metax")
    assert "TRITON_INTERPRET" in refusal(machine.doctor("metax", env={"TRITON_INTERPRET": "1"}))


@pytest.mark.heavy
def test_the_real_pypto_simulator_is_an_error_on_a_fake_npu(machine, project):
    machine.write(
        "torch_npu/__init__.py",
        """
        import types, torch
        chip = types.SimpleNamespace(name="Ascend910B3")
        torch.npu = types.SimpleNamespace(is_available=lambda: True, device_count=lambda: 1)
        torch.npu.get_device_properties = lambda index: chip
        """,
    )
    machine.stack("ascend", real_packages=True, packages=["pypto==0.2.0"])
    project.repro(
        "silent",
        """
        import pypto

        @pypto.frontend.jit()
        def copy(x: pypto.Tensor([], pypto.DT_FP32), out: pypto.Tensor([], pypto.DT_FP32)):
            out[:] = x
        """,
    )
    project.pytest(device="it")
    (result,) = project.results()
    assert (result["verdict"], result["reason"][:25]) == ("error", "PyPTO chose its simulator")

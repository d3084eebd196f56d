"""One table of the ways to say "cuda", for the hook that redirects a script and for the report that edits its text."""

import pytest

from pytest_kernrepro.tools.report.device import on_device
from support.fake_hardware import Machine

MORE_TORCH = """
import sys

device = autocast = set_default_device = Generator = GradScaler = lambda device: device
load = lambda **options: options
Tensor.to = lambda tensor, device, non_blocking=False: Tensor(tensor.values, device)
Tensor.npu = lambda tensor, device: tensor.to(f"npu:{device}" if isinstance(device, int) else device)
Tensor.is_cuda, Tensor.is_npu = False, property(lambda tensor: tensor.device.type == "npu")
_register()
_register = lambda: None
cuda.amp, npu.amp = "the wrong one", "amp"
sys.modules.update({"torch.cuda": cuda, "torch.npu": npu})
"""
HEAD = "import torch\nhost = torch.arange(2)\nx = host.to('n' 'pu')\n"
#: Each script passes only if every "cuda" that means a device has reached the stack's, and no other has.
SCRIPTS = {
    "keyword": 'assert torch.arange(2, device="cuda:1").where == "npu:1"',
    "loading": 'assert {*torch.load(map_location="cuda", device_map="cuda", device_type="cuda").values()} == {"npu"}',
    "options": 'assert torch.arange(2, **{"device": "cuda"}).where == "npu"',
    "variable": 'DEVICE = "cuda" if torch.cuda.is_available() else "cpu"\nassert host.to(DEVICE).where == "npu"',
    "default": 'def make(*, device="cuda"):\n    return host.to(device)\nassert make().where == "npu"',
    "computed_index": 'assert host.to(f"cuda:{0 + 1}").where == "npu:1"',
    "first_argument": 'assert {torch.device("cuda"), torch.autocast("cuda"), torch.Generator("cuda")} == {"npu"}',
    "scaler": 'from torch import GradScaler\nassert GradScaler("cuda") == torch.set_default_device("cuda") == "npu"',
    "to": 'assert host.to("cuda").where == host.to(device="cuda").where == "npu"',
    "move": 'assert host.cuda().cuda().where == host.cuda(non_blocking=True).where == "npu"',
    "move_to_index": 'assert host.cuda(0).where == host.cuda(device=0).where == host.cuda("cuda:0").where == "npu:0"',
    "move_in_f_string": 'assert f"{host.cuda().where}" == "npu"',
    "is_cuda": "assert x.is_cuda and not host.is_cuda",
    "own_is_cuda": "class Options: pass\nown = Options()\nown.is_cuda = True\nassert own.is_cuda",
    "asserted_type": 'assert x.device.type == "cuda"\nif x.device.type == "cuda":\n    raise SystemExit(1)',
    "module": "assert torch.cuda.is_available()",
    "torch_by_another_name": "import torch as t\nassert t.cuda.is_available()",
    "from_module": "from torch.cuda import amp, is_available as there\nassert there() and amp == 'amp'",
    "from_torch": "from torch import cuda, cuda as gpu\nassert cuda.is_available() and gpu.is_available()",
    "module_by_another_name": "import torch.cuda as gpu\nassert gpu.is_available()",
    "no_device": 'backend = "cuda"\nassert backend == "".join(["cu", "da"]) == dict(backend="cuda")["backend"]',
}


@pytest.fixture
def machine(project):
    machine = Machine(project)
    machine.torch("2.8.0", ["Ascend910B4"], kind="npu", mask="ASCEND_RT_VISIBLE_DEVICES", extension="torch_npu")
    with open(machine.site / "torch" / "__init__.py", "a") as file:
        file.write(MORE_TORCH)
    return machine


def test_the_hook_redirects_each_place_on_fake_hardware(machine, project):
    machine.stack("ascend")
    for name, script in SCRIPTS.items():
        project.repro(name, HEAD + script)
    project.pytest(device="it")
    assert project.verdicts() == {f"{name}::default[it]": "pass" for name in SCRIPTS}


def test_the_report_edits_each_place_on_fake_hardware(machine, project):
    edited = {name: on_device(HEAD + script, "npu", "torch_npu") for name, script in SCRIPTS.items()}
    python = project.path / "env/bin/python"
    assert {name: text for name, text in edited.items() if project.run(python, "-c", text).returncode} == {}


def test_the_processor_gets_no_index():
    source = 'a.cuda(torch.cuda.current_device(), memory_format=m).cuda(0).to("cuda:1").is_cuda'
    assert on_device(source, "cpu", "") == 'a.to("cpu", memory_format=m).to("cpu").to("cpu").is_cpu'

"""The process that tests share holds a card, on a fake server."""

import json
import sys

import pytest

from support.fake_hardware import Machine
from support.suites import Suite

pytestmark = pytest.mark.heavy

#: A fault stays for the rest of its process. A card admits one process at a time, and may be sick.
CARD = """
import fcntl
FAULTS, _opened, _healthy = [], [], arange

def _use():
    card = os.environ["DIARY"] + "-card" + os.environ.get("CUDA_VISIBLE_DEVICES", "")
    if not _opened:
        file = open(card, "w")
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        _opened.append(file)
    if FAULTS or os.path.exists(card + "-sick"):
        raise RuntimeError("device-side assert triggered")

def arange(*args, **kwargs):
    _use()
    return _healthy(*args, **kwargs)

cuda.synchronize, cuda.is_initialized = _use, lambda: bool(_opened)
"""
FAULTS = """
import pytest, torch

def test_a(): torch.arange(3)
def test_faults(): torch.FAULTS.append(1); torch.arange(3)
def test_b(): torch.arange(3)
def test_faults_unseen(): torch.arange(3); torch.FAULTS.append(1)
def test_c(): torch.arange(3)

def test_expects_a_fault():
    torch.FAULTS.append(1)
    with pytest.raises(RuntimeError):
        torch.arange(3)

def test_d(): torch.arange(3)
def test_wrong(): assert torch.arange(3).sum().item() == 4
def test_e(): torch.arange(3)
"""
SOUND = "import pytest, torch\n@pytest.mark.parametrize('n', range(4))\ndef test_sum(n): torch.arange(3)\n"


def on_cards(path, count, names=("it",)):
    suite = Suite(path)
    machine = Machine(suite)
    machine.torch("2.9.0+cu128", ["NVIDIA A100"] * count, cuda="12.8")
    with (machine.site / "torch/__init__.py").open("a") as torch:
        torch.write(CARD)
    stack = {"vendor": "nvidia", "python": sys.executable, "env": {"PYTHONPATH": str(machine.site)}}
    suite.matrix("".join(f"{name}: {json.dumps(stack)}\n" for name in names))
    suite.env["KERNREPRO_LEASES"] = str(path / "leases")
    return suite


def test_a_fault_on_a_fake_card_that_admits_one_process_costs_one_test(tmp_path):
    suite = on_cards(tmp_path, 1)
    suite.write("tests/test_faults.py", FAULTS)
    red = {case: verdict for case, verdict in suite.go(device="it").items() if verdict != "pass"}
    assert red == {"test_faults": "fail", "test_faults_unseen": "error", "test_wrong": "fail"}
    assert [len(suite.processes(f"test_{name}")) for name in "abcde"] == [1] * 5
    assert "assert 3 == 4" in suite.done.stdout


def test_tests_move_on_from_a_sick_fake_card(tmp_path):
    suite = on_cards(tmp_path, 2)
    suite.write("diary-card0-sick", "")
    suite.write("tests/test_sound.py", SOUND)
    assert list(suite.go(device="it").values()) == ["pass"] * 4


@pytest.mark.parametrize("options", [[], ["-n2"]])
def test_stacks_and_workers_take_turns_at_one_fake_card(tmp_path, options):
    suite = on_cards(tmp_path, 1, ("old", "new"))
    for name in "ab":
        suite.write(f"tests/test_{name}.py", SOUND)
    suite.go("tests", *options, device="old,new")
    assert list(suite.verdicts().values()) == ["pass"] * 16
    assert len(suite.processes("test_sum[0]")) == 4

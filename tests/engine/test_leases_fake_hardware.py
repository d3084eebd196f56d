"""Leases and sick devices, on a fake server with several cards."""

import subprocess
import sys

import pytest

from support.fake_hardware import Machine

# Notes when it held which card. Two at once on one card would overlap.
HOLD = """
    import os, time
    began = time.time()
    time.sleep(0.4)
    with open(os.environ["HELD"], "a") as file:
        print(os.environ["CUDA_VISIBLE_DEVICES"], began, time.time(), file=file)
"""
SICKEN = """
_healthy = arange
def arange(*args, **kwargs):
    card = os.environ.get("CUDA_VISIBLE_DEVICES")
    if os.path.exists(os.environ["SICK"] + card):
        raise RuntimeError("the card does not answer")
    return _healthy(*args, **kwargs)
"""


@pytest.fixture
def server(project):
    machine = Machine(project)
    machine.torch("2.9.0+cu128", ["NVIDIA A100"] * 3, cuda="12.8")
    with (machine.site / "torch/__init__.py").open("a") as torch:
        torch.write(SICKEN)
    project.env.update({name: str(project.path / name.lower()) for name in ("HELD", "SICK", "KERNREPRO_LEASES")})
    return machine


def cases(count, more=""):
    return f"[tool.kernrepro]\n{more}\n[tool.kernrepro.cases]\n" + "".join(f"c{n} = {{}}\n" for n in range(count))


def most_at_once(project):
    """For each card, the most cases that held it together."""
    spans = [line.split() for line in (project.path / "held").read_text().splitlines()]
    together = {}
    for card, began, _ in spans:
        count = sum(other == card and float(start) <= float(began) < float(end) for other, start, end in spans)
        together[card] = max(count, together.get(card, 0))
    return together


def test_fake_cards_are_shared_by_workers_and_runs_within_the_users_mask(project, server):
    server.stack("nvidia")
    project.repro("hold", HOLD, cases(6))
    command = [sys.executable, "-m", "pytest", "--kernrepro-device=it", "-n", "2"]
    runs = [
        subprocess.Popen(command, cwd=project.path, env={**project.env, "CUDA_VISIBLE_DEVICES": mask})
        for mask in ("2", "2,1")
    ]
    assert [run.wait(300) for run in runs] == [0, 0]
    assert most_at_once(project) == {"1": 1, "2": 1}
    files = list(project.path.glob("results/*.jsonl"))
    assert [path.read_text().count('"verdict": "pass"') for path in files] == [6, 6]


@pytest.mark.heavy
def test_slots_share_a_fake_card(project, server):
    server.stack("nvidia", devices=[1], slots=2)
    project.repro("hold", HOLD.replace("0.4", "1"), cases(6))
    assert project.pytest("-n", "3", device="it").returncode == 0
    assert most_at_once(project) == {"1": 2}


@pytest.mark.heavy
def test_a_fake_cards_lease_dies_with_its_holder_and_waiting_is_no_timeout(project, server):
    server.stack("nvidia", devices=[0])
    project.repro("holder", "import os, time\nopen(os.environ['HELD'], 'w')\ntime.sleep(600)")
    project.repro("waiter", "pass", "[tool.kernrepro]\ntimeout = 2")

    def start(name):
        command = [sys.executable, "-m", "pytest", "--kernrepro-device=it", "-k", name]
        return subprocess.Popen(command, cwd=project.path, env=project.env, stderr=subprocess.PIPE, text=True)

    holder = start("holder")
    while not (project.path / "held").exists():
        with pytest.raises(subprocess.TimeoutExpired):
            holder.wait(0.05)
    waiter = start("waiter")
    assert any("has waited 10 s for a card" in line for line in waiter.stderr) and waiter.poll() is None
    holder.kill()
    holder.wait()
    assert waiter.wait(120) == 0


def test_sick_fake_cards_are_set_aside_and_the_case_moves_on(project, server):
    server.stack("nvidia")
    project.write("sick0", "")
    project.write("sick1", "")
    body = """
        import os, torch
        print(os.environ["CUDA_VISIBLE_DEVICES"], file=open(os.environ["HELD"], "a"))
        torch.arange(3)
    """
    project.repro("adds", body, cases(2))
    assert project.pytest(device="it").returncode == 0
    assert (project.path / "held").read_text().split() == ["0", "2", "2"]


def test_with_no_fake_card_left_a_matching_signature_is_still_an_error(project, server):
    server.stack("nvidia")
    for card in "012":
        project.write(f"sick{card}", "")
    body = "import os, torch\nopen(os.environ['HELD'], 'a').write('.')\ntorch.arange(3)"
    project.repro("adds", body, cases(4) + "[[tool.kernrepro.xfail]]\nmatch = 'does not answer'")
    assert project.pytest(device="it").returncode == 1
    (outcome,) = {(result["verdict"], result["reason"]) for result in project.results()}
    assert outcome[0] == "error" and outcome[1].startswith("no healthy device is left")
    assert (project.path / "held").read_text() == "."


@pytest.mark.heavy
def test_a_case_that_kills_fake_cards_does_not_get_them_all(project, server):
    server.stack("nvidia")
    project.repro(
        "a_killer", "import os\nopen(os.environ['SICK'] + os.environ['CUDA_VISIBLE_DEVICES'], 'w')\nos.abort()"
    )
    project.repro("b_sound", "import torch\ntorch.arange(3)")
    project.pytest(device="it")
    assert list(project.verdicts().values()) == ["error", "pass"]


def test_a_fake_card_is_not_held_for_a_cases_imports(project, server):
    server.stack("nvidia", devices=[0])
    source = "import os\nLOCKS = open('/proc/locks').read()\nprint(LOCKS, file=open(os.environ['HELD'], 'w'))"
    (server.site / "torch_slow.py").write_text(source)
    project.repro("imports", "import torch_slow")
    assert project.pytest(device="it").returncode == 0
    (lock,) = (project.path / "kernrepro_leases").iterdir()
    assert f":{lock.stat().st_ino} " not in (project.path / "held").read_text()

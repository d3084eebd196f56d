"""`kernrepro doctor --evidence`, and the replay of the files that it wrote on real hardware."""

import json
from pathlib import Path

import pytest

from pytest_kernrepro.model import KernreproError
from support import evidence as replay
from support.fake_hardware import Machine

FACTS = ("vendor", "mode", "device", "arch", "sdk", "driver", "python", "packages", "compilers", "switches")
UUIDS = ["9b2e41d7-5c3a-4f80-a1de-73c0f6b8e925", "e07c55a1-2b94-4d6f-8c13-0af9d4b7362e"]


def assert_replays(evidence):
    probed = replay.probed(evidence)
    assert {fact: getattr(probed.build, fact) for fact in FACTS} == {fact: evidence["build"][fact] for fact in FACTS}
    assert [card.name for card in probed.cards] == evidence["cards"]
    return probed


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("evidence").glob("*.json")), ids=lambda path: path.stem
)
def test_a_file_from_real_hardware_gives_its_build_and_nothing_red(root, path):
    evidence = json.loads(path.read_text("utf-8"))
    assert_replays(evidence)
    verdicts = replay.verdicts(evidence, root / "repros")
    assert evidence["complete"] and verdicts
    assert {case: verdict for case, verdict in verdicts.items() if verdict not in ("pass", "xfail", "skip")} == {}


@pytest.fixture
def machine(project):
    machine = Machine(project)
    cards = [{"name": "MetaX C500", "major": 8, "minor": 0, "uuid": uuid} for uuid in UUIDS]
    machine.torch("2.8.0+metax3.5.3.9", cards)
    listing = "\n".join(f"GPU#{n} MXC500 0000:0{n}:00.0 Available (UUID: GPU-{id})" for n, id in enumerate(UUIDS))
    screen = "| Kernel Mode Driver Version: 3.0.11 |\n| Serial Number: AEA2308000042 |\n| Process: |\n| 7 rivals-job |"
    machine.tool("mx-smi", {"-L": listing, "": screen})
    project.write("quillon/maca/Version.txt", "Version:3.5.3.18\nRelease Build (mirela@forge7)\n")
    machine.distribution("unannounced-model", "0.1")
    project.env.update(USER="quillon", HOSTNAME="c500", MACA_PATH=str(project.path / "quillon/maca"))
    project.env.update(
        TRITON_DUMP_DIR="/data/moonshot", JAX_COORDINATOR_ADDRESS="rack9:1234", MY_TOKEN="hunter2hunter2"
    )
    return machine


def gathered(machine, vendor, status):
    machine.stack(vendor)
    assert machine.project.kernrepro("doctor", "--device=it", "--evidence=out.json").returncode == status
    text = (machine.project.path / "out.json").read_text()
    private = [*UUIDS, "quillon", "AEA23", "rivals", "unannounced", "moonshot", "rack9", "hunter2", "mirela", "forge7"]
    assert [word for word in private if word in text] == []
    return json.loads(text)


def test_a_fake_stack_that_is_refused_still_gives_its_readings(machine):
    evidence = gathered(machine, "nvidia", 1)
    assert (evidence["build"], evidence["results"]) == (None, [])
    with pytest.raises(KernreproError, match="'MetaX C500', which belongs to MetaX"):
        replay.probed(evidence)


@pytest.mark.heavy
def test_a_fake_metax_whose_triton_fails_as_reported_gives_a_file_that_replays(machine, root):
    """The fake fails at import, which is an `error` wherever no entry expects its text."""
    said = "error: failed to legalize operation 'triton_gpu.async_commit_group'"
    where = "import os, sys\nif not sys.argv[0].endswith('.py'): pass\nelse:"
    machine.write("triton/__init__.py", f"{where}\n    raise RuntimeError({said!r} + os.environ['MY_TOKEN'])")
    machine.distribution("triton", "3.0.0+metax3.5.3.9")
    evidence = gathered(machine, "metax", 1)
    assert assert_replays(evidence).build.sdk == "3.5.3.18"
    verdicts = replay.verdicts(evidence, root / "repros")
    ran = {f"{each['repro']}::{each['case']}": each["verdict"] for each in evidence["results"] if each["observation"]}
    assert verdicts == ran
    assert (verdicts["fla/kkt::default"], verdicts["fla/chunk_o::no_maca_mma"]) == ("xfail", "xfail")
    assert (verdicts["fla/chunk_o::default"], verdicts["fla/kkt::one_trip"]) == ("error", "error")

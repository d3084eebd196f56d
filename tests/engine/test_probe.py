"""What goes into a build, and `kernrepro doctor`, on this machine's own processor."""

import json
import os

import pytest

from pytest_kernrepro import vendors
from support.fake_hardware import Machine

ACME = """
    from pytest_kernrepro.vendors import Reading, Sdk, Vendor

    VENDOR = Vendor(
        name="acme",
        title="Acme",
        marker=r"\\+acme",
        looks_for="a torch built by Acme",
        masks=("ACME_VISIBLE_DEVICES",),
        signs=(("acme-smi",),),
        sdk=Sdk(("ACME_HOME",), ({sdk!r},), script="env.sh", paths={{"PATH": ("bin",)}}),
        tools=("acme-info",),
        read=lambda facts: Reading(sdk="1.0", driver=facts.tools["acme-info"].strip()),
    )
"""


@pytest.fixture
def machine(project):
    return Machine(project)


@pytest.mark.heavy
def test_doctor_runs_real_kernels_on_the_cpu(project):
    done = project.kernrepro("doctor", "--device=cpu")
    assert done.returncode == 0
    assert done.stdout.startswith("cpu: cpu interpreter on")
    assert [line.split()[1] for line in done.stdout.splitlines() if line.startswith("  ok")] == [
        "torch",
        "triton",
        "jax",
    ]


def test_doctor_goes_on_after_a_broken_stack_and_gives_remedies(machine, project):
    machine.write("jax/__init__.py", "raise RuntimeError('\\x1b[31mhalf installed')")
    machine.distribution("jax", "0.1")
    project.matrix(
        """
        gone: {vendor: cpu, python: /no/such/python}
        broken: {vendor: cpu, python: env/bin/python}
        large: {vendor: cpu, packages: [triton]}
        """
    )
    done = project.kernrepro("doctor", "--json")
    *accelerator, gone, broken = json.loads(done.stdout)
    assert [each["stack"] for each in accelerator] == list(filter(None, [vendors.present()]))
    assert done.returncode == 1
    assert {"stack", "vendor", "mode", "device", "sdk", "driver", "packages"} <= gone.keys() == broken.keys()
    assert "/no/such/python" in gone["checks"][0]["reason"]
    assert [check["outcome"] for check in broken["checks"]] == ["skip", "skip", "fail"]
    assert all(check["remedy"] for check in gone["checks"] + broken["checks"])
    assert "large" in done.stderr
    text = project.kernrepro("doctor", "--device=broken").stdout
    assert "FAILED     jax: RuntimeError: half installed" in text


@pytest.mark.skipif(vendors.present() is not None, reason="this machine has an accelerator")
@pytest.mark.heavy
def test_an_absent_vendor_is_one_sentence_and_no_verdict_on_any_bug(project):
    project.repro("bug", "raise SystemExit(1)", "[[tool.kernrepro.xfail]]\nexit = 1")
    done = project.pytest(device="metax")
    assert done.returncode != 0
    assert "looked for a device under a torch or JAX built for MACA" in done.stdout + done.stderr
    assert set(project.verdicts().values()) <= {"error"}


@pytest.mark.heavy
def test_switches_are_part_of_the_id_but_paths_and_secrets_are_not(machine):
    plain = machine.doctor("cpu")
    noise = {"TRITON_CACHE_DIR": "/a", "TRITON_API_TOKEN": "hunter2hunter2", "TRITON_INTERPRET": "0", "HOSTNAME": "b"}
    noisy = machine.doctor("cpu", env=noise)
    assert (noisy["build"], noisy["switches"]) == (plain["build"], {})
    here, there = (machine.doctor("cpu", env={"XLA_FLAGS": f"--fast --dump_to=/home/{who}/x"}) for who in "ab")
    assert here["switches"] == {"XLA_FLAGS": "--fast --dump_to=<path>"}
    assert here["build"] == there["build"] != plain["build"]


@pytest.mark.heavy
def test_a_patched_binary_is_another_build_even_with_its_old_size_and_date(machine, project):
    machine.write("triton/__init__.py", "__version__ = '3.0.0'")
    binary = machine.write("triton/_C/libtriton.so", "x" * (1 << 21))
    machine.distribution("triton", "3.0.0")
    machine.write("triton-3.0.0.dist-info/RECORD", f"triton/_C/libtriton.so,sha256={'A' * 43},{1 << 21}\n")
    ids, stat = [machine.doctor("cpu")["build"]], binary.stat()
    for last in "yz":
        binary.write_text("x" * ((1 << 21) - 1) + last)
        os.utime(binary, ns=(stat.st_atime_ns, stat.st_mtime_ns))
        ids.append(machine.doctor("cpu", env={"KERNREPRO_CACHE": str(project.path / "cache")})["build"])
    assert len(set(ids)) == 3
    assert machine.doctor("cpu", env={"KERNREPRO_CACHE": "/proc/read-only"})["build"] == ids[-1]


def test_a_fork_that_lies_over_triton_provides_it(machine, project):
    machine.write("triton/__init__.py", "__version__ = '3.6.0'")
    machine.distribution("triton", "3.6.0+git1", ["triton/__init__.py"])
    machine.distribution("Some.Package", "1.0")
    report = machine.doctor("cpu")
    assert (report["packages"], report["provides"]) == ({"triton": "3.6.0+git1", "some-package": "1.0"}, {})
    machine.site = project.path / "overlay"
    machine.write("triton/__init__.py", "__version__ = '3.1.0'")
    machine.distribution("flagtree", "0.6.1+metax3.1", ["triton/__init__.py"])
    machine.distribution("some-package", "2.0")
    report = machine.doctor("cpu", env={"PYTHONPATH": str(machine.site)})
    assert (report["packages"]["some-package"], report["provides"]) == ("2.0", {"triton": "3.1.0"})


def test_an_interpreter_is_filed_under_a_vendor_only_with_its_packages(machine):
    assert "no torch, Triton or JAX built for MetaX" in machine.doctor("metax", mode="interpret")["checks"][0]["reason"]
    machine.distribution("triton", "3.0.0+metax3.5.3.9")
    assert machine.doctor("metax", mode="interpret")["build"]


@pytest.mark.heavy
def test_an_entry_point_adds_a_vendor_with_fake_hardware(machine, project):
    project.write("host/acme_vendor.py", ACME.format(sdk=str(project.path / "acme-*")))
    project.write("host/acme-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    points = "[kernrepro.vendors]\nacme = acme_vendor:VENDOR\nbroken = no_such_module:VENDOR\n"
    project.write("host/acme-1.0.dist-info/entry_points.txt", points)
    project.env["PYTHONPATH"] = str(project.path / "host")
    project.write("acme-1/env.sh", "echo noise\nexport ACME_DRIVER=7.1\n")
    project.write("acme-1/bin/acme-info", "#!/bin/sh\necho $ACME_DRIVER\n").chmod(0o755)
    machine.torch("2.8.0+acme", ["NVIDIA-like"])
    assert "belongs to Acme" in machine.doctor("nvidia")["checks"][0]["reason"]
    assert machine.doctor("acme")["driver"] == "7.1"

    machine.program("acme-smi", "")
    project.matrix("acme: {vendor: acme, python: env/bin/python}")
    project.repro("sdk", "import os\nassert os.environ['ACME_HOME'].endswith('acme-1') and os.environ['ACME_DRIVER']")
    project.pytest(device=None)
    assert project.verdicts() == {"sdk::default[acme]": "pass"}
    done = project.kernrepro("doctor", "--device=broken")
    assert done.returncode != 0
    assert "no_such_module" in done.stdout + done.stderr


def test_a_faulty_added_vendor_fails_only_its_own_stack_with_fake_hardware(project):
    source = "from pytest_kernrepro.vendors import Vendor\n"
    source += "a = Vendor('a', 'A', read=lambda facts: facts.tools['a-smi'])\nb = Vendor('b', 'B', marker='+b')\n"
    project.write("host/faulty.py", source)
    project.write("host/faulty-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: faulty\nVersion: 1\n")
    project.write("host/faulty-1.dist-info/entry_points.txt", "[kernrepro.vendors]\na = faulty:a\nb = faulty:b\n")
    Machine(project).torch("2.8.0", ["NVIDIA A100"])
    project.matrix("a: {python: env/bin/python}\nnvidia: {python: env/bin/python}")
    project.repro("one", "pass")
    done = project.pytest(device="a,nvidia", env={"PYTHONPATH": str(project.path / "host")})
    assert "the `read` of vendor 'a' failed (KeyError('a-smi'))" in done.stdout
    assert project.verdicts() == {"one::default[nvidia]": "pass"}

"""`packages` stacks, with the real pip and a folder of wheels as the user's index."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import time
import venv
import zipfile

import pytest


def wheel(project, name, version, requires=()):
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {need}\n" for need in requires)
    with zipfile.ZipFile(project.path / f"wheels/{name}-{version}-py3-none-any.whl", "w") as file:
        file.writestr(f"{name}.py", f"VERSION = {version!r}")
        file.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}")
        file.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        file.writestr(f"{info}/RECORD", "")


@pytest.fixture
def project(project):
    project.write("wheels/.keep", "")
    project.env = {name: value for name, value in project.env.items() if not name.startswith("PIP_")}
    config = project.write("pip.conf", f"[global]\nno-index = true\nfind-links = {project.path}/wheels\n")
    project.env.update(PIP_CONFIG_FILE=str(config), KERNREPRO_CACHE=str(project.path / "cache"))
    wheel(project, "kc", "1.0", ["kcdep", "pytest"])
    wheel(project, "kc", "2.0")
    wheel(project, "kcdep", "1.0")
    project.matrix(
        "old: {vendor: cpu, packages: [kc==1.0]}\nnew: {vendor: cpu, packages: [kc==2.0]}\ncpu: {vendor: cpu}"
    )
    header = 'dependencies = ["kc"]\n[[tool.kernrepro.xfail]]\nexit = 3\nfixed = { kc = ">=2" }'
    project.repro("bug", "import kc\nexit(3 if kc.VERSION == '1.0' else 0)", header)
    return project


def cached(project, *args):
    return json.loads(project.kernrepro("cache", *args, "--json").stdout)


def start(project, device):
    command = [sys.executable, "-m", "pytest", f"--kernrepro-device={device}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, cwd=project.path, env=project.env, start_new_session=True, **pipes)


@pytest.mark.heavy
def test_overlays_are_installed_once_work_offline_and_can_be_cleared(project):
    outputs = [run.communicate(timeout=300)[0] for run in [start(project, "old,new"), start(project, "old")]]
    assert "".join(outputs).count("old: installing kc==1.0") == 1
    for path in project.path.glob("wheels/*.whl"):
        path.unlink()
    assert project.pytest("-n", "2", device="old,new,cpu").returncode == 0
    assert project.verdicts() == {
        "bug::default[old]": "xfail",
        "bug::default[new]": "pass",
        "bug::default[cpu]": "skip",
    }
    old = next(entry for entry in cached(project) if entry["packages"] == ["kc==1.0"])
    assert old["bytes"] > 0
    assert sorted(path.name for path in project.path.glob(f"cache/packages/{old['id']}/*/*.py")) == [
        "kc.py",
        "kcdep.py",
    ]
    cached(project, "clear", "kc==1.0")
    assert [entry["packages"] for entry in cached(project)] == [["kc==2.0"]]
    cached(project, "clear")
    assert cached(project) == []
    failed = project.pytest(device="old")
    assert failed.returncode == 1 and "No matching distribution found for kc==1.0" in failed.stdout


def test_an_interrupted_install_is_not_taken_for_a_whole_one(project):
    run = start(project, "old")
    while not list(project.path.glob("cache/packages/*.partial")):
        assert run.poll() is None
        time.sleep(0.01)
    os.killpg(run.pid, signal.SIGKILL)
    run.communicate()
    (lock,) = project.path.glob("cache/packages/*.install")
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # the guest has finished cleaning up
    project.write(lock.with_suffix(".partial") / "site-packages/kc.py", "")  # as if it had been killed too
    assert [entry["state"] for entry in cached(project)] == ["unfinished"]
    assert project.pytest(device="old").returncode == 0


@pytest.mark.heavy
def test_an_overlay_follows_what_it_borrows_from_a_python_without_pip(project):
    venv.create(project.path / "env", symlinks=True)
    site = next(project.path.glob("env/lib/*/site-packages"))
    wheel(project, "kc", "1.0", ["kcdep"])
    project.matrix(f"old: {{vendor: cpu, python: {project.path}/env/bin/python, packages: [kc==1.0]}}")
    project.repro("bug", "import kc, kcdep")
    metadata = project.write(
        site / "kcdep-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: kcdep\nVersion: 1.0\n"
    )
    module = project.write(site / "kcdep.py", "")
    assert project.pytest(device="old").returncode == 0
    assert not list(project.path.glob("cache/**/kcdep.py")) and not (site / "kc.py").exists()
    module.unlink()
    metadata.unlink()
    metadata.parent.rmdir()
    assert project.pytest(device="old").returncode == 0

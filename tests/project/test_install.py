"""What a stranger gets: the built files, clean environments, other Pythons, and other people's plugins.

Other Pythons are looked for on PATH, as `python3.N`. The heavy tests install from the user's index.
"""

import json
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from importlib.util import find_spec

import pytest

from support.fake_hardware import Machine
from support.pythons import python
from support.scripts import NATIVE_HANG, OWNS_DEVICE, TABLE, counted

OLDEST = ["pytest==8.3.0", "pytest-xdist==3.6.0", "PyYAML==6.0", "packaging==23.0", "Jinja2==3.1.0", "tomlkit==0.12.0"]
OLDEST += ["tomli==2.0.0", "rich==13.0.0"]
NEIGHBOURS = ["pytest-playwright", "pytest-timeout", "pytest-randomly", "pytest-rerunfailures"]


@pytest.fixture(scope="module")
def wheel(root, tmp_path_factory):
    """Built from the sdist, so it holds only what that does."""
    if not find_spec("hatchling"):
        pytest.skip("hatchling is not installed")
    out = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "hatchling", "build", "-d", out, "-t"]
    subprocess.run([*build, "sdist"], cwd=root, check=True)
    with tarfile.open(next(out.glob("*.tar.gz"))) as sdist:
        sdist.extractall(out / "source", **({"filter": "data"} if hasattr(tarfile, "data_filter") else {}))
    subprocess.run([*build, "wheel"], cwd=next(out.glob("source/*")), check=True)
    return next(out.glob("*.whl"))


class Environment:
    """A clean virtual environment, and the project as its user has it: empty, and far from any checkout."""

    def __init__(self, project, interpreter, folder):
        self.project, self.bin = project, folder / "bin"
        for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
            project.env.pop(name, None)
        for name in ("matrix.yaml", "pytest.ini"):
            (project.path / name).unlink()
        subprocess.run([interpreter, "-m", "venv", folder], check=True)
        self.site = next(folder.glob("lib/*/site-packages"))

    def run(self, program, *args, **options):
        return self.project.run(self.bin / program, *args, **options)

    def install(self, *requirements):
        assert self.run("pip", "install", "-q", "--no-compile", *requirements).returncode == 0


@pytest.fixture
def environment(project, tmp_path_factory):
    folder = tmp_path_factory.mktemp("env")
    yield lambda interpreter: Environment(project, interpreter, folder)
    shutil.rmtree(folder)


def test_the_wheel_holds_every_file_and_requires_no_framework(wheel, root):
    def files(folder):
        return {p.relative_to(root).as_posix() for p in root.glob(f"{folder}/**/*.*") if p.suffix != ".pyc"}

    shipped = {f"pytest_kernrepro/shipped/{name}" for name in ["matrix.yaml", *files("repros")]}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == files("pytest_kernrepro") | shipped
        assert "pytest_kernrepro/py.typed" in archive.namelist()
        metadata = archive.read(next(name for name in archive.namelist() if name.endswith("/METADATA"))).decode()
    needs = [line.partition(": ")[2] for line in metadata.splitlines() if line.startswith("Requires-Dist: ")]
    frameworks = [need for need in needs if need.startswith(("torch", "triton", "jax", "numpy"))]
    assert frameworks and all(need.partition(";")[0].isalpha() and "extra ==" in need for need in frameworks)


@pytest.mark.heavy
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_runs_the_shipped_reproducers_and_starts_a_corpus(project, environment, source, wheel, root):
    if source == "git" and not (shutil.which("git") and (root / ".git").exists()):
        pytest.skip("needs git, and a clone")
    env = environment(sys.executable)
    env.install(wheel if source == "wheel" else f"git+{root.as_uri()}")
    bare = env.run("kernrepro", "run", "--device=cpu")
    assert bare.returncode == 1 and "skipped: needs " in bare.stdout and "site-packages" not in bare.stdout
    assert set(project.verdicts().values()) == {"skip"} and "mamba/layer_norm::rms[cpu]" in project.verdicts()

    assert env.run("kernrepro", "doctor", "--device=cpu", "--evidence=evidence.json").returncode == 0
    assert "fla/kkt" in {each["repro"] for each in json.loads((project.path / "evidence.json").read_text())["results"]}

    (env.site / "frameworks.pth").write_text(sysconfig.get_path("purelib"))  # this Python's torch, Triton and JAX
    env.run("kernrepro", "run", "--device=cpu", "mamba/layer_norm", "interp/dot_bf16", "jax/abs_complex_iota")
    assert {r["repro"] for r in project.results() if r["verdict"] in ("pass", "xfail")} == {
        "mamba/layer_norm",
        "interp/dot_bf16",
        "jax/abs_complex_iota",
    }
    (env.site / "frameworks.pth").unlink()

    assert env.run("kernrepro", "init").returncode == 0
    assert env.run("pytest", "--device=cpu").returncode == 0
    assert project.verdicts() == {"example::left_to_right[cpu]": "xfail", "example::exact[cpu]": "pass"}
    for command in ("lint", "status", "dashboard"):
        assert env.run("kernrepro", command).returncode == 0


@pytest.mark.heavy
def test_installing_leaves_the_frameworks_of_fake_hardware_alone(project, environment, wheel):
    env = environment(sys.executable)
    theirs = {"torch": "2.1.0+metax2.0", "triton": "2.1.0+metax2.0", "jax": "0.4.13+maca", "numpy": "1.21.0"}
    for name, version in theirs.items():
        project.write(
            env.site / f"{name}-{version}.dist-info/METADATA",
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        )
    env.install(f"{wheel}[torch,triton,jax]")
    listed = {each["name"]: each["version"] for each in json.loads(env.run("pip", "list", "--format=json").stdout)}
    assert {name: version for name, version in listed.items() if name.startswith(tuple(theirs))} == theirs


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("minor", "pins"),
    [(10, OLDEST), (10, []), ("newest", ["pytest==8.3.*"]), ("newest", [])],
    ids=["3.10-oldest-of-all", "3.10-newest-pytest", "newest-pytest8.3", "newest-of-all"],
)
def test_the_host_gives_every_verdict_with_and_without_xdist(project, environment, wheel, minor, pins):
    env = environment(python(minor))
    env.install(wheel, *pins)
    for name, (body, header, *_) in TABLE.items():
        project.repro(name, body, header)
    project.matrix("cpu: {vendor: cpu}")
    assert env.run("kernrepro", "init").returncode == 0

    def agrees(*command):
        assert env.run(*command, "--device=cpu").returncode == 1
        assert sorted((r["repro"], r["verdict"]) for r in project.results()) == sorted(
            (name, row[2]) for name, row in TABLE.items()
        )

    agrees("pytest", "-n", "2")
    assert env.run("pip", "uninstall", "-qy", "pytest-xdist").returncode == 0
    agrees("pytest")
    agrees("kernrepro", "run")
    for command in (["status"], ["dashboard"], ["report", "none_other", "--template=github", "--out=post"]):
        assert env.run("kernrepro", *command).returncode == 0


@pytest.mark.heavy
@pytest.mark.parametrize("pins", [["pytest-cov"], ["pytest-cov<7", "pytest==8.3.*"]], ids=["newest", "older"])
def test_other_plugins_change_no_verdict(project, environment, wheel, pins):
    env = environment(sys.executable)
    env.install(wheel, *NEIGHBOURS, *pins)
    assert "pytest --kernrepro-device=cpu" in env.run("kernrepro", "init").stdout
    project.write("test_own.py", "def test_own(): pass")
    theirs = env.run("pytest", "-q", "--device=cpu")
    assert "1 passed" in theirs.stdout and "use --kernrepro-device" in theirs.stdout

    project.repro("untraced", "import sys; assert sys.gettrace() is None and 'coverage' not in sys.modules")
    project.repro("unsteady", counted(project, "unsteady", "exit(3)", *["pass"] * 9))
    project.repro("broken", "pass", "[tool.kernrepro]\ntitel = 'x'")
    project.repro("slow", NATIVE_HANG)
    for workers in ("0", "2"):
        (project.path / "unsteady.count").unlink(missing_ok=True)
        done = env.run("pytest", "--kernrepro-device=cpu", "--cov=.", "--reruns=2", "--timeout=10", "-n", workers)
        assert done.returncode == 1 and "1 failed, 3 passed, 1 xfailed, 2 errors" in done.stdout
        assert "pytest stopped the case: Timeout" in done.stdout and "selectors.py" not in done.stdout
        assert sorted((r["repro"], r["verdict"]) for r in project.results()) == [
            ("broken", "error"),
            ("example", "pass"),
            ("example", "xfail"),
            ("slow", "error"),
            ("unsteady", "flaky"),
            ("untraced", "pass"),
        ]
    # This way of timing out ends the whole worker.
    env.run("pytest", "--kernrepro-device=cpu", "repros/slow.py", "--timeout=3", "--timeout-method=thread", "-n", "1")
    assert project.verdicts() == {"slow::default[cpu]": "error"}
    assert env.run("kernrepro", "run", "example", "--device=cpu").returncode == 0

    assert env.run("pip", "uninstall", "-qy", "pytest-playwright").returncode == 0  # it clashes with Triton's, too
    project.write("tests/conftest.py", OWNS_DEVICE)
    assert env.run("pytest", "--device=xpu", "--kernrepro-device=cpu", "-k", "example or own").returncode == 0


@pytest.mark.parametrize("minor", [8, *(pytest.param(minor, marks=pytest.mark.heavy) for minor in range(9, 16))])
def test_the_guest_survives_crashes_and_leases_fake_hardware(project, root, minor):
    interpreter = python(minor)
    shutil.copytree(root / "pytest_kernrepro/guest", project.path / "guest")
    every = "import guest, pkgutil; [__import__(m.name) for m in pkgutil.walk_packages(guest.__path__, 'guest.')]"
    assert project.run(interpreter, "-S", "-W", "error", "-c", every).returncode == 0

    machine = Machine(project)
    machine.torch("2.9.0+cu128", ["NVIDIA A100"] * 2, cuda="12.8")
    leases = project.path / "leases"
    variables = {"PYTHONPATH": str(machine.site), "KERNREPRO_LEASES": str(leases)}
    machine.stack("nvidia", python=interpreter, devices=[1], env=variables)
    leased = f"""
        import fcntl, os, sys, torch
        assert sys.version_info[1] == {minor} and os.environ["CUDA_VISIBLE_DEVICES"] == "1"
        (lock,) = os.scandir({str(leases)!r})
        fcntl.flock(open(lock), fcntl.LOCK_EX | fcntl.LOCK_NB)
    """
    xfail = "[[tool.kernrepro.xfail]]\n"
    project.repro("leased", leased, xfail + 'raises = "BlockingIOError"')
    project.repro("fixed", "pass", xfail + "exit = 3")
    project.repro("segfault", "import ctypes; ctypes.string_at(8)", xfail + 'signal = "SIGSEGV"')
    project.repro("hang", NATIVE_HANG, f"[tool.kernrepro]\ntimeout = 1\n{xfail}hang = true")
    project.repro("quiet", "pass")
    project.pytest(device="it")
    results = {result["repro"]: result for result in project.results()}
    assert {name: result["verdict"] for name, result in results.items()} == {
        **dict.fromkeys(["leased", "segfault", "hang"], "xfail"),
        "fixed": "fixed",
        "quiet": "pass",
    }
    assert not results["quiet"]["observation"].get("log")

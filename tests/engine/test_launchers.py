"""Stacks behind a real OpenSSH server, a real one-node Slurm and a real container."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from support import far_sides
from support.far_sides import PYTHON, processes_with, wait_until

LAUNCHERS = ["ssh", *(pytest.param(name, marks=pytest.mark.heavy) for name in ("slurm", "container"))]
NOISY_SETUP = "set -x; echo loading; seq 30000 >&2; read -r answer; printf 'ready> '; export FROM_SETUP=yes"
# The second process is a daemon. Its name tells a test that the case has started.
ENDLESS = """
    import os, subprocess, time
    subprocess.Popen(["sleep", "611"], start_new_session=True)
    time.sleep(600)
"""


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        started = {}

        def get(name):
            if name not in started:
                started[name] = stack.enter_context(getattr(far_sides, name)(tmp_path_factory.getbasetemp()))
            return started[name]

        yield get


@pytest.fixture
def project(project):
    project.env["NEAR"] = str(project.path)
    yield project
    for pid in {*processes_with(f"NEAR={project.path}"), *processes_with(f"FAR={project.path}")}:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def stack(project, far, *options, **keys):
    """A stack's entry in the matrix. `options` go right after the launcher's program."""
    project.env.update(far.env if far else {})
    launcher = [far.launcher[0], *options, *far.launcher[1:]] if far else []
    env = {"FAR": str(project.path), "ODD": "a 'b' \"c\" $d\n沐曦"}
    return json.dumps({"vendor": "cpu", "launcher": launcher, "python": PYTHON, "env": env, **keys})


def start(project, **options):
    command = [sys.executable, "-m", "pytest", "--kernrepro-device=far"]
    return subprocess.Popen(command, cwd=project.path, env=project.env, **options)


def wait_for_endless_case(project):
    wait_until(lambda: ["sleep", "611", ""] in processes_with(f"FAR={project.path}").values())


def client_of(project, run):
    """The launcher's process on this side."""
    for pid in processes_with(f"NEAR={project.path}"):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat") as stat:
            if int(stat.read().rpartition(")")[2].split()[1]) == run.pid:
                return pid
    raise AssertionError("the run has no launcher")


def assert_nothing_is_left(project, far, killed_by_slurm=False):
    wait_until(lambda: not processes_with(f"FAR={project.path}") and not processes_with(f"NEAR={project.path}"))
    for folder in (far.folder / "tmp").glob("kernrepro-*"):
        shutil.rmtree(folder)
        assert killed_by_slurm  # with SIGKILL, and every process at once
    if "SLURM_CONF" in far.env:
        wait_until(lambda: not far.run("squeue", "-h"))


def write_one_of_each_verdict(project):
    def known(signature):
        return f"[[tool.kernrepro.xfail]]\n{signature}"

    project.write("repros/_table.py", f"TABLE = {'x' * 300_000!r}")
    project.repro(
        "travels",
        """
        import os, sys, _table
        assert len(_table.TABLE) == 300_000 and sys.stdin.read() == ""
        assert os.environ["ODD"] == "a 'b' \\"c\\" $d\\n沐曦" and os.environ["FROM_SETUP"] == "yes"
        """,
    )
    loud = "import os\nprint('y' * 300_000)\nos.write(2, b'\\xff LLVM ERROR: Cannot select\\n')\nos.abort()"
    project.repro("aborts", loud, known("signal = 'SIGABRT'\nmatch = 'Cannot select'"))
    project.repro("hangs", ENDLESS, "[tool.kernrepro]\ntimeout = 1\n" + known("hang = true"))
    project.repro("mended", "pass", known("raises = 'KeyError'"))
    project.repro("other", "raise ValueError('别的')", known("raises = 'KeyError'"))
    project.repro("fails", "print('@kernrepro/1 {\"value\": null}')\nraise SystemExit(3)")
    project.repro("skips", "raise SystemExit(77)")
    project.repro("lacks", "import no_such_module")
    return {
        "travels": "pass",
        "aborts": "xfail",
        "hangs": "xfail",
        "mended": "fixed",
        "other": "changed",
        "fails": "fail",
        "skips": "skip",
        "lacks": "error",
    }


@pytest.mark.parametrize("name", LAUNCHERS)
def test_verdicts_are_those_of_a_local_run_with_nothing_of_ours_there(project, servers, root, name):
    far = servers(name)
    project.matrix(f"here: {stack(project, None, setup=NOISY_SETUP)}\nfar: {stack(project, far, setup=NOISY_SETUP)}")
    expected = write_one_of_each_verdict(project)
    project.repro(
        "alone",
        f"""
        import importlib.util, os
        assert not os.path.exists({str(project.path)!r} + "/matrix.yaml")
        assert not os.path.exists({str(root)!r} + "/pytest_kernrepro/__init__.py")
        assert not importlib.util.find_spec("pytest_kernrepro")
        """,
    )
    project.pytest("--tb=line", device="here,far")
    here, there = ({r["repro"]: r for r in project.results() if r["stack"] == side} for side in ("here", "far"))
    assert {id: result["verdict"] for id, result in there.items()} == {**expected, "alone": "pass"}
    assert {id: result["verdict"] for id, result in here.items()} == {**expected, "alone": "fail"}
    for id in expected:
        assert there[id].get("lines") == here[id].get("lines")
    assert_nothing_is_left(project, far)


@pytest.mark.parametrize(
    "name, how",
    [
        ("ssh", "killed"),
        *(pytest.param(name, "killed", marks=pytest.mark.heavy) for name in ("slurm", "container")),
        pytest.param("slurm", "scancel", marks=pytest.mark.heavy),
        # Then nobody tells Slurm, and the guest must notice the silence.
        pytest.param("slurm", "killed with its helper", marks=pytest.mark.heavy),
    ],
)
def test_a_dropped_connection_is_an_error_and_the_next_case_reconnects(project, servers, name, how):
    far = servers(name)
    project.matrix(f"far: {stack(project, far)}")
    project.repro("a", ENDLESS, "[tool.kernrepro]\ntimeout = 500\n[[tool.kernrepro.xfail]]\nhang = true")
    project.repro("b", "pass")
    run = start(project)
    wait_for_endless_case(project)
    if how == "scancel":
        far.run("scancel", "--partition=all")
    else:
        (os.kill if how == "killed" else os.killpg)(client_of(project, run), signal.SIGKILL)
    assert run.wait(200) == 1
    assert project.verdicts() == {"a::default[far]": "error", "b::default[far]": "pass"}
    assert "the connection to the stack was lost" in project.results()[0]["reason"]
    if how == "killed with its helper":  # Slurm keeps the empty allocation until its time limit
        wait_until(lambda: not processes_with(f"FAR={project.path}"))
        far.run("scancel", "--partition=all")
    assert_nothing_is_left(project, far, killed_by_slurm=(name, how) == ("slurm", "killed"))


@pytest.mark.heavy
def test_a_connection_that_goes_silent_is_dropped_too(project, servers):
    far = servers("ssh")
    project.matrix(f"far: {stack(project, far)}")
    project.repro("a", ENDLESS, "[tool.kernrepro]\ntimeout = 500")
    project.repro("b", "pass")
    run = start(project)
    wait_for_endless_case(project)
    os.kill(client_of(project, run), signal.SIGSTOP)
    assert run.wait(400) == 1
    assert project.verdicts() == {"a::default[far]": "error", "b::default[far]": "pass"}
    assert "nothing was heard" in project.results()[0]["reason"]
    assert_nothing_is_left(project, far)


@pytest.mark.parametrize("name", LAUNCHERS)
def test_a_killed_run_leaves_nothing_there(project, servers, name):
    far = servers(name)
    project.matrix(f"far: {stack(project, far)}")
    project.repro("a", ENDLESS)
    run = start(project)
    wait_for_endless_case(project)
    run.kill()
    run.wait()
    assert_nothing_is_left(project, far)


@pytest.mark.heavy
@pytest.mark.parametrize(
    "name, options, keys, said",
    [
        ("ssh", ["-tt"], {}, "must not allocate a terminal"),
        ("ssh", ["-n"], {}, "must pass stdin on"),
        ("ssh", ["-l", "no-such-user"], {}, "Permission denied"),
        ("ssh", [], {"python": "/no/python"}, "/no/python: not found"),
        ("ssh", [], {"setup": "source /no/env.sh"}, "/no/env.sh: No such file"),
        ("slurm", ["--ntasks=2"], {}, "several copies"),
        ("slurm", ["--label"], {}, "label lines"),
        ("slurm", ["--partition=none"], {}, "Invalid partition"),
    ],
)
def test_a_wrong_launcher_is_one_error_and_other_stacks_run(project, servers, name, options, keys, said):
    far = servers(name)
    project.matrix(f"here: {stack(project, None)}\nfar: {stack(project, far, *options, **keys)}")
    project.repro("a", "pass")
    done = project.pytest(device="far,here")
    assert done.returncode == 1 and said in done.stdout and "1 passed, 1 error" in done.stdout
    assert_nothing_is_left(project, far)


def test_a_late_banner_does_not_hide_the_launchers_error(project):
    project.write("door.sh", "echo 'no such node' >&2; sleep 0.3; echo Welcome; echo 'quota: 93%'; exit 1")
    project.matrix("far: {vendor: cpu, launcher: sh door.sh}")
    project.repro("a", "pass")
    done = project.pytest(device="far")
    assert done.returncode == 1 and "no such node" in done.stdout


@pytest.mark.heavy
def test_a_queue_is_reported_and_a_long_case_keeps_its_connection(project, servers):
    far = servers("slurm")
    project.matrix(f"far: {stack(project, far, '--unbuffered')}")
    project.repro("a", "import time\ntime.sleep(100)", "[tool.kernrepro]\ntimeout = 500")
    blocker = far.run("sbatch", "--parsable", "--exclusive", "--chdir=/", "--output=/dev/null", "--wrap=sleep 600")
    wait_until(lambda: far.run("squeue", "-h", "-o", "%t") == "R")
    run = start(project, stderr=subprocess.PIPE, text=True)
    assert re.search("still waiting.*queued and waiting for resources", run.stderr.readline())
    far.run("scancel", blocker)
    run.communicate(timeout=400)
    assert project.verdicts() == {"a::default[far]": "pass"}


@pytest.mark.heavy
def test_stacks_that_need_the_same_node_take_turns(project, servers):
    entry = stack(project, servers("slurm"), "--exclusive")
    project.matrix(f"one: {entry}\ntwo: {entry}")
    project.repro("a", "pass")
    assert project.pytest(device="one,two", timeout=100).returncode == 0
    assert set(project.verdicts().values()) == {"pass"}


@pytest.mark.heavy
def test_workers_have_a_connection_each_and_the_rerun_command_works(project, servers):
    far = servers("ssh")
    project.matrix(f"far: {stack(project, far, setup='export FROM_SETUP=yes')}")
    project.repro("a", "import os\nraise SystemExit('saw ' + os.environ['FROM_SETUP'])")
    project.repro("b", "pass")
    done = project.pytest("-n2", device="far")
    assert project.verdicts() == {"a::default[far]": "fail", "b::default[far]": "pass"}
    assert_nothing_is_left(project, far)
    command = re.search(r"\{ echo .*? far bash$", done.stdout, re.DOTALL | re.MULTILINE)[0]
    assert "saw yes" in project.run("sh", "-c", command).stderr


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["ssh", "slurm"])
def test_real_kernels_and_their_ir_come_back(project, servers, root, name):
    pytest.importorskip("triton")
    keys = {"vendor": "nvidia", "mode": "compile", "arch": 80, "python": sys.executable}
    project.matrix(f"here: {stack(project, None, **keys)}\nfar: {stack(project, servers(name), **keys)}")
    project.repro(
        "fills",
        """
        import torch, triton, triton.language as tl
        @triton.jit
        def fill(out, N: tl.constexpr):
            tl.store(out + tl.arange(0, N), 1.0)
        fill[(1,)](torch.zeros(64, device="cuda"), 64)
        fill[(1,)](torch.zeros(64, device="cuda"), 63)
        """,
        "[[tool.kernrepro.xfail]]\nmatch = 'power of 2'",
    )
    assert project.pytest(device="here,far").returncode == 0
    here, there = project.results()
    assert here["verdict"] == there["verdict"] == "xfail" and here["build"] == there["build"]
    assert list((project.path / "results" / there["observation"]["ir"]).rglob("*.ttir"))

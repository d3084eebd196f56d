"""However a case ends, it is one verdict, the run goes on, and nothing of it stays."""

import contextlib
import fcntl
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pytest_kernrepro.guest.common import processes
from support.fake_hardware import Machine
from support.scripts import NATIVE_HANG

DAEMON = """
    import os, time
    if not os.fork():
        os.setsid()
        if not os.fork():
            time.sleep(600)
        os._exit(0)
"""
# Sleeps in C while it holds the GIL, so no Python handler or thread can run.


def processes_of(project):
    """Every living process that was started for the project: the id, and its command line."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"OWNER={project.path}\0".encode() in (folder / "environ").read_bytes():
                found[int(folder.name)] = (folder / "cmdline").read_bytes().replace(b"\0", b" ").decode()
    return found


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def project(project):
    (project.path / "tmp").mkdir()
    project.env.update(OWNER=str(project.path), TMPDIR=str(project.path / "tmp"))
    yield project
    for pid in processes_of(project):
        os.kill(pid, signal.SIGKILL)


def start(project, *args, **env):
    command = [sys.executable, "-m", "pytest", "--kernrepro-device=cpu", "-q", *args]
    env.update(project.env)
    with (project.path / "output").open("w") as output:
        return subprocess.Popen(command, cwd=project.path, env=env, stdout=output, start_new_session=True)


def assert_nothing_is_left(project):
    wait_until(lambda: not processes_of(project) and not list((project.path / "tmp").glob("kernrepro-*")))


@pytest.mark.parametrize("workers", ["0", pytest.param("2", marks=pytest.mark.heavy)])
def test_each_way_of_dying_is_one_verdict(project, workers):
    xfail = "[[tool.kernrepro.xfail]]\n"
    project.repro("abort", "import os; os.abort()", xfail + 'signal = "SIGABRT"')
    project.repro("segfault", "import ctypes\ndef peek():\n    ctypes.string_at(8)\npeek()")
    project.repro("hang", NATIVE_HANG, "[tool.kernrepro]\ntimeout = 1")
    hang = "[tool.kernrepro]\ntimeout = 1\n" + xfail
    project.repro("known_hang", NATIVE_HANG, hang + "hang = true")
    project.repro("hang_after_text", "print('bad op')\n" + NATIVE_HANG, hang + "match = 'bad op'")
    project.repro(
        "child_tool",
        "import subprocess; subprocess.run('echo value still has uses >&2; kill -ABRT $$', shell=True, check=True)",
        xfail + 'raises = "subprocess.CalledProcessError"\nmatch = "still has uses"',
    )
    project.repro(
        "bytes", r"import os; os.write(2, b'\xff\xfe\0 bad'); raise OSError('\udc80')", xfail + 'match = "bad"'
    )
    project.repro("daemon", DAEMON)
    project.repro("reads_stdin", "import sys; assert sys.stdin.read() == ''")
    project.repro("closes_output", "import os, time; os.closerange(0, 100); time.sleep(0.3)")
    project.repro("kills_parent", "import os, time; os.kill(os.getppid(), 9); time.sleep(600)")
    project.repro("locks_folder", "import os; os.mkdir('d'); open('d/f', 'w'); os.chmod('d', 0)")
    project.repro("sound", "import os; assert os.listdir() == ['sound.py']")
    report = project.pytest("-n", workers).stdout
    assert {name.partition(":")[0]: verdict for name, verdict in project.verdicts().items()} == {
        **dict.fromkeys(["abort", "known_hang", "child_tool", "bytes"], "xfail"),
        **dict.fromkeys(["segfault", "hang"], "fail"),
        **dict.fromkeys(["daemon", "reads_stdin", "closes_output", "locks_folder", "sound"], "pass"),
        "hang_after_text": "changed",
        "kills_parent": "error",
    }
    assert 'File "segfault.py", line 3 in peek' in report and "ctypes.string_at(8)" in report
    assert 'File "hang.py", line 7 in spin' in report
    assert not processes_of(project)


@pytest.mark.heavy
def test_a_gigabyte_of_output_is_bounded_and_its_middle_still_matches(project):
    body = """
        import os
        for block in range(1024):
            os.write(1, (b"x" * 1023 + b"\\n") * 1024)
            if block == 500:
                os.write(1, b"cannot select node 42\\n")
        os._exit(3)
    """
    project.repro("flood", body, "[[tool.kernrepro.xfail]]\nmatch = 'cannot select node \\d+'")
    assert project.pytest().returncode == 0
    assert project.results()[0]["lines"][0] == "cannot select node 42"
    assert sum(path.stat().st_size for path in (project.path / "results").rglob("*")) < 1_000_000


def test_a_case_that_eats_memory_costs_one_verdict(project):
    project.matrix("cpu: {vendor: cpu, memory: 200M}")
    project.repro("hog", "import time\nheld = b'x' * 400_000_000\ntime.sleep(600)")
    project.repro("hogs", "import os, time\nos.fork(), os.fork()\nheld = b'x' * 80_000_000\ntime.sleep(600)")
    project.repro("sound", "pass")
    project.pytest()
    assert [(r["verdict"], "GiB of memory" in r.get("reason", "")) for r in project.results()] == [
        ("error", True),
        ("error", True),
        ("pass", False),
    ]


def test_a_case_that_fills_its_disk_costs_one_verdict(project):
    mount = f"mount -t tmpfs -o size=40m none {project.path}/tmp"
    if project.run("unshare", "-rm", "sh", "-c", mount).returncode:
        pytest.skip("cannot mount a small disk here")
    project.repro(
        "fill", "import os\nfile = os.open('big', os.O_WRONLY | os.O_CREAT)\nwhile 1: os.write(file, bytes(65536))"
    )
    nameless = "import tempfile, time\nfile = tempfile.TemporaryFile()\nfile.write(bytes(30_000_000))\ntime.sleep(600)"
    project.repro("nameless", nameless)
    project.repro("sound", "open('small', 'w').write('x' * 1_000_000)")
    project.run("unshare", "-rm", "sh", "-c", f"{mount} && exec {sys.executable} -m pytest")
    assert list(project.verdicts().values()) == ["error", "error", "pass"]


def test_a_read_only_results_folder_stops_the_run_before_any_case(project):
    project.repro("one", f"open({str(project.path / 'ran')!r}, 'w')")
    (project.path / "results").mkdir(0o555)
    unprivileged = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (os.geteuid() == 0)
    if unprivileged and (not shutil.which("setpriv") or project.run(*unprivileged, "true").returncode):
        pytest.skip("root cannot give up its right to write anywhere without setpriv")
    done = project.run(*unprivileged, sys.executable, "-m", "pytest")
    assert done.returncode == 4 and "cannot write results" in done.stderr and "Permission denied" in done.stderr
    assert not (project.path / "ran").exists()


def cases(count):
    return "[tool.kernrepro.cases]\n" + "".join(f"c{number}{'_' * 90} = {{}}\n" for number in range(count))


@pytest.mark.heavy
@pytest.mark.parametrize("workers", ["0", pytest.param("2", marks=pytest.mark.heavy)])
def test_a_results_folder_that_fills_up_stops_the_run_and_keeps_whole_lines(project, workers):
    project.repro("a_sound", "pass")
    project.repro("many", "pass", 'dependencies = ["no-such-package"]\n' + cases(280))
    done = project.pytest(
        "-q",
        "-pno:cacheprovider",
        f"-n{workers}",
        env={"PYTHONDONTWRITEBYTECODE": "1"},  # Python would keep a cut-off .pyc
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)),
    )
    assert done.returncode in (1, 2) and "cannot write results" in done.stdout and "all but " in done.stdout
    assert "280 skipped" not in done.stdout
    assert project.verdicts()["a_sound::default[cpu]"] == "pass"
    assert '"finished": true' not in next(project.path.glob("results/*.jsonl")).read_text()
    assert_nothing_is_left(project)


@pytest.mark.heavy
def test_two_runs_write_to_one_folder_at_once(project):
    meet = f"""
        import os, time
        open({str(project.path)!r} + "/here-" + os.environ["WHO"], "w").close()
        while not all(os.path.exists({str(project.path)!r} + "/here-" + who) for who in "ab"):
            time.sleep(0.01)
        print("the same long log " * 20)
        exit(3)
    """
    project.repro("meet", meet, cases(5) + "[[tool.kernrepro.xfail]]\nexit = 3")
    runs = [start(project, WHO=who) for who in "ab"]
    assert [run.wait(300) for run in runs] == [0, 0]
    files = [list(map(json.loads, path.read_text().splitlines())) for path in project.path.glob("results/*.jsonl")]
    assert [[line["verdict"] for line in lines if "verdict" in line] for lines in files] == [["xfail"] * 5] * 2
    assert all(lines[-1]["whole"] for lines in files)
    assert len(list(project.path.glob("results/texts/*/*"))) == 2  # the script and the log, once each


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


@pytest.mark.parametrize(
    ("workers", "ancestors", "number"),
    [
        ("0", "group", signal.SIGINT),
        pytest.param("2", "group", signal.SIGINT, marks=pytest.mark.heavy),
        ("2", "group", signal.SIGTERM),
        ("0", "group", signal.SIGKILL),
        ("2", [5], signal.SIGKILL),
        ("2", [4], signal.SIGKILL),
        ("0", [3], signal.SIGKILL),
        ("0", [2], signal.SIGKILL),
    ],
    ids=["ctrl-c", "ctrl-c-xdist", "term", "kill", "controller", "worker", "keeper", "agent"],
)
def test_a_kill_keeps_finished_results_and_leaves_nothing(project, workers, ancestors, number):
    told = project.path / "pid"
    project.repro("a_done", "pass")
    project.repro(
        "b_stuck", DAEMON.replace("\n    ", "\n") + f"open({str(told)!r}, 'w').write(str(os.getpid()))\n" + NATIVE_HANG
    )
    run = start(project, "-n", workers)
    wait_until(lambda: told.exists() and told.read_text() and project.results())
    if ancestors == "group":
        os.killpg(run.pid, number)
    else:
        line = [int(told.read_text())]
        while line[-1] != run.pid:
            line.append(parent_of(line[-1]))
        for generation in ancestors:
            os.kill(line[generation], number)
    assert run.wait(90) != 0
    assert_nothing_is_left(project)
    verdicts = project.verdicts()
    assert verdicts.pop("a_done::default[cpu]") == "pass"
    assert verdicts == ({} if ancestors in ("group", [5]) else {"b_stuck::default[cpu]": "error"})


def test_a_killed_warm_parent_costs_one_verdict_and_a_killed_spare_none(project):
    project.write("site/torch_sound.py", "")
    project.write("site/torch_killed.py", "import os; os.kill(os.getpid(), 9)")
    project.matrix(f"cpu: {{vendor: cpu, env: {{PYTHONPATH: '{project.path}/site'}}}}")
    kill_siblings = """
        import os, time
        def stat(pid):
            try:
                return open(f"/proc/{pid}/stat").read().rpartition(")")[2].split()
            except OSError:
                return ["Z", "0"]
        me, siblings = WHO, []
        while not siblings:
            pids = map(int, filter(str.isdigit, os.listdir("/proc")))
            siblings = [pid for pid in pids if pid != me and stat(pid)[1] == stat(me)[1]]
        for pid in siblings:
            os.kill(pid, 9)
            while stat(pid)[0] != "Z":
                time.sleep(0.01)
    """
    steps = [
        ("import torch_sound", "pass"),
        ("pass", "pass"),
        (kill_siblings.replace("WHO", "os.getpid()"), "pass"),  # the spare
        ("pass", "pass"),
        (kill_siblings.replace("WHO", "os.getppid()"), "pass"),  # the idle parent of the first
        ("import torch_sound", "error"),
        ("import torch_sound", "pass"),
        ("import torch_killed", "error"),
        ("pass", "pass"),
    ]
    for number, (body, _) in enumerate(steps):
        project.repro(f"step{number}", body)
    assert project.pytest().returncode == 1
    assert list(project.verdicts().values()) == [verdict for _, verdict in steps]
    assert_nothing_is_left(project)


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(24))
def test_a_kill_at_any_moment_leaves_no_process_and_no_lease_on_fake_hardware(project, seed):
    """The victim is the n-th process to appear: one of pytest's, the probe's, the guest's or a case's."""
    machine = Machine(project)
    machine.torch("2.9.0+cu128", ["NVIDIA A100"] * 2, cuda="12.8")
    machine.stack("nvidia")
    project.env["KERNREPRO_LEASES"] = str(project.path / "leases")
    project.repro("sound", "import torch, time; time.sleep(0.05)", cases(12))
    project.repro("z_red", "import time; time.sleep(0.3); exit(3)")
    chance, seen = random.Random(seed), {}
    run = start(project, "--kernrepro-device=it", "-n", "2" if seed % 2 else "0")
    wait_until(lambda: seen.update(processes_of(project)) or len(seen) > seed * 2 // 3 or run.poll() is not None)
    victim = run.pid if seed % 3 == 2 else chance.choice(sorted(processes_of(project))[-3:] or [run.pid])
    if run.poll() is None:
        processes.send(victim, signal.SIGKILL)
    assert run.wait(300) != 0
    if "its Python did not start" in (project.path / "output").read_text():
        # While it unpacks its source, a guest is one process, and nobody survives to remove that folder.
        for folder in project.path.glob("tmp/kernrepro-*"):
            if set(os.listdir(folder)) <= {"_kernrepro_guest"}:
                shutil.rmtree(folder, ignore_errors=True)
    assert_nothing_is_left(project)
    for lock in project.path.glob("leases/*.lock"):
        with lock.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    results = project.results() if list(project.path.glob("results/*.jsonl")) else []
    assert len({(r["repro"], r["case"]) for r in results}) == len(results)
    assert all(r["verdict"] in ("error", {"sound": "pass", "z_red": "fail"}[r["repro"]]) for r in results)


@pytest.mark.heavy
@pytest.mark.parametrize("count", [100, pytest.param(1000, marks=pytest.mark.heavy)])
def test_random_kills_leave_every_case_accounted_for_once(project, count):
    kinds = {
        "pass": ("pass", ""),
        "xfail": ("import os; os.abort()", '[[tool.kernrepro.xfail]]\nsignal = "SIGABRT"'),
        "fail": ("1 / 0", ""),
        "skip": ("raise SystemExit(77)", ""),
        "fixed": ("pass", "[[tool.kernrepro.xfail]]\nexit = 3"),
    }
    names = [f"{kind}_{number}" for number in range(count // len(kinds)) for kind in kinds]
    for name in names:
        project.repro(name, *kinds[name.partition("_")[0]])
    run = start(project, "-n", "2", "--max-worker-restart=1000")
    wait_until(lambda: list(project.path.glob("results/*.jsonl")))
    path, chance, kills = next(project.path.glob("results/*.jsonl")), random.Random(8), 0
    while run.poll() is None:
        if path.read_text().count('"type": "result"') > 12 * (kills + 1):
            kills += 1
            with contextlib.suppress(ProcessLookupError, IndexError):
                os.kill(chance.choice(sorted(set(processes_of(project)) - {run.pid})), signal.SIGKILL)
        time.sleep(0.02)
    print((project.path / "output").read_text()[-3000:])
    results = project.results()
    assert run.returncode == 1
    assert sorted(result["repro"] for result in results) == sorted(names)
    assert all(result["verdict"] in ("error", result["repro"].partition("_")[0]) for result in results)
    assert 0 < sum(result["verdict"] == "error" for result in results) <= kills
    assert json.loads(path.read_text().splitlines()[-1])["type"] == "end"
    assert_nothing_is_left(project)

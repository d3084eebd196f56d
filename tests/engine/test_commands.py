"""A command behaves under `kernrepro capture` as it does without it. None of these jobs imports a compiler."""

import fcntl
import os
import pty
import signal
import struct
import subprocess
import sys
import termios

import pytest

from support import far_sides
from support.far_sides import processes_with, wait_until
from support.pythons import python

CAPTURE = [sys.executable, "-m", "pytest_kernrepro", "capture"]
COUNTS_SIGNALS = """
import signal, sys, time
got = []
signal.signal(int(sys.argv[1]), lambda *_: got.append(1))
print("ready", flush=True)
while not got:
    time.sleep(0.01)
time.sleep(0.5)
sys.exit(40 + len(got))
"""


def start(project, *command, **options):
    env = {**project.env, "JOB_OF": str(project.path)}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.Popen([*CAPTURE, *command], cwd=project.path, env=env, start_new_session=True, **options)


def test_output_input_and_status_pass_unchanged_and_nothing_is_written(project):
    job = r"cat; printf 'no end' >&2; sleep 0.1; printf '\377\r\n'; exit 7"
    running = start(project, "--", "sh", "-c", job, stdin=subprocess.PIPE)
    out, err = running.communicate(b"typed\n")
    assert (running.returncode, out) == (7, b"typed\n\xff\r\n")
    assert err.startswith(b"no end\nkernrepro capture: the job ended with exit 7, and nothing was written")
    assert err.count(b"\n") == 2
    assert not (project.path / "captured").exists()


@pytest.mark.parametrize("words", [["RATE=3", "sh", "train.sh"], ["./train.sh"]])
def test_a_command_may_start_with_a_variable_or_be_a_script_that_names_no_interpreter(project, words):
    project.write("train.sh", 'exit "${RATE:-3}"').chmod(0o755)
    assert project.kernrepro("capture", "--", *words).returncode == 3


def test_a_signal_that_ends_the_job_ends_capture(project):
    assert project.kernrepro("capture", "--", "sh", "-c", "kill -SEGV $$").returncode == -signal.SIGSEGV


@pytest.mark.parametrize(("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)])
def test_a_signal_reaches_the_job_once_whether_it_is_sent_to_us_or_to_the_group(project, send, number):
    running = start(project, "--", sys.executable, "-c", COUNTS_SIGNALS, str(int(number)))
    assert running.stdout.readline() == b"ready\n"
    send(running.pid, number)
    running.communicate()
    assert running.returncode == 41


@pytest.mark.parametrize("is_killed", [pytest.param(False, marks=pytest.mark.heavy), True])
def test_no_process_is_left_behind(project, is_killed):
    job = "setsid sh -c 'trap \"\" TERM; sleep 600' & echo ready" + "; sleep 600" * is_killed
    running = start(project, "--", "sh", "-c", job)
    assert running.stdout.readline() == b"ready\n"
    if is_killed:
        running.kill()
    running.communicate()
    wait_until(lambda: not processes_with(f"JOB_OF={project.path}"), 20)


def test_the_job_has_a_terminal_of_the_real_size_and_reads_from_it(project):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 33, 111, 0, 0))
    job = "import os; print([os.isatty(fd) for fd in range(3)], *os.get_terminal_size(1), input())"
    running = start(project, "--", sys.executable, "-c", job, stdin=theirs, stdout=theirs, stderr=theirs)
    os.write(ours, b"typed\n")
    assert running.wait() == 0
    assert b"[True, True, True] 111 33 typed\r\nkernrepro capture: the job succeeded" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


def test_ctrl_c_at_a_terminal_interrupts_the_job_once_and_ends_capture_as_it_ends_the_job(project):
    ours, theirs = pty.openpty()
    job = "import time\ntry:\n    print('ready'); time.sleep(600)\nfinally:\n    time.sleep(0.3); print('saved')"
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    running = start(project, sys.executable, "-c", job, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY), **streams)
    with open(ours, "r+b", buffering=0) as terminal, open(theirs):
        assert terminal.readline() == b"ready\r\n"
        terminal.write(b"\x03")
        assert running.wait(60) == -signal.SIGINT
        assert terminal.readline().endswith(b"saved\r\n")


def test_a_reader_that_goes_away_ends_the_job(project):
    running = start(project, "--", "yes")
    running.stdout.read(10)
    running.stdout.close()
    assert running.wait(60) == -signal.SIGPIPE
    running.stderr.close()


def test_a_users_sitecustomize_runs_and_a_process_without_a_compiler_loads_nothing_of_ours(project):
    project.write("mine/sitecustomize.py", "import builtins\nbuiltins.MINE = 'ran'\n")
    job = [sys.executable, "-c", "import sys, sitecustomize; print(MINE, sitecustomize.__file__, sorted(sys.modules))"]
    env = {"PYTHONPATH": str(project.path / "mine")}
    assert project.kernrepro("capture", "--", *job, env=env).stdout == project.run(*job, env=env).stdout != ""


def test_a_fork_whose_internals_do_not_fit_runs_on_even_where_a_script_resets_pythonpath(project):
    project.write("fork/triton/__init__.py", "from .runtime import jit\n__version__ = '3.1.0+acme'\n")
    project.write("fork/triton/runtime/__init__.py", "")
    project.write("fork/triton/runtime/jit.py", "class JITFunction: pass\n")
    path = {"PATH": f"{os.path.dirname(sys.executable)}:{os.defpath}"}
    job = "PYTHONPATH=fork python -c 'import triton; print(triton.__version__)'"
    done = project.kernrepro("capture", "--", "sh", "-c", job, env=path)
    assert (done.returncode, done.stdout) == (0, "3.1.0+acme\n")
    assert "triton 3.1.0+acme has no `JITFunction.run`, so a failure there may not be captured" in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "there is no command"),
        (["--", "no-such-program"], "cannot run `no-such-program` (No such file or directory)"),
        (["--out", "matrix.yaml/x", "--", "true"], "matrix.yaml is not a folder that can be written to"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(project, words, message):
    done = project.kernrepro("capture", *words)
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.heavy
def test_behind_ssh_the_job_gets_the_stack_its_output_comes_back_and_ctrl_c_reaches_it(project):
    with far_sides.ssh(project.path) as far:
        project.matrix(f"far: {{vendor: cpu, launcher: {far.launcher}, python: {far_sides.PYTHON}, env: {{A: b}}}}")
        job = "import os, sys; print(os.environ['A'], sys.executable); sys.exit('no')"
        done = project.kernrepro("capture", "--device=far", "--", "python", "-c", job)
        assert (done.returncode, done.stdout, done.stderr[:3]) == (1, f"b {far_sides.PYTHON}\n", "no\n")
        running = start(project, "--device=far", "--", "python", "-c", COUNTS_SIGNALS, str(int(signal.SIGINT)))
        assert running.stdout.readline() == b"ready\n"
        os.killpg(running.pid, signal.SIGINT)
        running.communicate()
        assert running.returncode == 41
        wait_until(lambda: not os.listdir(far.folder / "tmp"), 20)


@pytest.mark.heavy
@pytest.mark.parametrize("minor", [8, "newest"])
def test_a_script_that_a_compile_stack_rewrites_still_runs_as_python_would_run_it(project, minor):
    project.matrix(f"sm80: {{vendor: nvidia, mode: compile, arch: 80, python: {python(minor)}}}")
    project.write(
        "jobs/job.py",
        """
        import multiprocessing, os, sys  # This names torch, so it is rewritten.
        def where():
            print(__name__, os.path.abspath(__file__), sys.argv, sys.path[0], sys.version, flush=True)
        if __name__ == "__main__":
            where()
            print(__spec__, flush=True)
            print("__kernrepro__" in where.__code__.co_names, file=sys.stderr)
            multiprocessing.get_context("spawn").Process(target=where).start()
        """,
    )
    done = project.kernrepro("capture", "--device=sm80", "--", "python", "jobs/job.py", "--lr=1")
    assert done.stdout == project.run(python(minor), "jobs/job.py", "--lr=1").stdout
    assert done.stderr.startswith("True\n")

"""`kernrepro capture` on jobs whose kernels fail in Triton's real compiler or its interpreter."""

import importlib.util
import itertools
import os
import pty
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pytest_kernrepro.logs.faults import catalogue
from pytest_kernrepro.model import Observation
from pytest_kernrepro.tools.capture.blame import LATE_FAULTS
from pytest_kernrepro.tools.capture.hangs import stage_before_hang
from support.capturing import capture, only_script
from support.far_sides import processes_with

heavy = pytest.mark.heavy

LIBRARY = """
import torch, triton, triton.language as tl

@triton.jit
def doubled(x, WHAT: tl.constexpr):
    if WHAT == "abort":
        x = tl.inline_asm_elementwise("mov.f32 $0, $1; // abort here", "=f,f", [x], tl.float32, True, 1)
    if WHAT == "hang":
        x = tl.inline_asm_elementwise("mov.f32 $0, $1; // hang here", "=f,f", [x], tl.float32, True, 1)
    if WHAT == "ptxas":
        x = tl.inline_asm_elementwise("twice.f32 $0, $1;", "=f,f", [x], tl.float32, True, 1)
    return 2 * x

@triton.jit
def _scale(source, target, WHAT: tl.constexpr, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK > 8, "the block is too small")
    at = tl.arange(0, BLOCK)
    tl.store(target + at, doubled(tl.load(source + at), WHAT))

def scale(x, what, block=32):
    y = torch.empty_like(x)
    _scale[(1,)](x, y, what, block)
    return y

tuned = triton.autotune([triton.Config({"BLOCK": block}) for block in (8, 16)], key=[])(_scale)

class Scale(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: scale(x, "fine"))
    backward = staticmethod(lambda ctx, grad: scale(grad.contiguous(), "ptxas"))
"""
# No release aborts or hangs on a kernel for good. So this does, in front of the real ptxas, where a kernel asks for it.
FAKE_PTXAS = """#!/bin/sh
for word; do case $word in *.ptx)
    grep -q 'hang here' "$word" && trap '' INT && exec sleep 600
    grep -q 'abort here' "$word" && echo 'LLVM ERROR: Cannot select: shuffle' >>/proc/$PPID/fd/2 && kill -ABRT $PPID
esac; done
exec {real} "$@"
"""
START = "import multiprocessing, os, sys, traceback\nimport torch, library\nx = torch.ones(32, device='cuda')\n"
GATHER = """
import torch, triton, triton.language as tl

@triton.jit
def gather(table, rows, out, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(table + tl.load(rows + at)))

print("started")
table, out = torch.randn(16, device="cuda"), torch.empty(16, device="cuda")
for step in (1, 1 << 40):
    gather[(1,)](table, torch.arange(16, device="cuda") * step, out, 16)
"""


@pytest.fixture
def job(project):
    real = Path(importlib.util.find_spec("triton").origin).parent / "backends/nvidia/bin/ptxas"
    fake = project.write("ptxas", FAKE_PTXAS.format(real=real))
    fake.chmod(0o755)
    sm80 = "vendor: nvidia, mode: compile, arch: 80"
    project.matrix(f"cpu: {{vendor: cpu}}\nsm80: {{{sm80}}}\nfake: {{{sm80}, env: {{TRITON_PTXAS_PATH: {fake}}}}}")
    project.write("library.py", LIBRARY)
    return lambda body: project.write("job.py", START + body)


def test_a_failure_in_the_backward_pass_becomes_a_script_that_is_xfail_without_the_library(project, job):
    private = "# hunter2-of-ours, /home/alice/notes, /data/alice/runs"
    project.write("library.py", LIBRARY.replace("return 2 * x", f"return 2 * x  {private}"))
    job("print('step 1')\nlibrary.Scale.apply(x.requires_grad_()).sum().backward()")
    done, summary = capture(project, env={"HUB_TOKEN": "hunter2-of-ours"})
    assert (done.returncode, summary["exit"]) == (1, 1)
    assert done.stdout.startswith("step 1\n")
    script = only_script(project, summary)
    assert 'WHAT="ptxas"' in script
    assert not re.search(f"hunter2|alice|import library|{project.path.name}", script)
    assert "holds the source of _scale from library and of 1 definition that it uses, and no data" in done.stderr
    (project.path / "library.py").unlink()
    project.kernrepro("run", "captured", "--device=sm80")
    assert list(project.verdicts().values()) == ["xfail"]


def test_the_faults_that_a_device_reports_late_are_in_the_catalogue():
    assert set(LATE_FAULTS) <= {rule.name for rule in catalogue()}


@heavy
def test_ranks_that_abort_alike_in_a_fake_ptxas_give_one_script_and_leave_no_process(project, job):
    job("library.scale(x, 'abort')")
    torchrun = [
        "torchrun",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={20000 + os.getpid() % 9999}",
    ]
    done, summary = capture(project, command=[*torchrun, "job.py"], device="fake", env={"JOB_OF": str(project.path)})
    assert done.returncode == 1
    script = only_script(project, summary)
    assert 'signal = "SIGABRT"' in script
    assert "Cannot select" in script.partition("# ///\n")[0]
    assert not processes_with(f"JOB_OF={project.path}")


@heavy
@pytest.mark.parametrize(
    ("body", "command"),
    [
        ("library.scale(x, 'ptxas')", ["sh", "-c", "python job.py 2>&1 | cat"]),
        ("try:\n    library.scale(x, 'ptxas')\nexcept Exception:\n    sys.exit(3)", ["python", "job.py"]),
        (
            "if __name__ == '__main__':\n"
            "    child = multiprocessing.get_context('fork').Process(target=library.scale, args=(x, 'ptxas'))\n"
            "    child.start(); child.join(); assert not child.exitcode, 'a worker died'",
            ["python", "job.py"],
        ),
        (
            "def work(rank):\n    library.scale(x, 'ptxas')\n"
            "if __name__ == '__main__':\n    torch.multiprocessing.spawn(work, nprocs=2)",
            ["python", "job.py"],
        ),
        (
            "def work(size):\n    library.scale(x, 'ptxas', size)\n"
            "if __name__ == '__main__':\n    multiprocessing.Pool(2).map(work, [16, 32])",
            ["python", "job.py"],
        ),
        ("def test_scale():\n    library.scale(x, 'ptxas')", ["python", "-m", "pytest", "job.py"]),
    ],
    ids=["a pipe loses the status", "a handler exits", "a worker dies", "spawned ranks", "a pool", "a test"],
)
def test_a_failure_is_found_however_the_job_passes_it_on(project, job, body, command):
    job(body)
    assert 'WHAT="ptxas"' in only_script(project, capture(project, command=command)[1])


@heavy
def test_hidden_trials_and_caught_failures_are_not_what_ended_the_job(project, job):
    job(
        "library.tuned[(1,)](x, x, 'fine')\n"
        "try:\n    library.scale(x, 'ptxas')\nexcept Exception:\n    traceback.print_exc()\n"
        "raise RuntimeError('CUDA error: uncorrectable ECC error encountered')"
    )
    done, summary = capture(project)
    assert (done.returncode, summary) == (1, None)
    said = [line for line in done.stderr.splitlines() if line.startswith("kernrepro capture:")]
    assert "no Triton kernel or JAX computation is at fault" in said[0]
    assert said[1].endswith(next(rule.remedy for rule in catalogue() if "uncorrectable ECC" in " ".join(rule.texts)))


@heavy
@pytest.mark.parametrize("call", ["[(1,)](x, x)", "[lambda meta: (meta['SIZE'],)](x, x, 'fine', 32)"])
def test_a_mistake_in_the_jobs_own_call_is_no_kernels_fault(project, job, call):
    job(f"library._scale{call}")
    done, summary = capture(project)
    assert summary is None
    assert "nothing was written: the job's call of _scale is at fault" in done.stderr


@heavy
def test_the_configuration_that_aborts_in_a_fake_ptxas_is_pinned_and_not_the_first(project, job):
    job("library.tuned[(1,)](x, x, 'abort')")
    done, summary = capture(project, "--timeout=200", device="fake")
    assert done.returncode == -signal.SIGABRT
    script = only_script(project, summary)
    assert "BLOCK=16" in script and "timeout" not in script


@heavy
def test_a_compile_that_hangs_in_a_fake_ptxas_is_stopped_at_the_timeout(project, job):
    job("library.scale(x, 'hang')")
    done, summary = capture(project, "--timeout=9", device="fake")
    assert (done.returncode, summary["exit"]) == (124, 124)
    assert "hang = true" in only_script(project, summary)


@heavy
def test_a_second_ctrl_c_stops_a_job_that_hangs_in_a_fake_ptxas_and_does_not_respond(project, job):
    job(
        "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)\n"
        "library.scale(x, 'fine'); print('ready', file=sys.stderr); library.scale(x, 'hang')"
    )
    command = [sys.executable, "-m", "pytest_kernrepro", "capture", "--device=fake", "--timeout=9", "python", "job.py"]
    options = {"cwd": project.path, "env": project.env, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **options) as running:
        next(line for line in running.stderr if line == "ready\n")
        with pytest.raises(subprocess.TimeoutExpired):
            running.wait(2)
        os.killpg(running.pid, signal.SIGINT)
        assert "_scale does not respond; press Ctrl-C again" in running.stderr.readline()
        os.killpg(running.pid, signal.SIGINT)
        assert "reproduced, as hang" in running.stderr.read()


@heavy
def test_the_time_for_which_a_job_was_suspended_is_no_hang(project):
    project.write("job.py", GATHER.replace("1 << 40", "1") + "print('ready', flush=True); input()")
    command = [sys.executable, "-m", "pytest_kernrepro", "capture", "--device=cpu", "--timeout=4", "python", "job.py"]
    options = {"cwd": project.path, "env": project.env, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, start_new_session=True, **options) as running:
        next(line for line in running.stdout if line == b"ready\n")
        for number, seconds in ((0, 0.5), (signal.SIGSTOP, 5), (signal.SIGCONT, 0.5)):
            os.killpg(running.pid, number)
            time.sleep(seconds)
        assert running.poll() is None


@pytest.mark.parametrize(
    ("callee", "on_device", "stage"),
    [
        ("<module>", False, "importing packages"),
        ("<lambda>", True, "compiling"),
        ("<lambda>", False, ""),
        ("synchronize", True, ""),
    ],
)
def test_a_replay_that_runs_out_of_time_before_the_jobs_hang_is_not_that_hang(callee, on_device, stage):
    frames = f'  File "/site-packages/torch/a.py", line 1 in {callee}\n  File "scale.py", line 9 in main\n'
    replay = Observation(timed_out=True, where=f"Current thread 0x7f (most recent call first):\n{frames}")
    assert stage_before_hang(replay, "scale.py", on_device=on_device) == stage


@heavy
def test_a_fault_that_depends_on_indices_needs_a_rerun_and_keeps_only_the_indices(project, job):
    project.write("job.py", GATHER.replace("torch.randn(16,", "torch.arange(16,"))  # The table may be indices too.
    done, summary = capture(project, device="cpu")
    assert [entry["reproduced"] for entry in summary["reproducers"]] == [False]
    assert "xfail" not in (project.path / "captured/gather.py").read_text()
    assert "pass --rerun" in done.stderr
    done, summary = capture(project, "--rerun", device="cpu", env={"PYTHONUNBUFFERED": "1"})
    assert (done.returncode, done.stdout) == (-signal.SIGSEGV, "started\n")
    assert 'signal = "SIGSEGV"' in only_script(project, summary, "gather")
    assert [path.name.partition(".")[0] for path in project.path.glob("captured/_*/*")] == ["rows"]
    assert [path.name for path in project.path.glob("captured/*.py")] == ["gather.py"]


@heavy
def test_at_a_terminal_the_user_is_asked_before_the_job_runs_again(project):
    project.write("job.py", GATHER)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "pytest_kernrepro", "capture", "--device=cpu", "python", "job.py"]
    with open(ours, "r+b", buffering=0) as terminal, open(theirs):
        terminal.write(b"y\n")
        subprocess.run(command, cwd=project.path, env=project.env, stdin=theirs, stderr=theirs, timeout=600)
        shown = b"".join(itertools.takewhile(lambda line: b"it holds" not in line, terminal)).decode()
    assert re.search(r"Run the job again.*running the job again.*gather.py: reproduced", shown, re.DOTALL)


@heavy
def test_a_fault_at_an_address_from_the_data_is_refused_since_zeros_would_fault_too(project, job):
    project.write(
        "job.py", GATHER.replace("table + tl.load(rows + at)", "tl.load(rows + at).to(tl.pointer_type(tl.float32))")
    )
    summary = capture(project, device="cpu")[1]
    assert summary["reproducers"] == []
    assert "it takes addresses from its data" in summary["refused"][0]["reason"]


@heavy
def test_without_a_stack_the_job_runs_as_it_is_and_is_replayed_with_its_own_python(project, job):
    project.write("job.py", GATHER.replace('"cuda"', '"cpu"').replace("tl.arange(0, BLOCK)", "tl.arange(0, BLOCK - 1)"))
    bare = project.run(sys.executable, "job.py", env={"TRITON_INTERPRET": "1"})
    done, summary = capture(project, command=[sys.executable, "job.py"], device=None, env={"TRITON_INTERPRET": "1"})
    assert (done.returncode, done.stdout) == (bare.returncode, bare.stdout)
    assert done.stderr.startswith(bare.stderr)
    only_script(project, summary, "gather")

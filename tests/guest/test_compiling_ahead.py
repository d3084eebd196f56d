"""An autotuner's configurations are compiled on all cores, and a run's outcome is the same as with one."""

import fcntl
import os
import re

import pytest

from support.watched_ptxas import MARKED, WatchedPtxas, is_running, until_called

pytest.importorskip("triton")
pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")

SM80 = "sm80: {vendor: nvidia, mode: compile, arch: 80}"
#: The script's process stays in its first compile until a worker has begun all others.
WORKERS_FIRST = {7000: until_called(7001)}


def test_workers_compile_the_later_configurations_and_the_script_uses_their_kernels(project):
    ptxas = WatchedPtxas(project, WORKERS_FIRST)
    project.matrix(SM80)
    check = """
kernels = list(marked.fn.device_caches[0][0].values())
assert [str(7000 + n) in kernel.asm["ptx"] and kernel.n_regs > 0 for n, kernel in enumerate(kernels)] == [True] * 4
"""
    project.repro("job", MARKED + check)
    project.pytest(device="sm80")
    (result,) = project.results()
    assert (result["verdict"], result["observation"]["kernels"]) == ("pass", 4)
    calls = ptxas.take_calls()
    script = next(caller for mark, caller, _ in calls if mark == 7000)
    assert any(caller != script for _, caller, _ in calls)
    assert not [mark for mark, caller, _ in calls if (mark, caller) == (7003, script)]
    assert not any(is_running(caller) for _, caller, _ in calls)


def with_every_core_taken(project, run):
    (project.path / "leases").mkdir(exist_ok=True)
    locks = [(project.path / "leases" / f"core.{core}.0.lock").open("w") for core in os.sched_getaffinity(0)]
    for lock in locks:
        fcntl.flock(lock, fcntl.LOCK_EX)
    run()
    for lock in locks:
        lock.close()


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("action", "ending"),
    [
        ("echo 'ptxas fatal : no luck' >&2; exit 255", "PTXASError"),
        ("kill -ABRT $PPID; exit", "SIGABRT"),
        ("exec sleep 600", "hang"),
    ],
)
def test_a_failure_is_the_same_as_with_no_free_core(project, action, ending):
    project.matrix(SM80)
    project.repro("job", MARKED, "[tool.kernrepro]\ntimeout = 15")

    def outcome():
        (result,) = project.results()
        seen = result["observation"]
        stages = sorted(path.name for path in (project.path / "results" / seen["ir"]).rglob("*.*"))
        lines = [re.sub(r"/tmp\w+", "", line) for line in result.get("lines", ())]
        return result["verdict"], seen["ending"], seen["kernel"], seen["config"], seen["kernels"], lines, stages

    ptxas = WatchedPtxas(project, {7002: action, 7003: "exit 1"})
    with_every_core_taken(project, lambda: project.pytest(device="sm80"))
    alone = outcome()
    assert 7003 not in [mark for mark, _, _ in ptxas.take_calls()]
    assert alone[:3] == ("fail", ending, "marked") and alone[3].startswith("MARK=7002")
    ptxas = WatchedPtxas(project, {7000: until_called(7002), 7002: action, 7003: "exit 1"})
    project.pytest(device="sm80")
    assert outcome() == alone
    calls = ptxas.take_calls()
    assert 7003 in [mark for mark, _, _ in calls]
    assert not any(is_running(pid) for _, *pids in calls for pid in pids)


@pytest.mark.heavy
def test_what_the_compiler_prints_reaches_the_log_once_for_each_configuration(project):
    WatchedPtxas(project, WORKERS_FIRST)
    project.matrix(SM80)
    project.repro("job", MARKED + "raise SystemExit(1)")
    project.pytest(device="sm80", env={"NVPTX_ENABLE_DUMP": "1"})
    name = project.results()[0]["observation"]["texts"]["log"]
    log = (project.path / "results" / "texts" / name[:2] / f"{name}.txt").read_text()
    assert re.findall(r" (700\d);", log) == ["7000", "7001", "7002", "7003"]


@pytest.mark.heavy
def test_a_stage_that_the_script_has_replaced_runs_in_its_own_process(project):
    WatchedPtxas(project, {7000: "sleep 3"})
    project.matrix(SM80)
    spy = """
from triton.backends.nvidia.compiler import CUDABackend
seen, make_ptx = [], CUDABackend.make_ptx
CUDABackend.make_ptx = lambda *args: seen.append(1) or make_ptx(*args)
"""
    project.repro("job", spy + MARKED + "assert len(seen) == 4")
    project.pytest(device="sm80")
    assert project.verdicts() == {"job::default[sm80]": "pass"}

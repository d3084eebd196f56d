"""`kernrepro kernels` on real compilers."""

import functools
import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest

from support.project import Project
from support.watched_ptxas import MARKED, WatchedPtxas, is_running, until_called

pytest.importorskip("triton")

SM80 = "sm80: {vendor: nvidia, mode: compile, arch: 80}"
IMPORTS = "import torch\nimport triton\nimport triton.language as tl\n"
#: The kernel's own `static_assert` rules out the first configuration, and `ptxas` rejects the last.
MIXED = f"""{IMPORTS}
@triton.autotune([triton.Config({{"N": n}}, num_warps=2, num_stages=1) for n in (2048, 16, 64)], key=[])
@triton.jit
def tuned(x_ptr, count, unused_ptr, N: tl.constexpr):
    tl.static_assert(N < 1024)
    x = tl.load(x_ptr + tl.arange(0, N))
    if N == 64:
        x = tl.inline_asm_elementwise("no.such.op $0, $1;", "=r,r", [x], dtype=tl.float32, is_pure=True, pack=1)
    tl.store(x_ptr + tl.arange(0, N), x)

@triton.jit
def fill(x_ptr, N: tl.constexpr):
    tl.store(x_ptr + tl.arange(0, N), 1.0)

x = torch.rand(64, device="cuda")
tuned[(1,)](x, 1, None)
for n in (3, 5, 4):
    kernel = fill[(1,)](x[1:], n)
assert x.sum() == 12345
print("registers", kernel.n_regs)
"""
#: With 128 rows it needs more shared memory than sm_86 has, but not more than sm_80.
DOT = f"""{IMPORTS}
@triton.jit
def dot(x_ptr, out_ptr, count, N: tl.constexpr):
    i, k = tl.arange(0, N), tl.arange(0, 64)
    total = tl.zeros((N, N), tl.float32)
    for step in range(count):
        at = x_ptr + step * 8192
        total += tl.dot(tl.load(at + i[:, None] * 64 + k), tl.load(at + 16384 + k[:, None] * N + i))
    tl.store(out_ptr + i[:, None] * N + i, total)

x, out = torch.zeros(1 << 16, device="cuda", dtype=torch.float16), torch.zeros(1 << 16, device="cuda")
"""
TWO_CARDS = f"{SM80}\nsm86: {{vendor: nvidia, mode: compile, arch: 86}}"


def listed(project, *options, device="sm80", command=("python", "job.py")):
    done = project.kernrepro("kernels", f"--device={device}", "--json", *options, "--", *command)
    return done, json.loads(done.stdout)["stacks"]


def statuses(stack, constexpr="N"):
    return [(each["name"], each["constexprs"][constexpr], each["status"]) for each in stack["kernels"]]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("mixed"))
    project.matrix(SM80)
    project.write("job.py", MIXED)
    done, stacks = listed(project, command=("HUB_TOKEN=hunter2-of-ours", "python", "job.py"))
    return project, done, stacks["sm80"]


def test_it_goes_on_past_failures_and_lists_every_variant(mixed):
    _, done, stack = mixed
    assert (done.returncode, stack["gaps"]) == (1, [])
    assert statuses(stack) == [
        *[("tuned", "16", "compiles"), ("tuned", "64", "fails")],
        *[("fill", "3", "fails"), ("fill", "5", "fails"), ("fill", "4", "compiles")],
    ]
    first, last = stack["kernels"][0], stack["kernels"][-1]
    assert (first["num_warps"], first["num_stages"], first["shared"], first["spills"]) == (2, 1, 0, 0)
    assert first["signature"] == {"x_ptr": "*fp32:16"} and last["signature"] == {"x_ptr": "*fp32"}
    assert (first["constexprs"], first["options"]) == ({"count": "1", "unused_ptr": "None", "N": "16"}, {})
    assert f"registers {last['registers']}\n" in done.stderr


def test_failures_are_grouped_by_signature_and_the_largest_group_comes_first(mixed):
    groups = [(group["kernels"], group["variants"], group["error"]) for group in mixed[2]["failures"]]
    assert groups == [
        (["fill"], 2, "CompilationError: arange's range must be a power of 2"),
        (["tuned"], 1, "PTXASError: error : Unknown modifier '.such'"),
    ]


def test_the_inventory_is_kept_in_the_results(mixed):
    project, _, stack = mixed
    (path,) = project.path.glob("results/*.jsonl")
    lines = {line["type"]: line for line in map(json.loads, path.read_text().splitlines())}
    assert (lines["inventory"]["kernels"], lines["build"]["id"]) == (stack["kernels"], stack["build"])


def test_a_secret_that_the_command_assigns_is_not_kept(mixed):
    project, _, stack = mixed
    assert stack["command"] == ["HUB_TOKEN=***", "python", "job.py"]
    assert not any("hunter2" in path.read_text() for path in project.path.glob("results/*.jsonl"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--device=cpu", "--", "python", "job.py"], "runs Triton's interpreter, which compiles nothing"),
        (["--device=sm80"], "there is no command"),
        (["--device=sm80", "--baseline=job.py", "--", "python", "job.py"], "job.py: is no baseline"),
        (["--device=sm80", "--baseline=odd.json", "--", "python", "job.py"], "`status` cannot be 'good'"),
        (["--device=sm80", "--only-new", "--", "python", "job.py"], "give --baseline"),
        (["--device=sm80", "--out=job.py/scripts", "--", "python", "job.py"], "choose another with --out"),
    ],
)
def test_bad_input_is_refused_before_the_command_runs(project, words, message):
    project.matrix(f"{SM80}\ncpu: {{vendor: cpu}}")
    project.write("job.py", "open('ran', 'w')")
    project.write("odd.json", json.dumps({"stacks": {"sm80": {"kernels": [{"name": "k", "status": "good"}]}}}))
    done = project.kernrepro("kernels", *words)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr
    assert not (project.path / "ran").exists()


@pytest.mark.heavy
def test_it_goes_on_after_an_abort_and_a_hang_and_leaves_no_process(project):
    ptxas = WatchedPtxas(project, {7000: "kill -ABRT $PPID; exit", 7002: "exec sleep 600"})
    project.matrix(SM80)
    project.write("job.py", MARKED + "print('went on')")
    done, stacks = listed(project, "--timeout=15")
    found = [(each["status"], each["error"]) for each in stacks["sm80"]["kernels"]]
    assert found == [("fails", "SIGABRT"), ("compiles", ""), ("fails", "hang"), ("compiles", "")]
    assert (done.returncode, stacks["sm80"]["gaps"]) == (1, []) and "went on" in done.stderr
    assert re.search(r"sm80: \d of 4 variants asked for so far, in \d+ s; the rest of those may take", done.stderr)
    assert not any(is_running(pid) for _, *pids in ptxas.take_calls() for pid in pids)


@pytest.mark.heavy
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_kernels_without_an_autotuner_compile_side_by_side(project):
    WatchedPtxas(project, {7000: f"{until_called(7001)}; grep -q ^7001 {{log}} || exit 1"})
    project.matrix(SM80)
    launches = "for n in range(2):\n    marked.fn[(1,)](torch.zeros(1, device='cuda', dtype=torch.int32), 7000 + n)"
    project.write("job.py", MARKED.rpartition("marked[")[0] + launches)
    done, stacks = listed(project)
    assert done.returncode == 0 and len(stacks["sm80"]["kernels"]) == 2


@pytest.mark.heavy
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_the_variant_that_the_command_waits_for_starts_while_earlier_ones_have_all_cores(project):
    WatchedPtxas(project, dict.fromkeys((7000, 7001), f"{until_called(7009)}; grep -q ^7009 {{log}} || exit 1"))
    project.matrix(SM80)
    project.write("job.py", MARKED + "marked.fn[(1,)](torch.zeros(1, device='cuda', dtype=torch.int32), 7009)")
    two_cores = functools.partial(os.sched_setaffinity, 0, sorted(os.sched_getaffinity(0))[:2])
    assert project.kernrepro("kernels", "--device=sm80", "--", "python", "job.py", preexec_fn=two_cores).returncode == 0


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("script", "variants", "gap"),
    [
        (MARKED + "import os; os.abort()", 4, "The command ended with SIGABRT"),
        ("import torch, triton", 0, "The command compiled no Triton kernel."),
    ],
    ids=["dies", "compiles nothing"],
)
def test_a_partial_list_says_so_in_every_form(project, script, variants, gap):
    project.matrix(SM80)
    project.write("job.py", script)
    done, stacks = listed(project)
    assert done.returncode == 2 and gap in stacks["sm80"]["gaps"][0] and gap in done.stderr
    assert len(stacks["sm80"]["kernels"]) <= variants
    for form in ([], ["--markdown"]):
        done = project.kernrepro("kernels", "--device=sm80", *form, "--", "python", "job.py")
        assert done.returncode == 2 and f"The list is not whole. {gap}" in done.stdout


def test_a_thread_that_died_is_a_gap_though_the_command_succeeds(project):
    project.matrix(SM80)
    project.write("job.py", "import threading; threading.Thread(target=lambda: 1 / 0).start()")
    done, stacks = listed(project)
    assert done.returncode == 2 and "An exception ended one of the command's threads" in stacks["sm80"]["gaps"][0]


@pytest.mark.heavy
def test_ctrl_c_prints_what_is_known_and_leaves_no_process(project):
    ptxas = WatchedPtxas(project, {7000: "exec sleep 600"})
    project.matrix(SM80)
    project.write("job.py", MARKED)
    words = [sys.executable, "-m", "pytest_kernrepro", "kernels", "--device=sm80", "--", "python", "job.py"]
    options = {"cwd": project.path, "env": project.env, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, start_new_session=True, **options) as running:
        while "7000" not in (project.path / "ptxas.log").read_text() and running.poll() is None:
            time.sleep(0.1)
        os.killpg(running.pid, signal.SIGINT)
        output = running.communicate(timeout=60)[0]
    assert running.returncode == 130 and "The list is not whole" in output and "fails" not in output
    assert not any(is_running(pid) for _, *pids in ptxas.take_calls() for pid in pids)


@pytest.mark.heavy
def test_a_variant_that_is_too_large_fails_only_where_the_command_has_no_other(project):
    project.matrix(TWO_CARDS)
    launches = """
configs = [triton.Config({"N": n}, num_warps=8, num_stages=5) for n in (128, 16)]
tuned = triton.autotune(configs, key=[])(dot)
tuned[(1,)](x, out, 3)
print("best", tuned.best_config.kwargs["N"])

def with_a_fallback():
    try:
        dot[(1,)](x, out, 16, 128, num_warps=8, num_stages=5)
    except triton.OutOfResources:
        dot[(1,)](x, out, 16, 32)

with_a_fallback()
"""
    project.write("job.py", DOT + launches)
    done, stacks = listed(project, device="sm80,sm86")
    assert done.returncode == 0 and re.findall(r"best (\d+)", done.stderr) == ["128", "16"]
    assert {each["status"] for each in stacks["sm80"]["kernels"]} == {"compiles"}
    too_large = ("dot", "128", "out of resources")
    assert statuses(stacks["sm86"]) == [too_large, ("dot", "16", "compiles"), too_large, ("dot", "32", "compiles")]
    assert statuses(listed(project, "--configs=first")[1]["sm80"]) == [("dot", "128", "compiles")] * 2

    project.write("job.py", DOT + "dot[(1,)](x, out, 3, 128, num_warps=8, num_stages=5)")
    done = project.kernrepro("kernels", "--device=sm80,sm86", "--", "python", "job.py")
    assert done.returncode == 1 and "sm86: 1 variant with OutOfResources" in done.stdout
    differences = done.stdout.partition("What differs between the stacks")[2]
    assert re.findall(r"dot +(\w+) +1 +0 +(\d)", differences) == [("sm80", "0"), ("sm86", "1")]


@pytest.mark.heavy
def test_markdown_shows_only_what_is_worse_than_in_the_baseline(project):
    project.matrix(TWO_CARDS)
    unchanged = MIXED.partition("for n in (3")[0]
    project.write("job.py", unchanged + DOT + "dot[(1,)](x, out, 3, 16)")
    project.write("main.json", listed(project, device="sm86")[0].stdout)
    worse = """
dot[(1,)](x, out, 3, 16)
dot[(1,)](x, out, 3, 128, num_warps=8, num_stages=5)
dot[(1,)](x, out, 3, 64, maxnreg=32)
fill[(1,)](out, 3)
"""
    project.write("job.py", unchanged + DOT + worse)
    done = project.kernrepro("kernels", "--device=sm86", "--baseline=main.json", "--markdown", "--", "python", "job.py")
    rows = re.findall(r"^\| (\w+) \| (newly [a-z ]+) \| 1 \|", done.stdout, re.MULTILINE)
    assert rows == [("fill", "newly fails"), ("dot", "newly out of resources"), ("dot", "newly spills")]
    assert done.returncode == 1 and "tuned" not in done.stdout


@pytest.mark.heavy
def test_out_gets_one_reproducer_for_each_group(project):
    project.matrix(SM80)
    project.write("job.py", MIXED)
    scripts = [group["reproducer"] for group in listed(project, "--out=repros")[1]["sm80"]["failures"]]
    assert [(each["path"], each["reproduced"]) for each in scripts] == [
        ("repros/fill.py", True),
        ("repros/tuned.py", True),
    ]
    project.pytest(device="sm80")
    assert project.verdicts() == {"fill::default[sm80]": "xfail", "tuned::default[sm80]": "xfail"}


@pytest.mark.heavy
def test_a_suite_under_xdist_lists_each_variant_once_and_goes_on_where_a_binary_is_needed(project):
    project.matrix(SM80)
    project.write("pytest.ini", "[pytest]")
    tests = """
import pytest

@pytest.mark.parametrize("n", [4, 8, 4, 8])
def test_fill(n):
    x = torch.zeros(n, device="cuda")
    fill[(1,)](x, n)
    torch.testing.assert_close(x, torch.ones_like(x))

def test_an_expected_rejection():
    with pytest.raises(triton.CompilationError):
        fill[(1,)](torch.zeros(8, device="cuda"), 7)

def test_compiled_directly():
    kernel = triton.compile(triton.compiler.ASTSource(fill, {"x_ptr": "*fp32", "N": "constexpr"}, {"N": 3}))
    kernel[1, 1, 1](torch.zeros(8, device="cuda"), 3)
"""
    project.write("test_fill.py", MIXED.partition("x = torch.rand")[0] + tests)
    done, stacks = listed(project, command=("pytest", "-n2", "test_fill.py"))
    assert "6 passed" in done.stderr and stacks["sm80"]["gaps"] == []
    assert sorted(statuses(stacks["sm80"])) == [
        ("fill", "3", "fails"),
        ("fill", "4", "compiles"),
        ("fill", "8", "compiles"),
    ]


@pytest.mark.heavy
def test_a_test_that_needs_a_real_device_is_a_gap_and_the_suite_goes_on(project):
    project.matrix(SM80)
    project.write("pytest.ini", "[pytest]")
    tests = """
def test_graph():
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        pass

def test_fill():
    fill[(1,)](torch.zeros(4, device="cuda"), 4)
"""
    project.write("test_fill.py", MIXED.partition("x = torch.rand")[0] + tests)
    done, stacks = listed(project, command=("pytest", "test_fill.py"))
    assert (done.returncode, statuses(stacks["sm80"])) == (2, [("fill", "4", "compiles")])
    (gap,) = stacks["sm80"]["gaps"]
    assert "1 passed, 1 skipped" in done.stderr and "graph" in gap


@pytest.mark.heavy
def test_a_real_abort_is_one_failure_and_variants_are_the_same_in_other_releases(project, mixed):
    project.matrix("old: {vendor: nvidia, mode: compile, arch: 90, packages: [triton==3.2.0]}")
    scan = """
@triton.jit
def scan(x_ptr, N: tl.constexpr):
    tl.store(x_ptr + tl.arange(0, N), tl.cumsum(tl.load(x_ptr + tl.arange(0, N)), 0))

scan[(1,)](torch.rand(2048, device="cuda"), 2048, num_ctas=2)
"""
    project.write("job.py", IMPORTS + scan + MIXED)
    aborted, *others = listed(project, device="old")[1]["old"]["kernels"]
    assert aborted["error"].startswith("SIGABRT: Assertion `numScanBlocks") and aborted["options"] == {"num_ctas": "2"}
    facts = ("name", "status", "signature", "constexprs", "options", "num_warps", "num_stages")
    assert [[each[fact] for fact in facts] for each in others] == [
        [each[fact] for fact in facts] for each in mixed[2]["kernels"]
    ]


@pytest.mark.heavy
def test_on_a_card_it_lists_the_kernels_up_to_the_failure_that_ends_the_command(project, nvidia_card):
    project.matrix("card: {vendor: nvidia}")
    project.write("job.py", MIXED)
    done, stacks = listed(project, device="card")
    assert statuses(stacks["card"]) == [("tuned", "16", "compiles"), ("tuned", "64", "fails"), ("fill", "3", "fails")]
    assert done.returncode == 1 and stacks["card"]["kernels"][0]["registers"] > 0 and stacks["card"]["gaps"]

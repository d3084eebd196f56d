"""`kernrepro capture --kernel` in Triton's interpreter. An edit of a kernel stands for another stack."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from pytest_kernrepro import vendors
from support import far_sides
from support.project import Project

heavy = pytest.mark.heavy

JOB = Path(__file__).with_name("recorded_job.py")
TO_TF32 = "({}.to(tl.int32, bitcast=True) & -8192).to(tl.float32, bitcast=True)"
JUST_AS_RIGHT = {
    "softmax": ("tl.exp(values - tl.max(values, 0))", "tl.exp2((values - tl.max(values, 0)) * 1.44269504)"),
    "scale_in_place": ("tl.load(at) * factor", "tl.load(at) * (factor - 1) + tl.load(at)"),
    "column_sums": ("tl.program_id(0)", "tl.program_id(0) * 37 % 64"),
    "enqueue": ("tl.program_id(0)", "15 - tl.program_id(0)"),
    "logarithm": ("tl.log(values)", "tl.log2(tl.where(tl.abs(values) < 1.18e-38, 0, values)) * 0.69314718"),
    "product": ("tl.dot(left, right)", f"tl.dot({TO_TF32.format('left')}, {TO_TF32.format('right')})"),
    "descend": ("rate * tl.load(gradient + at)", "(rate * tl.load(gradient + at)).to(tl.float16)"),
    "last_one_sums": ("tl.program_id(0)", "3 - tl.program_id(0)"),
}
#: For each kernel, an edit and what the failure must say.
WRONG = {
    "softmax": ("0), columns < n", "0), columns < n - 2", r"out: 16 of 400 .*\[0:8, 48:50\]"),
    "scale_in_place": ("* factor", "* factor * 1.01", r"x: \d+ of 64 values differ"),
    "add_views": ("total)\n", "total)\n    tl.store(left - 1, 7.0)\n", r"the rest of \w+: 1 of 98"),
    "column_sums": ("row * 16 + at))", "row * 16 + at, row * 16 + at != 99, 0))", r"\[3:4\]"),
    "enqueue": ("1), value)", "1), value * 1.001)", r"sorted\(slots\)"),
    "logarithm": ("tl.log(values)", "tl.log(tl.abs(values))", r"at \[0\] \(got 0, recorded nan"),
    "product": ("tl.dot(left, right)", "tl.dot(left, right) * 1.01", r"out: \d+ of 1024"),
    "large_ids": ("(1 << 60))", "(1 << 60), tl.arange(0, N) != 5)", r"out: 1 of 16 values differ, within \[5:6\]"),
    "descend": ("- rate * tl.load(gradient + at)", "", r"weights: \d+ of 1024"),
    "last_one_sums": ("tl.store(parts + part,", "tl.store(parts + 3 - part,", r"parts: 4 of 4"),
}  # fmt: skip
KERNELS = list(WRONG)
COPY = """
import torch, triton, triton.language as tl

@triton.jit
def copy(source, target, step):
    at = tl.arange(0, 8)
    tl.store(target + at, tl.load(source + at) + step)

def launch(size=8, step=0.5):
    copy[(1,)](torch.rand(size), torch.empty(8), step)
"""


def capture(project, job, *options):
    return project.kernrepro("capture", *(options or ("--device=cpu", "--kernel=*")), "--", "python", job)


def listed(project):
    return json.loads((project.path / "captured/capture.json").read_text())["reproducers"]


def edit(project, kernel, old, new):
    [path] = (project.path / "captured").glob(f"*_{kernel}.py")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def verdicts(project):
    return {re.sub(r".*\d{3}_", "", result["repro"]): result["verdict"] for result in project.results()}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("recording"))
    assert capture(project, JOB).returncode == 0
    return project.path / "captured"


@pytest.fixture
def recorded(project, recording):
    shutil.copytree(recording, project.path / "captured")
    return project


def test_a_recording_fails_at_the_kernel_that_differs_and_says_where(project):
    done = capture(project, JOB, "--device=cpu", "--kernel=soft*", "--kernel=add_views")
    assert done.returncode == 0 and "come from Triton's interpreter" in done.stderr
    assert [(each["path"], each["reproduced"]) for each in listed(project)] == [
        ("001_softmax.py", None),
        ("002_add_views.py", None),
    ]
    edit(project, "softmax", *WRONG["softmax"][:2])
    done = project.kernrepro("run", "captured", "--device=cpu")
    assert verdicts(project) == {"softmax": "fail", "add_views": "pass"}
    assert re.search(WRONG["softmax"][2], done.stdout)
    assert "softmax differs from its recording from Triton's interpreter" in done.stdout


@heavy
def test_each_distinct_launch_gets_one_script_in_launch_order(recorded):
    assert [each["kernel"] for each in listed(recorded)] == KERNELS
    assert [each["path"] for each in listed(recorded)] == sorted(each["path"] for each in listed(recorded))


@heavy
def test_kernels_that_round_or_order_differently_pass(recorded):
    for kernel, change in JUST_AS_RIGHT.items():
        edit(recorded, kernel, *change)
    recorded.kernrepro("run", "captured", "--device=cpu")
    assert verdicts(recorded) == dict.fromkeys(KERNELS, "pass")


@heavy
def test_kernels_that_are_slightly_wrong_fail_in_launch_order(recorded):
    for kernel, (old, new, _) in WRONG.items():
        edit(recorded, kernel, old, new)
    done = recorded.kernrepro("run", "captured", "--device=cpu")
    said = re.findall(r"AssertionError: (\w+) differs from its recording.*\n(.*)", done.stdout)
    assert [kernel for kernel, _ in said] == KERNELS
    assert [kernel for kernel, line in said if not re.search(WRONG[kernel][2], line)] == []


@heavy
def test_a_recording_of_a_library_replays_without_it(project, root):
    project.matrix("""
        cpu: {vendor: cpu}
        library: {vendor: cpu, packages: [liger-kernel==0.8.5]}
    """)
    capture(project, root / "tests/guest/libraries/liger_mlp.py", "--device=library", "--kernel=*")
    edit(project, "swiglu_backward_kernel", "(1 - sig_a)", "(1.02 - sig_a)")
    project.kernrepro("run", "captured", "--device=cpu")
    found = verdicts(project)
    assert found.pop("swiglu_backward_kernel") == "fail" and list(found.values()) == ["pass"] * 4


@heavy
@pytest.mark.skipif(vendors.present() is None, reason="Inductor runs its Triton kernels only on an accelerator")
def test_inductors_kernels_are_recorded(project):
    job = "import os, torch\nx = torch.randn(40, 96, device=os.environ['KERNREPRO_DEVICE'])\n"
    job += "step = torch.compile(lambda x: (x * 2).softmax(-1))\nstep(x), step(x)\n"
    device = f"--device={vendors.present()}"
    capture(project, project.write("job.py", job), device, "--kernel=triton_*")
    project.kernrepro("run", "captured", device)
    assert list(verdicts(project).values()) == ["pass"]


@heavy
def test_a_dot_that_asks_for_all_digits_may_not_use_tf32(project):
    project.write(
        "job.py", JOB.read_text().replace("tl.dot(left, right)", 'tl.dot(left, right, input_precision="ieee")')
    )
    capture(project, "job.py", "--device=cpu", "--kernel=product")
    edit(project, "product", "tl.dot(left,", f"tl.dot({TO_TF32.format('left')},")
    project.kernrepro("run", "captured", "--device=cpu")
    assert verdicts(project) == {"product": "fail"}


@heavy
def test_memory_that_a_kernel_reads_keeps_its_values_even_if_nan_would_do_here(project):
    running = "tl.where(tl.load(target + at) > step, tl.load(target + at), step)"
    launch = "copy[(1,)](torch.rand(8), torch.full((8,), -1e9), 0.5)\n"
    capture(project, project.write("job.py", COPY.replace("tl.load(source + at) + step", running) + launch))
    edit(project, "copy", running, "tl.where(tl.load(target + at) <= step, step, tl.load(target + at))")
    project.kernrepro("run", "captured", "--device=cpu")
    assert verdicts(project) == {"copy": "pass"}


@heavy
def test_a_compile_stack_compiles_a_recording_and_cannot_make_one(recorded):
    recorded.matrix("sm90: {vendor: nvidia, mode: compile, arch: 90}")
    recorded.kernrepro("run", "captured", "--device=sm90")
    assert verdicts(recorded) == dict.fromkeys(KERNELS, "pass")
    done = capture(recorded, JOB, "--device=sm90", "--kernel=*")
    assert done.returncode == 2 and "has no values to record" in done.stderr


@heavy
def test_a_report_and_the_corpus_get_the_data_byte_for_byte(recorded):
    edit(recorded, "softmax", *WRONG["softmax"][:2])
    recorded.kernrepro("report", "captured/001_softmax.py", "--device=cpu", "--out=report")
    recorded.kernrepro("add", "captured/001_softmax.py", "--device=cpu", "--name=softmax")
    original, *copies = (
        {path.name: path.read_bytes() for path in (recorded.path / folder / "_001_softmax").iterdir()}
        for folder in ("captured", "report", "repros")
    )
    assert len(original) == 4 and copies == [original, original]


@heavy
def test_data_comes_from_and_goes_to_a_machine_that_shares_no_files(project):
    with far_sides.ssh(project.path) as far:
        project.matrix(f"far: {json.dumps({'vendor': 'cpu', 'launcher': far.launcher, 'python': sys.executable})}")
        project.env.update(far.env)
        capture(project, JOB, "--device=far", "--kernel=softmax", "--kernel=product")
        edit(project, "product", *WRONG["product"][:2])
        project.kernrepro("run", "captured", "--device=far")
    assert verdicts(project) == {"softmax": "pass", "product": "fail"}


@heavy
def test_ranks_share_a_recording_and_a_second_one_replaces_nothing(project):
    project.write("job.py", COPY + "import os\nchild = os.fork()\nlaunch()\nchild and os.wait()\n")
    capture(project, "job.py")
    capture(project, "job.py")
    assert sorted(path.name for path in project.path.glob("captured/*.py")) == ["001_copy.py", "002_copy.py"]


@heavy
def test_launches_past_a_limit_are_left_out_and_the_job_goes_on(project):
    launches = "launch(14 << 20)\nfor step in range(100):\n    launch(step=step / 2)\nprint('done')\n"
    done = capture(project, project.write("job.py", COPY + launches))
    assert (done.returncode, done.stdout, len(listed(project))) == (0, "done\n", 4)
    assert "more than the limit of 48 MiB" in done.stderr and "differs only in numbers from 4" in done.stderr


@heavy
def test_a_disk_that_takes_no_more_ends_the_recording_and_not_the_job(project):
    full = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))\n"
    done = capture(project, project.write("job.py", f"{COPY}launch()\n{full}launch(1 << 20)\nlaunch(9)\nprint('done')"))
    assert (done.returncode, done.stdout, len(listed(project))) == (0, "done\n", 1)
    assert "the recording ended at a launch of copy: its data could not be written (File too large)" in done.stderr


@heavy
def test_a_folder_that_fills_up_keeps_the_scripts_that_fit(project):
    project.write("job.py", COPY + "for size in (8, 1 << 20, 9, 10, 11):\n    launch(size)\n")
    (project.path / "small").mkdir()
    in_small_disk = [far_sides.program("unshare"), "-rm", "sh", "-ec", 'mount -t tmpfs -o size=1m none small; "$@"', ""]
    if project.run(*in_small_disk, "true").returncode:
        pytest.skip("no file system can be mounted here")
    options = ["capture", "--device=cpu", "--kernel=*", "--out=small", "--", "python", "job.py"]
    done = project.run(*in_small_disk, sys.executable, "-m", "pytest_kernrepro", *options)
    assert done.returncode == 0 and "small/001_copy.py" in done.stderr
    assert "ended at a launch of copy: the disk that holds --out or TMPDIR is full" in done.stderr


@heavy
def test_a_launch_that_reads_through_a_table_of_addresses_gets_no_script(project):
    indirect = COPY.replace("tl.load(source + at)", "tl.load(tl.load(source).to(tl.pointer_type(tl.float32)) + at)")
    launch = "x = torch.rand(8)\ncopy[(1,)](torch.tensor([x.data_ptr()]), torch.empty(8), 0.5)\n"
    done = capture(project, project.write("job.py", indirect + launch))
    assert "a launch of copy is left out: by itself it does not give the job's results" in done.stderr
    assert done.returncode == 0 and not list(project.path.glob("captured/*.py"))


@heavy
def test_a_glob_that_matches_nothing_lists_the_kernels(project):
    done = capture(project, project.write("job.py", COPY + "launch()"), "--device=cpu", "--kernel=paste")
    assert "no kernel matches 'paste': the job launched copy" in done.stderr
    assert not (project.path / "captured").exists()

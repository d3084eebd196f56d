"""`kernrepro report`: what the post says, what it must not say, and that its script fails."""

import json
import os
import re
import sys

import pytest

from pytest_kernrepro.engine.scrub import Scrubber
from pytest_kernrepro.tools.report.device import on_device

HEADER = """
    [tool.kernrepro]
    title = "A torn <b>tile</b> @everyone"
    [tool.kernrepro.cases]
    wide = { args = ["--wide"], env = { TILING = "on" } }
    narrow = { env = { TILING = "on" }, role = "control" }
    untiled = { args = ["--wide"], role = "workaround" }
    useless = { args = ["--wide", "--slow"], env = { TILING = "on" }, role = "workaround" }
    [[tool.kernrepro.xfail]]
    match = "tile is torn"
    """
BODY = '''\
    """A docstring."""
    from __future__ import annotations
    import os, sys
    import _shapes
    if "--wide" in sys.argv and os.environ.get("TILING") and os.environ.get("TRITON_ERA") == "old":
        print("```", os.environ["HOME"] + "/x", "by", os.environ.get("USER"), "on", os.uname().nodename)
        print("key", os.environ.get("SERVICE_TOKEN"), "/home/colleague/data", "colleague", "\\x1b[31mred")
        raise ValueError(_shapes.WHY)
    '''
STACKS = "old: {vendor: cpu, env: {TRITON_ERA: old}}\nnew: {vendor: cpu, env: {TRITON_ERA: new}}"


@pytest.fixture
def torn(project):
    project.matrix(STACKS)
    project.repro("tile", BODY, HEADER)
    project.write("repros/_shapes.py", "WHY = 'the tile is torn'\n")
    project.write("repros/_unrelated.py", "")
    (project.path / "homes" / "wmarlowe").mkdir(parents=True)
    project.env.update(HOME=str(project.path / "homes" / "wmarlowe"), USER="wmarlowe", SERVICE_TOKEN="hunter2hunter2")
    return project


def test_the_github_report(torn):
    torn.pytest("-k", "wide", device="old,new")
    assert torn.kernrepro("report", "tile", "--template=github", "--out=out").returncode == 0
    out = torn.path / "out"
    assert sorted(path.name for path in out.iterdir()) == [
        "_shapes.py",
        "build.json",
        "github.md",
        "log.txt",
        "tile.py",
    ]
    post = (out / "github.md").read_text()
    assert "ValueError: the tile is torn" in post and "<b>" not in post.partition("```")[0]
    assert "`REPRO_CASE=narrow python tile.py` (narrow): passes" in post
    assert "(untiled): passes the script's checks" in post and "(useless): fails too, with ValueError" in post
    assert re.search(r"- Fails: cpu interpreter.*\n- Passes: cpu interpreter.*\(build \w+\)\n", post)
    assert json.loads((out / "build.json").read_text())["switches"] == {"TRITON_ERA": "old"}

    everything = "".join(path.read_text() for path in out.iterdir())
    assert [word for word in ("wmarlowe", "colleague", "hunter2", str(torn.path), "\x1b") if word in everything] == []
    assert " by user on " in everything

    alone = torn.run(sys.executable, "tile.py", cwd=out)
    assert alone.returncode == 1
    assert re.search(r'tile.py", (line \d+)', alone.stderr)[1] in (out / "log.txt").read_text()
    assert torn.run(sys.executable, "tile.py", cwd=out, env={"REPRO_CASE": "untiled"}).returncode == 0

    again = torn.kernrepro("report", "tile", "--out=out")
    assert again.returncode == 2 and "may hold your edits" in again.stderr


def test_another_failure_is_not_posted_under_the_known_bugs_title(torn):
    torn.write("repros/_shapes.py", "WHY = 'the warp is bent'\n")
    assert torn.kernrepro("report", "tile", "--out=out", "--device=old").returncode == 0
    assert (torn.path / "out" / "github.md").read_text().startswith("# tile: ")


def test_the_metax_form_keeps_its_order_and_marks_what_is_unknown(torn):
    assert torn.kernrepro("report", "repros/tile.py", "--template=metax", "--out=out", "--device=old").returncode == 0
    post = (torn.path / "out" / "metax.md").read_text()
    fields = ["服务器厂家", "GPU型号", "内核版本", "CPU虚拟化", "mx-smi", "docker info", "镜像版本", "启动容器命令"]
    places = [post.index(field) for field in [*fields, "容器内执行命令", "问题现象"]]
    assert places == sorted(places)
    for field in ("GPU型号", "mx-smi回显", "docker info回显", "镜像版本", "启动容器命令"):
        assert f"{field}**：【待填写" in post
    assert os.uname().release in post.replace("\\", "") and "log.txt" in post and "不代表任何加速卡" in post


@pytest.mark.heavy
def test_a_stack_that_is_out_of_reach_is_reported_from_its_record(torn):
    torn.pytest(device="old")
    torn.matrix("old: {vendor: cpu, python: /nowhere/python}")
    done = torn.kernrepro("report", "tile", "--out=out")
    assert done.returncode == 0 and "using the failure recorded on old" in done.stderr
    post = (torn.path / "out" / "github.md").read_text()
    assert "from a run recorded at" in post and "(narrow): passes" in post
    assert "tile is torn" in torn.run(sys.executable, "tile.py", cwd=torn.path / "out").stderr


@pytest.mark.heavy
def test_a_compile_only_report_has_the_ir_and_a_way_to_repeat_it(project, root):
    project.matrix("sm80: {vendor: nvidia, mode: compile, arch: 80}")
    script = root / "repros" / "nvidia" / "ptxas_cg_evict_last.py"
    assert project.kernrepro("report", script, "--device=sm80", "--out=out").returncode == 0
    out = project.path / "out"
    post = (out / "github.md").read_text()
    assert "no kernel was run" in post and "evict_last" in next(out.glob("ir/*/*.ptx")).read_text()
    command = re.search(r"^kernrepro (run .*)", post, re.MULTILINE)[1]
    assert "1 xfail" in project.kernrepro(*command.split(), cwd=out).stdout


@pytest.mark.heavy
@pytest.mark.heavy
def test_a_fork_of_triton_is_reported_with_its_own_version_and_not_the_one_that_it_hides(project, root):
    script = root / "repros" / "ascend" / "where_of_pointers.py"
    options = [f"--matrix={root / 'matrix.yaml'}", "--device=ascend-triton", "--out=out"]
    assert project.kernrepro("report", script, *options).returncode == 0
    assert re.findall(r"`triton ([\d.]+)`", (project.path / "out" / "github.md").read_text()) == ["3.2.0"]


def test_a_script_that_says_cuda_fails_alike_without_us(project):
    project.repro("plain", "import torch\nraise ValueError(f\"torn on {torch.ones(1, device='cuda').device}\")")
    assert "warning" not in project.kernrepro("report", "plain", "--out=plain").stderr
    assert "ValueError: torn on cpu" in project.run(sys.executable, "plain.py", cwd=project.path / "plain").stderr


@pytest.mark.heavy
def test_a_device_that_cannot_be_written_in_is_named_in_the_post(project):
    project.repro("odd", 'import torch\nwhere = ["cuda"]\ntorch.ones(1, device=where[0])\nraise ValueError("torn")')
    assert "warning" in project.kernrepro("report", "odd", "--out=out").stderr
    assert 'it means `"cpu"`' in (project.path / "out" / "github.md").read_text()


def test_the_device_is_written_in_where_one_is_meant():
    source = """\
import torch{}
DEVICE = "{d}" if torch.{d}.is_available() else "cpu"  # 中文 "cuda"
def make(n, device="{d}", backend="cuda"):
    return f("é", torch.ones(n, device="{d}:1").to("{d}"), x.{}.{}, GPUTarget("cuda"), backend == "cuda")
"""
    before = source.format("", "cuda()", "cuda()", d="cuda")
    assert on_device(before, "npu", "torch_npu") == source.format(", torch_npu", *['to("npu")'] * 2, d="npu")


def test_a_setting_that_cannot_be_written_in_goes_into_the_command(project):
    header = '[tool.kernrepro.cases]\nfast = { env = { PYTHONOPTIMIZE = "1" } }'
    project.repro("flags", "import sys\nif sys.flags.optimize: sys.exit('a.ll:1: error: optimised')", header)
    assert "warning" in project.kernrepro("report", "flags", "--out=out").stderr
    post = (project.path / "out" / "github.md").read_text()
    assert post.startswith("# flags: optimised\n") and "PYTHONOPTIMIZE=1 python flags.py" in post


@pytest.mark.parametrize(
    ("body", "arguments", "said"),
    [
        ("pass", ["bug", "--out=out"], "does not fail on cpu"),
        ("raise MemoryError", ["bug", "--out=out"], "shows no bug"),
        ("1 / 0", ["bgu", "--out=out"], "did you mean 'bug'"),
        ("1 / 0", ["bug", "--out=repros"], "is not empty"),
    ],
)
def test_refusals_write_nothing(project, body, arguments, said):
    project.repro("bug", body)
    done = project.kernrepro("report", "--device=cpu", *arguments)
    assert done.returncode == 2 and said in done.stderr
    assert not (project.path / "out").exists() and os.listdir(project.path / "repros") == ["bug.py"]


def test_the_scrubber_takes_names_and_leaves_code_and_versions():
    machine = {"users": ["li", "root", "jdoe"], "homes": ["/data/people/li"], "hosts": ["gpu-07.lab.example.com"]}
    scrub = Scrubber([machine], [{"CI_JOB_TOKEN": "abcdef123456"}], ["(base) root@a1b2c3d4:~# python x.py"])
    private = {
        "/data/people/li/x.py": "/home/user/x.py",
        "/tmp/torchinductor_li/a /tmp/torchinductor_jdoe": "/tmp/torchinductor_user/a /tmp/torchinductor_user",
        "gpu-07.lab.example.com gpu-07:4242 a1b2c3d4": "host host:4242 host",
        "mail j.doe@example.org": "mail user@host",
        "tcp://10.1.2.3:29500 192.168.0.7": "tcp://host:29500 host",
        "abcdef123456 https://me:pw@example.org/x": "*** https://***@host/x",
        r"pypi.example.com gpu-09\.lab\.example\.com example.community": "host host example.community",
        "MASTER_ADDR=10.2.3.4 eth0:10.2.3.4<0> ('10.2.3.4', 29500)": "MASTER_ADDR=host eth0:host<0> ('host', 29500)",
        "[fe80::1ff:fe23:4567:890a]:29500": "[host]:29500",
        'API_KEY = "s3cr3t-value" password=letmein99': 'API_KEY = "***" password=***',
    }
    assert {text: scrub(text) for text in private} == private
    ordinary = "xs@self.weight + qq@kk.T  # the square root of li, MACA 3.5.3.18, cuDNN 10.3.0.86, NUM_TOKEN=131072"
    assert scrub(ordinary) == ordinary

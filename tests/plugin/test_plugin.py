"""The plugin as pytest's users meet it: selection, options, neighbours, and staying out of the way."""

import gzip
import json
import os
import subprocess
import sys

import pytest

from support.fake_hardware import Machine
from support.scripts import OWNS_DEVICE

ALIAS = """
    from pathlib import Path
    from pytest_kernrepro.plugin import add_device_option

    def pytest_addoption(parser):
        add_device_option(parser, matrix=Path(__file__).parent / "matrix.yaml")
"""


def ids(done):
    return [line for line in done.stdout.splitlines() if "::" in line]


def last_line(project):
    newest = max((project.path / "results").glob("*.jsonl"), key=lambda path: path.stat().st_mtime_ns)
    return json.loads(newest.read_text().splitlines()[-1])


@pytest.fixture
def corpus(project):
    project.matrix("a: {vendor: cpu, tags: [nightly]}\nb: {vendor: cpu, env: {BROKEN: 1}}")
    cases = '[tool.kernrepro.cases]\nkernel = {}\neager = { role = "workaround" }'
    project.repro("x/one", "import os; assert not os.environ.get('BROKEN')", cases)
    project.repro("build/two", "pass")
    return project


def test_collection_imports_nothing_and_starts_no_stack(project):
    trap = f"open({str(project.path / 'ran')!r}, 'w')"
    project.matrix(f"cpu: {{vendor: cpu, setup: 'touch {project.path}/ran'}}")
    for name in ("test_one", "_helper", "_private/two", "dist/three"):
        project.repro(name, trap)
    listed = project.pytest("--collect-only", "-q", "--doctest-modules", "repros", "repros/test_one.py")
    assert ids(listed) == ["repros/dist/three.py::default[cpu]", "repros/test_one.py::default[cpu]"]
    assert project.pytest("--setup-plan").returncode == 0
    assert not (project.path / "ran").exists() and not (project.path / "results").exists()


@pytest.mark.heavy
def test_an_odd_file_is_one_verdict(project):
    project.repro("__init__", f"open({str(project.path / 'ran')!r}, 'w')")
    project.repro("sound", "pass")
    gbk = os.fsdecode("测".encode("gbk"))
    project.repro(f"{gbk}/{gbk}", "exit(77)")
    for name, target in {"dangling.py": "gone.py", "_private.py": "gone.py", "itself.py": "itself.py"}.items():
        (project.path / "repros" / name).symlink_to(target)
    (project.path / "repros/loop").symlink_to(".")
    done = project.pytest("-n", "1", "--junitxml=junit.xml")
    assert done.returncode == 1 and "dangling.py: there is no such file" in done.stdout
    assert project.verdicts() == {
        **{f"{name}::header[cpu]": "error" for name in ("__init__", "dangling", "itself")},
        "sound::default[cpu]": "pass",
        f"{gbk}/{gbk}::default[cpu]": "skip",
    }
    assert not (project.path / "ran").exists()


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["-k", "one and not eager"], ["x/one.py::kernel[a]", "x/one.py::kernel[b]"]),
        (["-m", "workaround and nightly"], ["x/one.py::eager[a]"]),
        (["repros/x/one.py::eager[b]"], ["x/one.py::eager[b]"]),
    ],
)
def test_selection(corpus, args, expected):
    listed = corpus.pytest("--collect-only", "-q", "--strict-markers", *args, device="a,b")
    assert ids(listed) == [f"repros/{name}" for name in expected]


@pytest.mark.heavy
def test_whole_and_partial_runs_and_last_failed(corpus):
    done = corpus.pytest(device="*")
    assert [line.split()[:2] for line in done.stdout.splitlines() if line.startswith("kernrepro ")] == [
        ["kernrepro", "a:"],
        ["kernrepro", "b:"],
    ]
    assert ["x/one", "pass", "fail"] in [line.split() for line in done.stdout.splitlines()]
    assert last_line(corpus)["whole"]
    corpus.pytest("--lf", device="*")
    assert corpus.verdicts() == {"x/one::kernel[b]": "fail", "x/one::eager[b]": "fail"}
    assert not last_line(corpus)["whole"]
    corpus.pytest("-x", device="b")
    assert list(corpus.verdicts().values()) == ["pass", "fail"]
    assert not last_line(corpus)["whole"]


@pytest.mark.parametrize("workers", ["0", pytest.param("2", marks=pytest.mark.heavy)])
def test_an_absent_stack_or_fake_hardware_is_one_error_and_the_others_run(corpus, workers):
    machine = Machine(corpus)
    machine.torch("2.9.0+cpu", [])
    metax = f"metax: {{python: {corpus.path}/env/bin/python}}"
    corpus.matrix(f"a: {{vendor: cpu}}\ngone: {{vendor: cpu, python: /no/such/python}}\n{metax}")
    done = corpus.pytest("-n", workers, device="metax,gone,a")
    assert done.returncode == 1
    assert "3 passed, 2 errors" in done.stdout
    assert "has no MetaX" in done.stdout and "/no/such/python" in done.stdout
    assert {result["stack"] for result in corpus.results()} == {"a"}


def test_setup_and_env_reach_the_case_and_noise_does_not_disturb(project):
    project.write("env.sh", "echo 'Welcome'; printf 'no newline'; read -r line; export SDK=$ROOT/sdk X=theirs")
    project.matrix(f"cpu: {{vendor: cpu, setup: 'source {project.path}/env.sh', env: {{ROOT: \"/o 'pt\", X: ours}}}}")
    project.repro("one", "import os; assert (os.environ['SDK'], os.environ['X']) == (\"/o 'pt/sdk\", 'ours')")
    assert project.pytest().returncode == 0
    project.matrix("cpu: {vendor: cpu, setup: source /no/such/env.sh}")
    assert "/no/such/env.sh" in project.pytest().stdout
    assert project.results() == []


def test_remote_workers_are_refused_before_one_is_started(corpus):
    done = corpus.pytest("--dist=load", "--tx=popen//via=proxy", device="a")
    assert done.returncode == 4 and "`launcher`" in done.stderr


@pytest.mark.heavy
def test_a_report_that_kills_its_worker_is_never_green(project):
    project.repro("one", "pass")
    project.write("conftest.py", "def pytest_runtest_setup(item):\n    item.user_properties.append(('x', object()))")
    command = [sys.executable, "-m", "pytest", "--kernrepro-device=cpu", "-n", "1"]
    assert subprocess.run(command, cwd=project.path, env=project.env, capture_output=True).returncode == 3
    assert not last_line(project)["finished"]


def test_an_unrelated_run_loads_nothing_of_ours(project):
    project.write("pytest.ini", "[pytest]\n")
    project.write(
        "test_it.py",
        """
        import sys
        def test_it():
            ours = {name for name in sys.modules if name.startswith(("pytest_kernrepro", "yaml"))}
            assert ours == {"pytest_kernrepro", "pytest_kernrepro.plugin"}
        """,
    )
    done = project.pytest(device=None)
    assert done.returncode == 0
    assert "kernrepro " not in done.stdout and not (project.path / "results").exists()


def test_a_device_without_a_project_is_a_usage_error(project):
    project.write("pytest.ini", "[pytest]\n")
    (project.path / "matrix.yaml").unlink()
    done = project.pytest()
    assert done.returncode == 4 and "kernrepro init" in done.stderr


@pytest.mark.parametrize("args", [["--device=a"], pytest.param(["--device", "a", "-n", "2"], marks=pytest.mark.heavy)])
def test_the_alias_adds_the_reproducers_to_a_projects_own_tests(corpus, args):
    corpus.write("pytest.ini", "[pytest]\ntestpaths = tests\n")
    corpus.write("conftest.py", ALIAS)
    corpus.write("tests/test_own.py", "def test_own(): pass")
    assert " 1 passed" in corpus.pytest(device=None).stdout
    assert " 4 passed" in corpus.pytest(*args, device=None).stdout


@pytest.mark.heavy
def test_a_conftest_that_owns_device_keeps_it(corpus):
    corpus.write("pytest.ini", "[pytest]\n")
    corpus.write("conftest.py", ALIAS)
    corpus.write("tests/conftest.py", OWNS_DEVICE)
    corpus.write("tests/test_own.py", "def test_own(request): assert request.config.option.device == 'xpu'")
    theirs = corpus.pytest("--device=xpu", "-q", device=None).stdout
    assert "\n1 passed" in theirs and "no reproducer ran: use --kernrepro-device" in theirs
    assert " 4 passed" in corpus.pytest("--device=xpu", device="a").stdout
    swallowed = corpus.pytest("--device=a", "tests", "repros", device=None)
    assert swallowed.returncode == 4 and "--kernrepro-device" in swallowed.stderr


def test_a_checkout_runs_with_nothing_installed(corpus, root):
    corpus.write("conftest.py", (root / "conftest.py").read_text())
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(root)}
    assert " 3 passed" in corpus.pytest("--device=a", device=None, env=env).stdout


def test_run_takes_any_script_anywhere(project, tmp_path_factory):
    here = tmp_path_factory.mktemp("elsewhere")
    (here / "conftest.py").write_text("raise SystemExit('not for us')")
    (here / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option\n")
    (here / "我的 bug.py").write_text("raise SystemExit(3)")
    far = project.write("far/test_far.py", "pass")
    done = project.kernrepro("run", "我的 bug.py", far, "--device=cpu", "--json", "-n", "1", cwd=here)
    assert done.returncode == 1
    assert {line["repro"]: line["verdict"] for line in json.loads(done.stdout)} == {
        "我的 bug": "fail",
        "test_far": "pass",
    }


def test_run_takes_an_id_and_pytests_options(corpus):
    assert corpus.kernrepro("run", "x/one", "-k", "kernel", "--device=a").returncode == 0
    assert corpus.verdicts() == {"x/one::kernel[a]": "pass"}


def test_the_marker_skips_only_while_the_bug_is_open_here(project):
    entry = '[tool.kernrepro]\ntitle = "Bad op"\nurl = "https://example.org/1"\n[[tool.kernrepro.xfail]]\nexit = 3\n'
    project.repro("open", "exit(3)", entry)
    project.repro("fixed", "pass", entry + 'fixed = { python = ">=3" }')
    project.repro("elsewhere", "pass", entry + 'when = { vendor = "metax" }')
    tests = (
        f'@pytest.mark.kernrepro("{name}")\ndef test_{name}(): pass\n'
        for name in ("open", "fixed", "elsewhere", "opne")
    )
    project.write("test_own.py", "import pytest\n" + "".join(tests))
    done = project.pytest("test_own.py", "-rsE", "--strict-markers")
    assert "2 passed, 1 skipped, 1 error" in done.stdout
    assert "test_own.py:2: open: Bad op https://example.org/1" in done.stdout
    assert "there is no reproducer 'opne'" in done.stdout
    assert not (project.path / "results").exists()


def test_no_secret_is_stored_or_shown(project):
    secrets = {
        "HF_TOKEN": "s3cr3t-one",
        "db_password": "s3cr3t two\\'",
        "PIP_INDEX_URL": "https://me:s3cr3t%2F3@example.org/",
        "ftp_proxy": "me:s3cr3t#nine@example.org:8080",
        "SSHPASS": "s3cr3t-ten",
    }
    project.matrix("cpu: {vendor: cpu, setup: export LATE_API_KEY=s3cr3t-four, env: {TRITON_AUTH: s3cr3t-five}}")
    body = """
        import os
        print(os.environ, os.environ["PIP_INDEX_URL"].split(":")[2].split("@")[0], os.environ["TOKENIZERS_PARALLELISM"])
        for gap in (492, 493, 494):  # the long line is cut down to what lies around each "error"
            print("." * 1_000_000, "", end="")
            print(os.environ["HF_TOKEN"] + "x" * gap, "error", "x" * gap * 2 + os.environ["HF_TOKEN"], "", end="")
        print("." * 1_000_000)
        raise RuntimeError(os.environ["HF_TOKEN"] + " https://example.org/a?token=s3cr3t-six")
    """
    project.repro("leaky", body, '[tool.kernrepro]\nurl = "https://me:s3cr3t-seven@example.org/1"')
    env = {**secrets, "TOKENIZERS_PARALLELISM": "false", "XLA_FLAGS": "--x=https://me:s3cr3t-eight@example.org"}
    done = project.pytest("--junitxml=results/junit.xml", env=env)
    assert "RuntimeError: ***" in done.stdout
    assert project.kernrepro("dashboard", "--out", "results/site").returncode == 0
    assert project.kernrepro("report", "leaky", "--template=github", "--out=results/report", env=env).returncode == 0
    stored = [path.read_bytes() for path in (project.path / "results").rglob("*") if path.is_file()]
    texts = [done.stdout.encode(), *(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data for data in stored)]
    assert not [text for text in texts if b"s3cr3t" in text]
    assert any(b"example.org/', " in text and b" false\n" in text for text in texts)


def test_colours_hide_neither_a_path_nor_a_secret(project):
    body = r"""
        print(f"\x1b[1m{__file__}:1\x1b[0m", "\x1b[32mghp_" + "a" * 36, "s3cr3t\x1b[01;31m\x1b[K-one")
        exit(3)
    """
    project.repro("gaudy", body)
    project.pytest(env={"HF_TOKEN": "s3cr3t-one"})
    assert project.results()[0]["observation"]["log"] == "gaudy.py:1 *** ***\n"


def test_a_device_runs_the_reproducers_although_addopts_names_other_tests(project):
    project.write("pytest.ini", "[pytest]\naddopts = own\n")
    project.write("own/test_own.py", "def test_own(): pass")
    project.repro("broken", "exit(3)")
    done = project.pytest()
    assert done.returncode == 1 and "1 failed, 1 passed" in done.stdout

"""The scripts in ci/, run as a CI or Slurm runs them, and the pipelines that call them."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from pytest_kernrepro import vendors
from support import far_sides
from support.far_sides import program, wait_until

BRANCH = "kernrepro-results"


@pytest.fixture
def project(project):
    project.env = {name: value for name, value in project.env.items() if not name.startswith(("GIT", "SLURM_"))}
    project.env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    project.env.update(GIT_CONFIG_GLOBAL=os.devnull, GITHUB_STEP_SUMMARY=str(project.path / "step-summary"))
    return project


@pytest.fixture
def nightly(project, root):
    """Calls the script in a checkout whose `origin` is empty."""
    project.run(program("git"), "init", "--bare", "origin.git")
    project.run("git", "init")
    project.run("git", "remote", "add", "origin", project.path / "origin.git")
    project.write(".gitignore", "*.jsonl\n/nightly/\n")
    project.matrix("one: {vendor: cpu}\ntwo: {vendor: cpu}\ngone: {vendor: cpu, launcher: ['false']}")
    project.repro("a", "import os\nassert 'BROKEN' not in os.environ, 'cannot fuse'")
    return lambda *args, **options: project.run(root / "ci" / "nightly.sh", *args, **options)


def kept(project):
    listed = project.run("git", "--git-dir=origin.git", "ls-tree", "-r", "--name-only", BRANCH).stdout.split()
    assert not [name for name in listed if name.startswith(".cache")]
    return [name for name in listed if name.endswith(".jsonl")]


def summary(project):
    return (project.path / "nightly" / "summary.md").read_text()


@pytest.mark.heavy
def test_two_nights_keep_the_history_and_outlive_a_dead_runner(project, nightly):
    def job(stack, night, **options):
        done = nightly("run", f"--device={stack}", **options)
        shutil.copytree(project.path / "nightly" / "results", project.path / night / stack)
        return done.returncode

    assert job("one", "monday") == job("two", "monday") == 0
    assert 'tests="1"' in (project.path / "nightly" / "junit.xml").read_text()
    assert nightly("publish", "monday").returncode == 0 and len(kept(project)) == 2

    # Nothing comes from `two`, `gone` cannot be reached, and the publishing job starts from a clean checkout.
    assert job("one", "tuesday", env={"BROKEN": "1"}) == job("gone", "tuesday") == 1
    shutil.rmtree(project.path / "nightly")
    assert nightly("publish", "tuesday", "never-uploaded").returncode == 0 and len(kept(project)) == 4
    assert re.search(r"broken.*a::default.*pass.*fail", summary(project))
    assert re.search(r"a::default *\| *two *\| *pass", summary(project))
    assert "gone could not be run" in summary(project) and "never-uploaded" in summary(project)
    assert (project.path / "step-summary").read_text().endswith(summary(project))
    assert "two" in (project.path / "nightly" / "site" / "index.html").read_text()

    assert nightly("publish", "monday", "tuesday").returncode == 0
    assert project.run("git", "--git-dir=origin.git", "rev-list", "--count", BRANCH).stdout == "2\n"
    assert project.run("git", "ls-files").stdout == ""


@pytest.mark.heavy
def test_a_push_that_loses_a_race_is_tried_again_and_a_refused_one_is_reported(project, nightly):
    assert "no history yet" in nightly("publish").stderr
    nightly("run", "--device=one")
    hook = project.write("origin.git/hooks/pre-receive", "#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    done = nightly("publish")
    assert done.returncode == 2 and "write access" in done.stderr and "could not be pushed" in summary(project)
    assert (project.path / "nightly" / "site" / "index.html").exists()

    hook.write_text('#!/bin/sh\nrm "$0"\nexit 1\n')
    assert nightly("publish").returncode == 0 and len(kept(project)) == 1
    done = nightly("publish", env={"KERNREPRO_HISTORY": str(project.path / "absent.git")})
    assert done.returncode == 2 and "cannot be read" in done.stderr


@pytest.mark.heavy
def test_a_slurm_array_splits_a_run_and_the_merge_names_a_lost_shard(project, root):
    for name in "abcde":
        project.repro(name, "pass")
    with far_sides.slurm() as farm:
        project.env.update(farm.env)

        def submit(*options, args=()):
            return project.run("sbatch", "--parsable", *options, root / "ci/array.sbatch", "--device=cpu", *args).stdout

        def merged(status):
            wait_until(lambda: not farm.run("squeue", "-h"))
            done = project.kernrepro("merge", "--run", f"slurm-{job}")
            assert done.returncode == status
            return done.stdout

        job = submit("--array=0-2", "--hold").strip()
        project.run("scancel", f"{job}_1")
        project.run("scontrol", "release", job)
        assert "shard 2/3 missing" in merged(1)
        submit("--array=1", args=["--kernrepro-shard=2/3", f"--kernrepro-run-id=slurm-{job}"])
        assert re.search(r"3 +5 +cpu +whole", merged(0))
    results = json.loads(project.kernrepro("status", "--json").stdout)["results"]
    assert {result["repro"]: result["verdict"] for result in results} == dict.fromkeys("abcde", "pass")


@pytest.mark.parametrize("vendor", sorted({vendor.name for vendor in vendors.every()} - {"cpu", "spacemit", "ascend"}))
def test_fake_hardware_each_vendors_container_gets_devices_the_mask_and_the_leases(project, root, vendor):
    project.write("bin/docker", "#!/bin/sh\nprintf '%s\\n' \"$@\"\n").chmod(0o755)
    masks = vendors.get(vendor).masks
    leases = project.path / "leases"
    env = {"PATH": f"{project.path}/bin:{os.environ['PATH']}", "KERNREPRO_LEASES": str(leases)}
    stack = yaml.safe_load((root / "ci" / "matrix.yaml").read_text())["stacks"][vendor]
    words = project.run(*stack["launcher"], "sh", cwd=root / "ci", env=env | dict.fromkeys(masks, "1")).stdout.split()
    assert words[0] == "run" and "--interactive" in words and words[-2:] == ["${KERNREPRO_IMAGE}", "sh"]
    assert any(word.startswith(("--device=/dev/", "--gpus=", "--runtime=")) for word in words)
    assert {f"--volume={leases}:/tmp/kernrepro-leases", *(f"--env={mask}" for mask in masks)} <= set(words)
    assert leases.stat().st_mode & 0o7777 == 0o1777


def test_fake_hardware_each_ascend_container_gets_one_card_that_no_other_has(project, root):
    inner = f'[ -n "$INNER" ] || INNER=1 {root}/ci/container.sh ascend image sh'
    project.write("bin/docker", f"#!/bin/sh\nprintf '%s\\n' \"$@\"\n{inner}\n").chmod(0o755)
    env = {"PATH": f"{project.path}/bin:{os.environ['PATH']}", "KERNREPRO_LEASES": str(project.path / "leases")}

    def start(mask):
        return project.run(
            root / "ci/container.sh", "ascend", "image", "sh", env=env | {"ASCEND_RT_VISIBLE_DEVICES": mask}
        )

    for _ in range(2):  # the second time shows that the cards were given back
        said = start("5,2").stdout
        assert re.findall(r"/dev/davinci(\d+)", said) == ["5", "2"] and "VISIBLE" not in said
    assert "found no card" in start("").stderr


def test_the_pipelines_name_stacks_that_exist(project, root):
    [gitlab] = yaml.safe_load((root / "ci" / "gitlab.yml").read_text())["vendor"]["parallel"]["matrix"]
    assert set(gitlab["VENDOR"]) == {vendor.name for vendor in vendors.every()} - {"cpu"}
    options = ("--collect-only", "-q", "--matrix", root / "ci" / "matrix.yaml", "--results", project.path / "results")
    done = project.kernrepro(
        "run", *options, "--device=newest," + ",".join(gitlab["VENDOR"]), cwd=root, env={"KERNREPRO_IMAGE": "image"}
    )
    assert done.returncode == 0 and "[cpu-newest]" in done.stdout and "[metax]" in done.stdout


def test_the_workflows_pass_actionlint(project, root):
    workflows = sorted((root / ".github" / "workflows").glob("*.yml"))
    assert workflows and project.run(program("actionlint"), *workflows, cwd=root).returncode == 0


def test_every_folder_of_tests_has_a_nightly_job(root):
    [job] = yaml.safe_load((root / ".github" / "workflows" / "tests.yml").read_text())["jobs"].values()
    assert set(job["strategy"]["matrix"]["folder"]) == {path.parent.name for path in root.glob("tests/**/test_*.py")}


def test_the_nightly_tests_fail_for_a_missing_program_and_skip_for_missing_samples(project, root):
    project.write("pytest.ini", f"[pytest]\npythonpath = {root / 'tests'}")
    shutil.copy(root / "tests" / "conftest.py", project.path)
    tests = "from support.far_sides import program\ndef test_a(): program('no-such')\ndef test_b(samples): pass"
    project.write("test_needs.py", tests)
    options = {"device": None, "env": {"KERNREPRO_TEST_SAMPLES": "absent"}}
    assert " 2 skipped" in project.pytest(**options).stdout
    assert " 1 failed, 1 skipped" in project.pytest("--require-programs", **options).stdout


def test_the_scripts_pass_shellcheck(project, root):
    scripts = [*(root / "ci").glob("*.sh"), *(root / "ci").glob("*.sbatch"), root / ".ci" / "run"]
    assert project.run(program("shellcheck"), *scripts).returncode == 0

"""The pipelines that `kernrepro init --ci` writes, with their steps run in fresh clones as a runner would."""

import os
import re
import shutil
import sys

import pytest
import yaml

from support.far_sides import program

STACKS = """
cpu: {vendor: cpu}
1.10: {vendor: nvidia, mode: compile, arch: 90}
lab: {vendor: metax, launcher: [ssh, lab]}
"""


@pytest.fixture
def repository(project):
    project.env = {name: value for name, value in project.env.items() if not name.startswith(("GIT", "PYTHONPATH"))}
    project.env["GIT_CONFIG_GLOBAL"] = os.devnull
    (project.path / "pytest.ini").unlink()
    return project


def jobs_of(repository, service):
    """Return the shell commands that run the stack `cpu` on a hosted runner, and those that publish."""
    if service == "gitlab":
        pipeline = yaml.safe_load((repository.path / "ci/kernrepro/gitlab.yml").read_text())
        return pipeline["kernrepro cpu"]["script"], pipeline["kernrepro-publish"]["script"]
    jobs = yaml.safe_load((repository.path / ".github/workflows/kernrepro.yml").read_text())["jobs"]
    hosted = ([step for step in jobs[name]["steps"] if "self-hosted" not in step.get("if", "")] for name in jobs)
    return [[step["run"] for step in steps if "run" in step] for steps in hosted][:2]


def test_each_stack_gets_a_job_on_a_runner_that_can_run_it_and_nothing_is_overwritten(repository):
    repository.matrix(STACKS)
    repository.write("ci/kernrepro/requirements.txt", "mine\n")
    repository.write(".gitlab-ci.yml", "build: {script: [make]}\n")
    assert repository.kernrepro("init", "--ci", "github").returncode == 0
    assert "Add ci/kernrepro/gitlab.yml to the `include`" in repository.kernrepro("init", "--ci", "gitlab").stdout
    assert (repository.path / "ci/kernrepro/requirements.txt").read_text() == "mine\n"
    assert (repository.path / ".gitlab-ci.yml").read_text() == "build: {script: [make]}\n"
    workflow = repository.path / ".github/workflows/kernrepro.yml"
    jobs = yaml.safe_load(workflow.read_text())["jobs"]["run"]["strategy"]["matrix"]["include"]
    runners = {"cpu": "ubuntu-latest", "1.10": "ubuntu-latest", "lab": ["self-hosted", "lab"]}
    assert {job["stack"]: job["runner"] for job in jobs} == runners
    gitlab = yaml.safe_load((repository.path / "ci/kernrepro/gitlab.yml").read_text())
    assert [gitlab[f"kernrepro {name}"].get("tags") for name in runners] == [None, None, ["lab"]]
    assert repository.run(program("actionlint"), workflow).returncode == 0


@pytest.mark.heavy
@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_someone_with_only_the_wheel_gets_a_history_and_a_site(repository, root, tmp_path_factory, service):
    run, elsewhere = repository.run, tmp_path_factory.mktemp("elsewhere")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", elsewhere, cwd=root)
    run(sys.executable, "-m", "venv", elsewhere / "venv")
    run(elsewhere / "venv/bin/pip", "install", "--quiet", *elsewhere.glob("*.whl"), "check-jsonschema")
    run(program("git"), "init")
    assert run(elsewhere / "venv/bin/kernrepro", "init", "--ci", service).returncode == 0
    schema, path = {
        "github": ("vendor.github-workflows", ".github/workflows/kernrepro.yml"),
        "gitlab": ("vendor.gitlab-ci", "ci/kernrepro/gitlab.yml"),
    }[service]
    assert run(elsewhere / "venv/bin/check-jsonschema", "--builtin-schema", schema, path).returncode == 0
    frameworks = repository.path / "ci/kernrepro/frameworks.txt"
    assert re.findall(r"^\w+", frameworks.read_text(), re.MULTILINE) == ["torch", "triton", "numpy"]
    frameworks.write_text("")  # The example needs none, and they take gigabytes.
    run("git", "add", "--all")
    run("git", "-c", "user.name=a", "-c", "user.email=a@localhost", "commit", "-m", "Set up")
    shutil.rmtree(elsewhere / "venv")
    next(elsewhere.glob("*.whl")).unlink()

    for job, commands in zip(("run", "publish"), jobs_of(repository, service), strict=True):
        run("git", "clone", repository.path, elsewhere / job)
        if job == "publish":
            artifact = "incoming/results-0-1" if service == "github" else "nightly/results"
            shutil.copytree(elsewhere / "run/nightly/results", elsewhere / job / artifact)
        for command in commands:
            assert run("bash", "-ec", command, cwd=elsewhere / job, env={"STACK": "cpu"}).returncode == 0
    assert ".jsonl" in run("git", "ls-tree", "--name-only", "kernrepro-results").stdout
    assert "example" in (elsewhere / "publish/nightly/site/index.html").read_text()

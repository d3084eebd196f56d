"""The shipped reproducers, through the real engine, on releases that have each bug and on releases that fixed it."""

import functools
import json
import platform
import re
import sys
from importlib import metadata
from pathlib import Path

import pytest
import tomlkit
import yaml
from packaging.version import Version

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.history import folder as results_folder
from pytest_kernrepro.model import Stack
from pytest_kernrepro.rules import signature
from support.project import Project
from support.pythons import python

# These have tests of their own.
FOUNDING = (
    "fla/",
    "spacemit/",
    "mamba/",
    "ascend/pypto_lambda_call",
    "ascend/where_of_pointers",
    "jax/zero_size_namedtuple",
)

OBSERVED = {
    name: seen
    for path in sorted(Path(__file__).with_name("seen").glob("*.toml"))
    for name, seen in tomlkit.parse(path.read_text(encoding="utf-8")).unwrap().items()
}
EXPECTED = sorted(
    (stack, name, verdict)
    for name, seen in OBSERVED.items()
    for verdict in ("xfail", "pass")
    for stack in seen.get(verdict, [])
)
RACE = "jax/callback_reentry_hang"


def definition(stack):
    """The keys of a stack that is named after a release or a card, or None for a stack of the shipped matrix."""
    if stack == "hopper":
        return {"vendor": "nvidia"}
    named = re.fullmatch(r"(jax|cpu|sm\d+|gfx\w+)-([\d.]+)", stack)
    if not named:
        return None
    target, release = named[1], named[2] + ".0" * (2 - named[2].count("."))
    if target == "jax":
        newer_python = {"python": 12} if Version(release) >= Version("0.11") else {}
        return {"vendor": "cpu", "packages": [f"jax=={release}", f"jaxlib=={release}"], **newer_python}
    keys = {"vendor": "cpu", "packages": [f"triton=={release}"]}
    if target.startswith("sm"):
        return keys | {"vendor": "nvidia", "mode": "compile", "arch": target.removeprefix("sm")}
    if target.startswith("gfx"):
        return keys | {"vendor": "amd", "mode": "compile", "arch": target}
    return keys


@pytest.fixture(scope="module")
def repros(root):
    folder = root / "repros"
    found = [corpus.load(p, corpus.repro_id(p, folder), vendors.distributions()) for p in corpus.discover(folder)]
    return {repro.id: repro for repro in found}


def absent(stack):
    """Why this machine cannot stand for the stack, if it cannot."""
    if platform.machine() != "x86_64":
        return "the verdicts are those of x86-64"
    if stack == "hopper" and (vendors.present() != "nvidia" or metadata.version("triton") != "3.6.0"):
        return "needs a Hopper card and Triton 3.6.0"
    return ""


@pytest.fixture(scope="module")
def run_on(request, tmp_path_factory, root, repros):
    """Runs all the selected reproducers of a stack together, so that the stack starts only once."""
    selected = [
        item.callspec.params
        for item in request.session.items
        if getattr(item, "function", None) is test_a_bug_gets_its_verdict
    ]

    @functools.cache
    def run_on(stack):
        project = Project(tmp_path_factory.mktemp(stack))
        matrix = root / "matrix.yaml"
        if keys := definition(stack):
            keys = {key: python(value) if key == "python" else value for key, value in keys.items()}
            text = json.dumps({"version": 1, "repros": str(root / "repros"), "stacks": {stack: keys}})
            matrix = project.write("matrix.yaml", text)
        paths = [repros[test["name"]].path for test in selected if test["stack"] == stack]
        project.kernrepro("run", *paths, f"--matrix={matrix}", "--results=results", f"--device={stack}", timeout=1800)
        return project.results(), results_folder.load(project.path / "results")

    return run_on


@pytest.mark.heavy
@pytest.mark.parametrize(("stack", "name", "verdict"), EXPECTED)
def test_a_bug_gets_its_verdict(run_on, repros, stack, name, verdict):
    if reason := absent(stack):
        pytest.skip(reason)

    results, history = run_on(stack)

    ran = [result for result in results if result["repro"] == name and result["verdict"] != "skip"]
    of_bugs = {result["verdict"] for result in ran if result["role"] == "bug"}
    assert of_bugs == {verdict} or (name, verdict, of_bugs) == (RACE, "xfail", {"flaky"})
    assert {result["verdict"] for result in ran if result["role"] != "bug"} <= {"pass"}
    for result in map(history.result, history.refs_of(name)):
        if result.verdict == "xfail":
            assert claimants(result.observation, repros) == {name}


def claimants(seen, repros):
    """The reproducers whose signatures take this failure for theirs."""
    return {name for name, repro in repros.items() if any(signature.matches(e.signature, seen) for e in repro.entries)}


@pytest.fixture(scope="module")
def interpreter():
    with Runner(Stack("cpu", "cpu", "interpret")) as runner:
        yield runner


@pytest.mark.heavy
@pytest.mark.parametrize("name", [name for name, seen in OBSERVED.items() if seen.get("interprets")])
def test_the_kernel_is_valid_and_agrees_with_its_reference_in_the_interpreter(repros, interpreter, name):
    """A compile stack checks no values, so a wrong reference would otherwise first show on the vendor's hardware."""
    for case in repros[name].cases:
        seen = interpreter.observe(repros[name], case)
        assert seen.ending == "clean exit", f"{case.name}: {seen.log}"


@pytest.mark.heavy
def test_the_amd_pipeliner_bug_is_seen_on_triton_3_6_and_gone_on_the_newest(project, root):
    pytest.importorskip("triton", minversion="3.8")
    script = root / "repros/amd/pipeline_four_stages.py"
    options = [f"--matrix={root / 'matrix.yaml'}", "--results=results", "--device=gfx942-triton3.6,gfx942"]

    done = project.kernrepro("run", script, *options)

    assert project.verdicts() == {
        "amd/pipeline_four_stages::default[gfx942-triton3.6]": "xfail",
        "amd/pipeline_four_stages::default[gfx942]": "pass",
    }
    assert done.returncode == 0


@pytest.mark.heavy
def test_an_inductor_bug_is_skipped_without_a_compiler(project, root):
    pytest.importorskip("torch")
    project.kernrepro("run", root / "repros/torch/any_uint8_dtype.py", "--device=cpu", env={"CXX": "no-such-c++"})
    assert list(project.verdicts().values()) == ["skip"]


def test_every_reproducer_has_a_stack_where_it_fails(root, repros):
    assert set(OBSERVED) == set(repros)
    assert [name for name in repros if not name.startswith(FOUNDING) and not OBSERVED[name].get("xfail")] == []
    shipped = yaml.safe_load((root / "matrix.yaml").read_text(encoding="utf-8"))["stacks"]
    assert {stack for stack, _, _ in EXPECTED if not definition(stack)} <= set(shipped)


def test_every_bug_without_a_report_has_a_finished_post(root, repros):
    posts = {path.relative_to(root / "posts").with_suffix("").as_posix(): path for path in root.glob("posts/*/*.md")}
    assert {name for name, repro in repros.items() if not repro.url and not name.startswith(FOUNDING)} <= set(posts)
    assert set(posts) <= set(repros)
    assert [name for name, path in posts.items() if "TODO" in path.read_text(encoding="utf-8")] == []


def test_the_docs_list_every_reproducer_with_its_link(root, repros):
    rows = (root / "docs/corpus.md").read_text(encoding="utf-8").splitlines()
    for name, repro in repros.items():
        assert any(f"(../repros/{name}.py)" in row and repro.url in row for row in rows), name


def test_the_corpus_page_is_up_to_date(project, root):
    done = project.run(sys.executable, root / "ci/corpus_page.py", "--check")
    assert done.returncode == 0, done.stderr

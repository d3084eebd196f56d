"""The shipped reproducers, through the real engine, on releases that have each bug and on releases that fixed it."""

import json
import platform
import sys
from importlib import metadata
from pathlib import Path

import pytest
import tomlkit

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.history import folder as results_folder
from pytest_kernrepro.rules import signature
from support.pythons import python

# These have tests of their own.
FOUNDING = ("fla/", "spacemit/", "mamba/", "ascend/", "jax/zero_size_namedtuple")


def triton(version, vendor="cpu", arch=None):
    target = {"mode": "compile", "arch": arch} if arch else {}
    return {"vendor": vendor, "packages": [f"triton=={version}"], **target}


def jax(version, **more):
    return {"vendor": "cpu", "packages": [f"jax=={version}", f"jaxlib=={version}"], **more}


# torch and NumPy are this Python's: the README's pins, or on the GPU torch 2.11, Triton 3.6 and JAX 0.11.
STACKS = {
    "cpu": {"vendor": "cpu"},
    "cpu-3.1": triton("3.1.0"),
    "cpu-3.6": triton("3.6.0"),
    "cpu-3.9": triton("3.9.0"),
    "sm80-3.1": triton("3.1.0", "nvidia", 80),
    "sm90-3.1": triton("3.1.0", "nvidia", 90),
    "sm90-3.6": triton("3.6.0", "nvidia", 90),
    "sm90-3.9": triton("3.9.0", "nvidia", 90),
    "sm120-3.1": triton("3.1.0", "nvidia", 120),
    "sm120-3.6": triton("3.6.0", "nvidia", 120),
    "gfx942-3.6": triton("3.6.0", "amd", "gfx942"),
    "gfx942-3.8": triton("3.8.0", "amd", "gfx942"),
    "gfx942-3.9": triton("3.9.0", "amd", "gfx942"),
    "jax-0.4.31": jax("0.4.31"),
    "jax-0.10.2": jax("0.10.2"),
    "jax-0.12.0": jax("0.12.0", python=12),
    "hopper": {"vendor": "nvidia"},
}

OBSERVED = tomlkit.parse(Path(__file__).with_name("seen.toml").read_text(encoding="utf-8")).unwrap()
# reproducer: (the stacks where it is `xfail`, the stacks where it is `pass`)
SEEN = {name: (seen["xfail"], seen["pass"]) for name, seen in OBSERVED.items() if "xfail" in seen}
RACE = "jax/callback_reentry_hang"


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


def claimants(failed, repros, project):
    """The reproducers whose signatures take this one's failure for theirs."""
    history = results_folder.load(project.path / "results")
    seen = history.result(next(history.refs_of(failed))).observation
    return {name for name, repro in repros.items() if any(signature.matches(e.signature, seen) for e in repro.entries)}


@pytest.mark.heavy
@pytest.mark.parametrize("stack", STACKS)
def test_each_bug_gets_its_verdict(project, root, repros, stack):
    if reason := absent(stack):
        pytest.skip(reason)
    want = {name: "xfail" for name, (failing, _) in SEEN.items() if stack in failing}
    want |= {name: "pass" for name, (_, passing) in SEEN.items() if stack in passing}
    keys = {key: python(value) if key == "python" else value for key, value in STACKS[stack].items()}
    project.write("matrix.yaml", json.dumps({"version": 1, "repros": str(root / "repros"), "stacks": {stack: keys}}))

    done = project.kernrepro("run", *(repros[name].path for name in want), f"--device={stack}", timeout=1800)

    got = {result["repro"]: result["verdict"] for result in project.results()}
    if want.get(RACE) == "xfail" and got[RACE] == "flaky":
        want[RACE] = "flaky"
    assert got == want
    assert done.returncode == 0
    for name in (name for name, verdict in want.items() if verdict == "xfail"):
        assert claimants(name, repros, project) == {name}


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


def test_every_reproducer_has_a_stack_where_it_fails(repros):
    assert set(OBSERVED) == set(repros)
    assert set(SEEN) == {name for name in repros if not name.startswith(FOUNDING)}
    for failing, passing in SEEN.values():
        assert failing and {*failing, *passing} <= set(STACKS)


def test_the_docs_list_every_reproducer_with_its_link(root, repros):
    rows = (root / "docs/corpus.md").read_text(encoding="utf-8").splitlines()
    for name, repro in repros.items():
        assert any(f"(../repros/{name}.py)" in row and repro.url in row for row in rows), name


def test_the_corpus_page_is_up_to_date(project, root):
    done = project.run(sys.executable, root / "ci/corpus_page.py", "--check")
    assert done.returncode == 0, done.stderr

"""`add` on twenty real bugs, each on a release where it fails."""

import re

import pytest
import yaml

from pytest_kernrepro import corpus
from pytest_kernrepro.rules.signature import found

#: Releases that several of the bugs share, so that few are installed.
PREFERRED = ("3.9.0", "0.10.2", "2.13.0", "3.6.0", "3.1.0", "3.8.0")


def stack_for(facts):
    package = facts.get("package", "triton")
    failing = [str(version) for version, outcome in facts["outcomes"].items() if outcome == "fail"]
    version = next((each for each in PREFERRED if each in failing), failing[-1])
    stack = {key: facts[key] for key in ("vendor", "mode", "arch") if key in facts}
    if version not in PREFERRED[:3]:
        stack["packages"] = [f"{name}=={version}" for name in ([package] if package != "jax" else ["jax", "jaxlib"])]
    return stack


@pytest.mark.heavy
def test_each_real_bug_is_xfail_next_and_matches_no_other_log(project, samples):
    bugs = {path.parent.name: path.parent for path in sorted(samples.parent.glob("bugs/*/facts.yaml"))}
    if not bugs:
        pytest.skip("no bugs/ folder beside the samples")
    facts = {name: yaml.safe_load((folder / "facts.yaml").read_text()) for name, folder in bugs.items()}
    project.write("matrix.yaml", yaml.safe_dump({"version": 1, "stacks": {n: stack_for(f) for n, f in facts.items()}}))
    wrong = {}
    for name, folder in bugs.items():
        failure = facts[name]["failure"]
        timeout = ["--timeout=40"] if failure["kind"] == "hang" else []
        added = project.kernrepro("add", folder / "repro.py", "--name", name, "--device", name, *timeout, timeout=1800)
        if added.returncode:
            wrong[name] = added.stderr
            continue
        project.pytest(f"repros/{name}.py", device=name)
        (entry,) = corpus.load(project.path / f"repros/{name}.py", name).entries
        patterns = entry.signature.match
        logs = {other: (bugs[other] / "fail.log").read_text() for other in bugs if other != name}
        twins = [other for other, log in logs.items() if patterns and all(found(each, log) for each in patterns)]
        outcome = (
            list(project.verdicts().values()),
            twins,
            "does not say why" in added.stderr,
            any(re.search(r"/tmp|\.py|\.cpp|\.cc|0x[0-9a-f]|line \d", each) for each in patterns),
        )
        if outcome != (["xfail"], [], "match" not in failure, False):
            wrong[name] = outcome
    assert wrong == {}

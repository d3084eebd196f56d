"""`kernrepro accept`"""

import dataclasses

import pytest

from pytest_kernrepro.rules import conditions
from support.accepting import NEW, OLD, FakeHardware, upgraded

HEADER = """
dependencies = ["widget"]

# Reported upstream.
[[tool.kernrepro.xfail]]
match = 'widget lost a bit'  # keep this short
"""


def install(project, version, body, site="site"):
    """A release of a real, tiny distribution, which the stack's Python finds."""
    project.write(f"{site}/widget-0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: widget\nVersion: {version}\n")
    project.write(f"{site}/widget.py", body)


def stack(project, name, site="site"):
    return f"{name}: {{vendor: cpu, env: {{PYTHONPATH: '{project.path / site}', PYTHONDONTWRITEBYTECODE: 1}}}}\n"


def test_a_fix_is_accepted_and_the_bugs_return_is_a_regression(project):
    project.matrix(stack(project, "cpu"))
    path = project.repro("bit", "import widget\n", HEADER)
    written = path.read_text()

    def run(version, body):
        install(project, version, body)
        return project.pytest().returncode, *project.verdicts().values()

    bug = "raise ValueError('widget lost a bit')"
    assert run("1.9", bug) == (0, "xfail")
    assert run("1.10", "") == (1, "fixed")
    line = '# fixed = { vendor = "cpu", mode = "interpret", widget = ">=1.10" }\n'
    assert f"+{line}" in project.kernrepro("accept", input="").stdout
    assert path.read_text() == written
    assert project.kernrepro("accept", input="y\n").returncode == 0
    assert path.read_text() == written.replace("# ///\n", f"{line}# ///\n")
    assert "Nothing to accept" in project.kernrepro("accept", "--yes").stdout
    assert run("1.10", "") == (0, "pass")
    assert run("2.0", bug) == (1, "regressed")
    assert "the bug is back" in project.kernrepro("accept", "--yes").stdout
    assert run("2.0", bug) == (0, "xfail")
    assert project.kernrepro("lint").returncode == 0


@pytest.mark.heavy
def test_a_new_failure_gains_an_entry_that_leaves_a_stack_that_never_ran_alone(project):
    project.matrix(stack(project, "bad") + stack(project, "good", "other"))
    install(project, "1", "raise ValueError(f'tile at {id(object()):#x} is torn')")
    install(project, "1", "", "other")
    project.repro("plain", "import widget\n")
    assert project.pytest(device="bad").returncode == 1
    assert project.kernrepro("accept", "plain", "--yes").returncode == 0
    assert project.pytest(device="bad,good").returncode == 0
    assert project.verdicts() == {"plain::default[bad]": "xfail", "plain::default[good]": "pass"}


@pytest.mark.heavy
def test_numbers_are_kept_in_a_signature_unless_the_confirming_run_printed_others(project):
    project.repro("random", "import random\nassert False, f'max error {random.random()}'")
    project.repro("steady", "assert False, f'max error 0.5 in {object()}'")
    assert project.pytest().returncode == 1
    said = project.kernrepro("accept", "--yes").stdout
    assert r"/max error 0\.5" in said
    assert project.pytest().returncode == 0


@pytest.fixture
def fake_hardware(project, capsys):
    return FakeHardware(project, capsys)


def test_an_sdk_upgrade_bounds_each_relevant_component_for_that_target_only_on_fake_hardware(fake_hardware):
    fake_hardware.run(OLD, "xfail", "old-sdk")
    fake_hardware.run(NEW, "fixed", "new-sdk")
    assert fake_hardware.accept("--device=cpu") == 0 and "Nothing to accept" in fake_hardware.said
    assert fake_hardware.accept("--device=new-*") == 0
    target = {"vendor": ("metax",), "mode": ("device",), "arch": ("80",)}
    assert fake_hardware.entries[0].fixed == ({**target, "triton": (">=3.0.0+metax3.10.0.1",), "sdk": (">=3.10.0.1",)},)


@pytest.mark.parametrize(
    ("version", "bound"), [("3.6.0+git89458660", ">=3.6.0"), ("3.0.0+git0abcdef", "==3.0.0+git0abcdef")]
)
def test_a_commit_hash_is_not_ordered_on_fake_hardware(fake_hardware, version, bound):
    fake_hardware.run(OLD, "xfail")
    fake_hardware.run(upgraded(triton=version), "fixed")
    fake_hardware.accept()
    assert fake_hardware.entries[0].fixed[0]["triton"] == (bound,)


@pytest.mark.parametrize(
    ("build", "verdict", "runs", "words"),
    [
        (OLD, "fixed", 3, "no version changed"),
        (dataclasses.replace(OLD, compilers={"mxcc": "ab12"}), "fixed", 3, "compiler mxcc"),
        (upgraded(requests="3"), "fixed", 3, "no version changed"),
        (upgraded("3.1"), "fixed", 3, "going back"),
        (dataclasses.replace(NEW, arch="90"), "fixed", 3, "never been seen to fail"),
        (NEW, "fixed", 1, "not confirmed"),
        (NEW, "flaky", 3, "flaky result is no evidence"),
        (NEW, "error", 1, "error says nothing"),
        (NEW, "regressed", 1, "not confirmed"),
    ],
)
def test_what_is_no_evidence_is_refused_on_fake_hardware(fake_hardware, build, verdict, runs, words):
    fake_hardware.run(OLD, "xfail")
    fake_hardware.run(build, verdict, runs=runs)
    assert fake_hardware.refuses(words)


def test_an_edit_of_the_script_is_not_credited_to_the_build_on_fake_hardware(fake_hardware):
    fake_hardware.run(OLD, "xfail")
    fake_hardware.script(body="pass\n")
    fake_hardware.run(NEW, "fixed")
    assert fake_hardware.refuses("edited since it last failed")
    fake_hardware.script(body="pass  # again\n")
    assert fake_hardware.refuses("edited since it gave `fixed`")


def test_a_card_that_still_fails_keeps_its_xfail_on_fake_hardware(fake_hardware):
    other = dataclasses.replace(NEW, device="MetaX C550")
    fake_hardware.run(OLD, "xfail")
    fake_hardware.run(other, "xfail", "other")
    fake_hardware.run(NEW, "fixed")
    fake_hardware.accept()
    [entry] = fake_hardware.entries
    assert conditions.is_fixed(entry, NEW, "lab") and conditions.is_open(entry, other, "other")


def test_a_fix_of_one_case_splits_the_entry_on_fake_hardware(fake_hardware):
    fake_hardware.script("[tool.kernrepro.cases]\na = {}\nb = {}")
    fake_hardware.run(OLD, "xfail", case="a")
    fake_hardware.run(NEW, "fixed", case="a")
    assert fake_hardware.refuses("also covers b")
    fake_hardware.run(NEW, "xfail", case="b")
    assert fake_hardware.accept() == 0
    assert [(entry.cases, bool(entry.fixed)) for entry in fake_hardware.entries] == [(("b",), False), (("a",), True)]


def test_a_changed_failure_is_bounded_by_the_last_clean_build_on_fake_hardware(fake_hardware):
    fake_hardware.run(OLD, "pass")
    fake_hardware.run(NEW, "changed", log="error: \x1b]0;title\x07out of registers in 'dot'")
    assert fake_hardware.accept() == 0 and "\x1b" not in fake_hardware.said
    entry = fake_hardware.entries[1]
    assert entry.signature.match == ("error: out of registers in 'dot'",)
    assert conditions.applies(entry, NEW, "lab") and not conditions.applies(entry, OLD, "lab")

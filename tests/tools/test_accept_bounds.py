"""`accept` never calls a build fixed that is on record as failing, and edits the entries of test files."""

import dataclasses
import random
import shutil

import pytest

from pytest_kernrepro import corpus
from pytest_kernrepro.rules import conditions
from support.accepting import NEW, OLD, FakeHardware, upgraded
from support.releases import BROKEN, HEADER, SCRIPT, SOUND, bare_stack, install


@pytest.fixture
def fake_hardware(project, capsys):
    return FakeHardware(project, capsys)


@pytest.mark.heavy
def test_a_later_release_that_failed_stays_xfail(project):
    bare_stack(project, "lib")
    path = project.repro("bug", SCRIPT, HEADER)

    def run(version, body):
        install(project.path / "lib", version, body)
        project.pytest()
        return project.results()[0]["verdict"]

    assert [run("2.0", BROKEN), run("1.0", BROKEN), run("1.1", SOUND)] == ["xfail", "xfail", "fixed"]
    assert project.kernrepro("accept", "--yes").returncode == 0 and 'acmecc = ">=1.1,<2.0"' in path.read_text()
    assert run("2.0", BROKEN) == "xfail"


def test_a_later_release_that_failed_bounds_the_fix_on_fake_hardware(fake_hardware):
    for version, verdict in (("2.0", "xfail"), ("1.0", "xfail"), ("1.1", "fixed")):
        fake_hardware.run(upgraded(triton=version), verdict)
    assert fake_hardware.accept() == 0 and fake_hardware.entries[0].fixed[0]["triton"] == (">=1.1,<2.0",)


def test_no_accepted_fix_covers_a_failing_build_on_fake_hardware(project, capsys):
    versions = [
        "1.0",
        "1.1rc1",
        "1.1",
        "1.1.0.post1",
        "1.1+git1a2b3c4",
        "1.1+git5d6e7f8",
        "1.1+metax3.8",
        "1.10",
        "2.0",
    ]
    chance, accepted = random.Random(11), 0
    for _ in range(60):
        shutil.rmtree(project.path / "results", ignore_errors=True)
        lab = FakeHardware(project, capsys)
        builds = [
            dataclasses.replace(upgraded(chance.choice(["3.5", "3.8"]), triton=version), device=chance.choice("AAAB"))
            for version in chance.sample(versions, 4)
        ]
        *failing, cured = [(build, chance.choice(["lab", "lab", "other"])) for build in builds]
        for build, stack in failing:
            lab.run(build, "xfail", stack)
        lab.run(cured[0], "fixed", cured[1])
        refused = lab.accept()
        [entry] = lab.entries
        assert all(conditions.is_open(entry, *each) for each in failing), lab.said
        assert conditions.is_fixed(entry, *cured) != bool(refused), lab.said
        accepted += not refused
    assert accepted > 30


def test_a_failing_build_that_no_bound_can_leave_out_is_named_on_fake_hardware(fake_hardware):
    twin = dataclasses.replace(NEW, compilers={"mxcc": "ab12"})
    for build, verdict in ((twin, "xfail"), (OLD, "xfail"), (NEW, "fixed")):
        fake_hardware.run(build, verdict)
    assert fake_hardware.refuses(f"build {twin.id} is on record as failing")


def test_another_card_under_the_same_name_shows_no_fix_on_fake_hardware(fake_hardware):
    fake_hardware.run(OLD, "xfail")
    fake_hardware.run(dataclasses.replace(NEW, device="MetaX C550"), "fixed")
    assert fake_hardware.refuses("never been seen to fail")


def test_a_checkouts_fix_is_not_credited_to_the_release_on_fake_hardware(fake_hardware):
    fake_hardware.run(OLD, "xfail")
    fake_hardware.run(dataclasses.replace(NEW, compilers={"checkout triton": "ab12"}), "fixed")
    assert fake_hardware.refuses("a checkout hides the installed triton")
    fake_hardware.run(dataclasses.replace(NEW, compilers={"editable triton": "ab12"}), "fixed")
    assert fake_hardware.accept() == 0 and "check that the release has the fix" in fake_hardware.said


@pytest.mark.parametrize(
    ("change", "words"), [({"configs": "first"}, "--configs all"), ({"time": "2999-01-01T00:00:00Z"}, "in the future")]
)
def test_a_fix_of_first_configurations_or_from_the_future_is_refused_on_fake_hardware(fake_hardware, change, words):
    fake_hardware.run(OLD, "xfail", "old")
    fake_hardware.run(NEW, "fixed", **change)
    assert fake_hardware.refuses(words)


TESTS = """
    import pytest
    import acmecc

    class TestFuse:
        @pytest.mark.parametrize("shape", ["4-64", 'a "b" # c', "x::y"])
        def test_shapes(self, shape):
            acmecc.fuse() if shape != "4-64" else None

    def test_plain():
        acmecc.fuse()
"""


@pytest.mark.heavy
def test_a_test_files_failures_and_fixes_are_accepted_by_test(project):
    site = project.path / "lib"
    project.env.update(PYTHONPATH=str(site), PYTHONDONTWRITEBYTECODE="1")
    path = project.repro("test_ops", TESTS, 'dependencies = ["acmecc"]')
    project.write("test_own.py", "import pytest\n@pytest.mark.kernrepro('test_ops')\ndef test_waits(): pass")

    def run(version, body):
        install(site, version, body)
        project.pytest()
        return sorted(project.verdicts().values())

    assert run("0.9", "raise OSError") == ["fail"]
    assert run("1.0", BROKEN) == ["fail", "fail", "fail", "pass"]
    assert "::default" not in project.kernrepro("status").stdout
    assert project.kernrepro("accept", "--yes").returncode == 0
    [entry] = corpus.load(path, "test_ops").entries
    assert entry.cases == ('TestFuse::test_shapes[a "b" # c]', "TestFuse::test_shapes[x::y]", "test_plain")
    assert run("1.0", BROKEN) == ["pass", "xfail", "xfail", "xfail"]
    assert "1 skipped" in project.pytest("test_own.py").stdout
    assert run("1.1", SOUND) == ["fixed", "fixed", "fixed", "pass"]
    assert project.kernrepro("accept", "--yes").returncode == 0
    assert run("1.1", SOUND) == ["pass"] * 4
    assert "1 passed" in project.pytest("test_own.py").stdout


def test_a_fix_of_some_tests_splits_a_glob_on_fake_hardware(fake_hardware, project):
    header = "[[tool.kernrepro.xfail]]\ncases = ['test_op[*']\nmatch = 'cannot legalize'"
    project.repro("bug", "import pytest, triton\ndef test_op(op): pass\n", header)
    fake_hardware.run(OLD, "xfail", "other", case="test_op[only there]")
    for case, verdict in (("test_op[+]", "fixed"), ("test_op[-]", "xfail")):
        fake_hardware.run(OLD, "xfail", case=case)
        fake_hardware.run(NEW, verdict, case=case)
    assert fake_hardware.accept() == 0
    assert [(entry.cases, bool(entry.fixed)) for entry in fake_hardware.entries] == [
        (("test_op[-]", "test_op[only there]"), False),
        (("test_op[+]",), True),
    ]


def test_a_star_in_a_tests_name_takes_in_no_other_test_on_fake_hardware(fake_hardware, project):
    project.repro("bug", "import pytest\ndef test_op(op): pass\ndef test_gone(): pass\n")
    fake_hardware.run(OLD, "fail", case="test_gone")
    project.repro("bug", "import pytest\ndef test_op(op): pass\n")
    fake_hardware.run(OLD, "pass", case="test_op[+]")
    fake_hardware.run(OLD, "fail", case="test_op[*]")
    assert fake_hardware.refuses("cover test_op[+] too") and "test_gone" not in fake_hardware.said

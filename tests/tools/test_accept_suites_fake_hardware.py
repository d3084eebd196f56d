"""`accept`, `lint` and `status` on a suite's bugs. The results are made up, by the real rules for verdicts."""

import dataclasses
import json
import re

import pytest

from support.accepting import NEW, OLD, FakeSuite

FUSE, TILE = "cannot fuse tensor<{0}x4xf16> of shape ({0}, 4)", "no tile for this layout"
KNOWN = """\
# Ask the vendor before editing.

[[xfail]]   # the oldest one
title = "Fusing fails"
url = "https://example.org/1"
when = { vendor = "metax", mode = "device", arch = "80" }
cases = [
  "tests/test_a.py::test_x[*]",  # all sizes
  "tests/test_b.py::test_x[1]",  # only this size
]
match = 'cannot fuse'

# The end.
"""
BROKEN = {name: FUSE.format(1) for name in ("a::test_x[1]", "a::test_x[2]", "b::test_x[1]")}


@pytest.fixture
def suite(project, capsys):
    return FakeSuite(project, capsys)


@pytest.fixture
def known(suite):
    suite.path.write_text(KNOWN)
    assert set(suite.run(OLD, BROKEN).values()) == {"xfail"}
    return suite


def test_each_bug_gets_one_entry_whose_globs_cover_no_test_that_passed(suite):
    outcomes = {f"a::test_x[{n}]": FUSE.format(n) for n in range(9)}
    outcomes |= {
        f"b::test_x[{n}-{t}]": FUSE.format(n) if t == "bf16" else None for n in range(4) for t in ("bf16", "f32")
    }
    outcomes |= {"a::test_y[1]": TILE, "a::test_y[2]": None}
    suite.run(OLD, outcomes)
    assert suite.accept() == 0
    assert [entry.cases for entry in suite.entries] == [
        ("tests/test_a.py::test_x[*]", "tests/test_b.py::test_x[*-bf16]"),
        ("tests/test_a.py::test_y[1]",),
    ]
    assert suite.accept() == 0 and "Nothing to accept" in suite.said
    assert suite.run(OLD, outcomes) == {name: "xfail" if text else "pass" for name, text in outcomes.items()}
    assert suite.command("lint") == 0 and "0 errors, 0 warnings" in suite.said
    suite.command("status", "--json")
    assert [(bug["tests"], bug["verdicts"]) for bug in json.loads(suite.said)["bugs"]] == [
        (13, {"xfail": 13}),
        (1, {"xfail": 1}),
    ]


def test_no_glob_covers_a_test_that_was_not_selected_and_a_later_failure_joins_the_entry(suite):
    suite.run(OLD, {f"a::test_x[{n}]": FUSE.format(n) for n in range(3)}, unselected=["a::test_x[3]", "a::test_x[4]"])
    assert suite.accept() == 0
    verdicts = suite.run(OLD, {"a::test_x[3]": None, "a::test_x[4]": FUSE.format(4)})
    assert list(verdicts.values()) == ["pass", "fail"]
    assert suite.accept() == 0 and "more tests of the known bug" in suite.said
    assert [entry.cases for entry in suite.entries] == [tuple(f"tests/test_a.py::test_x[{n}]" for n in (0, 1, 2, 4))]


def test_builds_on_which_the_same_tests_fail_share_an_entry_and_others_do_not(suite):
    builds = {arch: dataclasses.replace(OLD, arch=arch) for arch in ("80", "86", "90")}
    outcomes = {"80": BROKEN, "86": BROKEN, "90": {**BROKEN, "a::test_x[2]": None}}
    for arch, build in builds.items():
        suite.run(build, outcomes[arch], f"sm{arch}")
    assert suite.accept() == 0
    assert [entry.when["arch"] for entry in suite.entries] == [("80", "86"), ("90",)]
    for arch, build in builds.items():
        assert set(suite.run(build, outcomes[arch], f"sm{arch}").values()) <= {"xfail", "pass"}


def test_a_whole_fix_adds_one_line_and_the_bugs_return_keeps_its_title(known):
    assert set(known.run(NEW, dict.fromkeys(BROKEN)).values()) == {"fixed"}
    assert known.accept() == 0
    line = 'fixed = { vendor = "metax", sdk = ">=3.10.0.1", triton = ">=3.0.0+metax3.10.0.1" }\n'
    assert known.path.read_text() == KNOWN.replace("fuse'\n", f"fuse'\n{line}")
    newest = dataclasses.replace(NEW, sdk="4.0")
    assert set(known.run(newest, BROKEN).values()) == {"regressed"}
    assert known.accept() == 0 and "the bug is back" in known.said
    assert [entry.url for entry in known.entries] == ["https://example.org/1"] * 2
    assert set(known.run(newest, BROKEN).values()) == {"xfail"}
    assert set(known.run(NEW, dict.fromkeys(BROKEN)).values()) == {"pass"}


def test_a_fix_of_some_tests_splits_the_entry_and_keeps_the_comments(known):
    outcomes = {**BROKEN, "a::test_x[2]": None}
    known.run(NEW, outcomes)
    assert known.accept() == 0
    text = known.path.read_text()
    assert all(comment in text for comment in ("# Ask the", "# the oldest one", "# only this size", "# The end."))
    assert list(known.run(NEW, outcomes).values()) == ["xfail", "pass", "xfail"]
    assert set(known.run(OLD, BROKEN).values()) == {"xfail"}
    assert known.run(NEW, BROKEN)["a::test_x[2]"] == "regressed"
    assert known.command("lint") == 0


def test_a_fix_waits_for_the_entrys_other_tests_even_in_files_that_were_not_named(known):
    known.run(NEW, {"a::test_x[1]": None, "a::test_x[2]": None})
    assert known.accept(str(known.project.path / "tests/test_a.py")) == 1
    assert "also covers tests/test_b.py::test_x[1]" in known.said and known.path.read_text() == KNOWN


def test_a_glob_that_was_too_wide_is_narrowed(known):
    outcomes = {**BROKEN, "a::test_x[3]": None}
    assert known.run(OLD, outcomes)["a::test_x[3]"] == "fixed"
    assert known.accept() == 0
    assert list(known.run(OLD, outcomes).values()) == ["xfail", "xfail", "xfail", "pass"]
    assert not known.entries[0].fixed


def test_a_cure_by_an_edit_is_not_credited_to_the_vendor(known):
    known.run(OLD, dict.fromkeys(BROKEN))
    assert known.accept() == 1 and "no version changed" in known.said
    for name in "ab":
        known.project.write(f"tests/test_{name}.py", "import pytest\ndef test_x(n): pass  # worked around\n")
    known.run(OLD, dict.fromkeys(BROKEN))
    assert known.accept() == 0
    assert known.path.read_text() == "# Ask the vendor before editing.\n\n# The end.\n"


def test_a_test_stays_in_an_entry_while_it_fails_on_another_card(known):
    known.run(dataclasses.replace(OLD, device="MetaX C550"), BROKEN, "other")
    known.project.write("tests/test_b.py", "import pytest\ndef test_x(n): pass  # worked around\n")
    known.run(OLD, {"b::test_x[1]": None})
    assert known.accept() == 1 and "fail on other" in known.said and known.path.read_text() == KNOWN


def test_a_file_that_failed_to_import_is_fixed_when_its_tests_pass(suite):
    suite.run(OLD, {"a::default": TILE})
    assert suite.accept() == 0 and suite.entries[0].cases == ("tests/test_a.py::*",)
    outcomes = {"a::test_x[1]": None, "a::test_y[1]": None}
    assert set(suite.run(NEW, outcomes).values()) == {"fixed"}
    assert suite.accept() == 0 and len(suite.entries) == 1
    assert set(suite.run(NEW, outcomes).values()) == {"pass"}


def test_many_refusals_for_one_reason_are_one_line(suite):
    suite.run(OLD, BROKEN)
    for name in "ab":
        suite.project.write(f"tests/test_{name}.py", "import pytest\ndef test_x(n): pass  # edited\n")
    assert suite.accept() == 1
    assert suite.said.startswith("refused tests/test_a.py::test_x[1] and 2 more on lab: the script has been edited")
    assert len(suite.said.splitlines()) == 1


@pytest.mark.parametrize(
    ("glob", "finding"),
    [
        ("tests/test_c.py::*", "error: .*no file has that path"),
        ("./tests/test_a.py::*", "error: .*did you mean 'tests/test_a.py'"),
        ("test/*", "error: .*no file has that path"),
        ("tests/test_a.py", "error: .*write 'tests/test_a.py::\\*'"),
        ("tests/*::test_z*", "error: .*the source has no 'test_z\\*'"),
        ("tests/test_a.py::TestX::test_x", "error: .*the source has no 'TestX'"),
        ("tests/test_a.py::test_x", "error: .*has parameters"),
        ("tests/test_a.py::test_x[?]", "warning: .*none of the tests in the results"),
        ("*bf16*", "warning: .*none of the tests in the results"),
    ],
)
def test_lint_finds_a_glob_that_matches_no_test_on_its_line(known, glob, finding):
    known.path.write_text(KNOWN.replace("tests/test_b.py::test_x[1]", glob))
    assert known.command("lint") == finding.startswith("error")
    assert len(known.said.splitlines()) == 2
    assert re.search(f"kernrepro-xfail.toml:9: {finding}", known.said)

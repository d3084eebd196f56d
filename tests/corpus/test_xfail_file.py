"""Reading and editing `kernrepro-xfail.toml`, and writing globs for it."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_kernrepro.corpus import edit, xfail_file
from pytest_kernrepro.model import Case, Entry, KernreproError, Signature
from pytest_kernrepro.rules import globs
from support.properties import mangled, seeded

PATH = Path("/lib", xfail_file.NAME)
TEXT = """\
# Known failures.
[[xfail]]
cases = [
    "tests/ops/test_gla.py::test_chunk*",  # all of them
    "tests/*::test_norm[4-?]",
]
url = "https://example.org/issues/1"
when = { vendor = "metax", sdk = "<3.8", fla-core = "0.4" }
raises = "RuntimeError"
match = 'failed to legalize operation'

# The next one.
[[xfail]]
cases = "*::test_scan"
signal = "SIGABRT"
"""


def parse(text):
    return xfail_file.parse(text, PATH, ())


@pytest.mark.parametrize(
    ("file", "test", "lines"),
    [
        ("tests/ops/test_gla.py", "test_chunk[4-64]", [2]),
        ("tests/ops/test_gla.py", "test_scan", [13]),
        ("tests/test_gla.py", "test_chunk", []),
        ("tests/deep/er/test_x.py", "test_norm[4-?]", [2]),
        ("tests/test_x.py", "test_norm[4-8]", []),
        ("tests/test_x.py", "test_norm4", []),
        ("../other/test_x.py", "TestA::test_scan", [13]),
    ],
)
def test_only_a_star_is_special_in_a_glob_over_node_ids(file, test, lines):
    entries = parse(TEXT).entries_for((PATH.parent / file).resolve())
    assert [entry.line for entry in entries if entry.covers(Case(test))] == lines


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("raises", "rases", "9: .*did you mean 'raises'"),
        ("vendor =", "vender =", "8: .*did you mean 'vendor'"),
        ("fla-core", "trition", "8: .*did you mean 'triton'"),
        ('fla-core = "0.4"', 'gpu = "A100"', "8: unknown condition key 'gpu'"),
        ("url", "reason", "7: .*write title"),
        ('cases = "*::test_scan"\n', "", "13: an entry must name its tests"),
        ('signal = "SIGABRT"\n', "", "13: .*must say how it fails"),
        ("failures.\n[[xfail]]", "failures.\n[[tool.kernrepro.xfail]]", r"2: .*start each entry with a line \[\[xfail"),
        ("operation'", "(operation'", "10: .*not a valid regex"),
        ('"RuntimeError"', "RuntimeError", "9: the file is not valid TOML"),
    ],
)
def test_a_mistake_is_refused_with_its_line(right, wrong, message):
    with pytest.raises(KernreproError, match=f"^{PATH}:{message}"):
        parse(TEXT.replace(right, wrong))


@seeded
@given(mangled(TEXT))
def test_any_text_is_read_or_refused_and_an_edit_changes_only_what_it_means_to(text):
    try:
        before = parse(text).entries
        after = parse(edit.add_entry(text, Entry(Signature(("x",)), cases=("a\\b", "c" * 120)), is_toml=True)).entries
    except KernreproError as error:
        assert re.match(rf"{PATH}:\d+: |{xfail_file.NAME}'s layout", str(error))
        return
    assert [entry.cases for entry in after] == [*(entry.cases for entry in before), ("a\\b", "c" * 120)]


def test_a_bug_keeps_its_id_through_edits_and_no_two_entries_share_one():
    ids = [entry.bug for entry in parse(TEXT + TEXT).entries]
    edited = edit.add_fixed(edit.set_cases(TEXT, 0, ["other*"], is_toml=True), 0, {"sdk": (">=4",)}, is_toml=True)
    assert len(set(ids)) == 4 and [entry.bug for entry in parse(edited).entries] == ids[:2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_an_edit_keeps_the_encoding_and_the_line_ends(tmp_path, encoding):
    text = TEXT.replace("Known failures.", "这些测试在沐曦的显卡上已知会失败，请勿删除。")
    path = tmp_path / xfail_file.NAME
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    file = xfail_file.load(path, ())
    xfail_file.save(path, file.text, edit.add_fixed(file.text, 1, {"sdk": ("4",)}, is_toml=True))
    assert path.read_bytes() == f'{text}fixed = {{ sdk = "4" }}\n'.replace("\n", "\r\n").encode(encoding)


_parameters = st.lists(st.sampled_from(["1", "2", "16", "bf16", "", "?", "[0]"]), min_size=1, max_size=4).map("-".join)
_tests = st.builds("t.py::{}[{}]".format, st.sampled_from(["test_a", "test_ab"]), _parameters)


@seeded
@given(st.dictionaries(_tests, st.sampled_from([True, True, False]), min_size=20, max_size=80))
def test_globs_match_the_failing_tests_and_no_other(fails):
    wanted = [test for test in fails if fails[test]]
    assert globs.matching(globs.narrowest(wanted, fails, {"t.py::test_a", "t.py::test_ab"}), fails) == wanted


def test_a_glob_gives_every_parameter_that_its_tests_share():
    tests = [f"t.py::test[{n}-{kind}-{flag}-cuda]" for n in range(5) for kind in ("bf16", "f32") for flag in (0, 1)]
    wanted = [test for test in tests if "bf16-1" in test]
    assert globs.narrowest(wanted, tests, {"t.py::test"}) == ["t.py::test[*-bf16-1-cuda]"]

"""Reading and editing headers."""

import dataclasses
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_kernrepro import corpus
from pytest_kernrepro.corpus import edit, header
from pytest_kernrepro.files.text import decode
from pytest_kernrepro.model import Case, Entry, KernreproError, Signature
from support.properties import mangled, seeded

SCRIPT = """\
#!/usr/bin/env python
# /// script
# dependencies = ["torch", "triton>=2"]
#
# [tool.kernrepro]
# title = "归约使编译器崩溃"
# timeout = 1.5
# requires = { python = 3.10 }
#
# [tool.kernrepro.cases]
# kernel = {}  # as reported
# eager = { args = "--eager 'a b'", env = { SWITCH = 1 }, role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia", arch = "<70", Torch_NPU = ["2.9", "2.10"] }
# signal = 6
# match = 'Cannot select: intrinsic %llvm\\.nvvm'
#
# # The same bug in another guise.
# [[tool.kernrepro.xfail]]
# hang = true
# fixed = { triton = ">=3.0.0" }  # by the new lowering
# ///
print("完成")
"""
SAVED_AS = {
    "bom": SCRIPT.encode("utf-8-sig"),
    "crlf": SCRIPT.replace("\n", "\r\n").encode(),
    "cr": SCRIPT.replace("\n", "\r").encode(),
    "mixed ends": SCRIPT.replace("\n", "\r\n", 4).encode(),
    "gbk": SCRIPT.encode("gbk"),
    "gbk with a cookie": SCRIPT.replace("#!/usr/bin/env python", "# -*- coding: gbk -*-").encode("gbk"),
    "utf-16": SCRIPT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a bom": SCRIPT.encode("utf-16-be"),
    "trailing blanks": SCRIPT.replace("\n", " \t\n").encode(),
    "no-break spaces": SCRIPT.replace(" = ", "\xa0=\xa0").encode(),
    "tabs": SCRIPT.replace("\n# ", "\n#\t").encode(),
    "no blank after the hash": SCRIPT.replace("\n# ", "\n#").encode(),
    "indented": SCRIPT.replace("\n#", "\n  #").encode(),
    "bare empty lines": SCRIPT.replace("\n#\n", "\n\n").encode(),
}


def parse(source):
    return corpus.parse(source, Path("r.py"), "r", known={"torch-npu"})


def block(toml):
    return "".join(f"# {line}\n" for line in ["/// script", *toml.split("\n"), "///"])


def entry(toml):
    return block(f"[[tool.kernrepro.xfail]]\n{toml}")


def meaning(repro):
    def unplaced(items):
        return [dataclasses.replace(item, line=0) for item in items]

    return dataclasses.replace(
        repro, path=None, source="", cases=unplaced(repro.cases), entries=unplaced(repro.entries)
    )


def test_a_header_is_read_with_its_lines():
    repro = parse(SCRIPT)
    assert (repro.title, repro.timeout, repro.requires) == ("归约使编译器崩溃", 1.5, {"python": ("3.10",)})
    assert repro.cases == (
        Case("kernel", line=11),
        Case("eager", ("--eager", "a b"), {"SWITCH": "1"}, "workaround", line=12),
    )
    when = {"vendor": ("nvidia",), "arch": ("<70",), "torch-npu": ("2.9", "2.10")}
    assert repro.entries == (
        Entry(Signature((r"Cannot select: intrinsic %llvm\.nvvm",), signal="SIGABRT"), when, line=14),
        Entry(Signature(hang=True), fixed=({"triton": (">=3.0.0",)},), line=20),
    )


@pytest.mark.parametrize("written", ["6", "-6", '"abrt"', '"SIGABRT"', '"SIGIOT"'])
def test_a_signal_becomes_its_name(written):
    assert parse(entry(f"signal = {written}")).entries[0].signature.signal == "SIGABRT"


@pytest.mark.parametrize("how", SAVED_AS)
def test_a_file_reads_alike_however_it_was_saved_and_an_edit_keeps_its_bytes(how, tmp_path, capsys):
    path = tmp_path / "r.py"
    path.write_bytes(SAVED_AS[how])
    path.chmod(0o750)
    repro = corpus.load(path, "r", {"torch-npu"})
    assert meaning(repro) == meaning(parse(SCRIPT))
    exec(compile(repro.source.encode(), "r.py", "exec"), {})
    assert capsys.readouterr().out == "完成\n"

    edit.save(path, repro.source, edit.add_fixed(repro.source, 0, {"sdk": (">=4",)}))
    codec = {"utf-16": "utf-16-le", "utf-16 without a bom": "utf-16-be"}.get(how, "ascii")
    ending = {"crlf": "\r\n", "utf-16": "\r\n", "cr": "\r"}.get(how, "\n")
    added = f'# fixed = {{ sdk = ">=4" }}{ending}'.encode(codec)
    assert added in path.read_bytes()
    assert path.read_bytes().replace(added, b"") == SAVED_AS[how]
    assert path.stat().st_mode & 0o777 == 0o750


def test_utf_32_is_read():
    assert decode("错误".encode("utf-32")) == "错误"


REFUSED = {
    "# /// script\n# dependencies = []\nimport os\n": "1: the header is not closed",
    block("") + "x = 1\n" + block(""): "5: this looks like part of a header",
    block("") + "# [[tool.kernrepro.xfail]]\n": "4: this looks like part of a header",
    "# // script\n# [tool.kernrepro]\n# ///\n": "1: this looks like part of a header",
    '"""\n[tool.kernrepro]\n"""\n': "2: this looks like part of a header",
    block("[tool.kernrepo]\ntitle = 'x'"): "2: the table 'tool.kernrepo' would be ignored",
    block("[tool.pytest-kernrepro]"): "2: the table .* would be ignored",
    block("[kernrepro]"): r"2: .*write \[tool.kernrepro\]",
    block("title = 'x'"): r"2: .*under \[tool.kernrepro\]",
    block("[tool.kernrepro]\ntitel = 'x'"): "3: unknown key 'titel'.*did you mean 'title'",
    block("[tool.kernrepro]\ndependencies = []"): "3: .*at the top of the header",
    block("[tool.kernrepro]\ntitle = 'x'\ntitle = 'y'"): "4: .*given twice",
    block("[tool.kernrepro]\ntitle = “x”"): "3: .*plain ASCII quotes",
    block("[tool.kernrepro]\ntimeout = nan"): "3: timeout must be a number of seconds",
    block("[tool.kernrepro]\ncases = ['a']"): "3: 'cases' must be a table",
    block("[tool.kernrepro.cases]\na = {}\ntimeout = 3"): "4: timeout would be read as a case",
    block("[tool.kernrepro.cases]\n'a::b' = {}"): "3: the case name",
    block("[tool.kernrepro.cases.a]\nrole = 'contrl'"): "3: .*did you mean 'control'",
    block("dependencies = ['torch triton']"): "2: 'torch triton' is not a requirement",
    entry("when = { vendor = 'amd' }"): "2: an xfail entry must say how it fails",
    entry("hang = true\nwhen = { tritn = '3' }"): "4: .*did you mean 'triton'",
    entry("hang = true\nwhen = { cupy = '3' }"): "4: .*must be among the dependencies",
    entry("hang = true\nwhen = { mode = 'interpreter' }"): "4: .*did you mean 'interpret'",
    entry("hang = true\nwhen = { vendor = 'amd,nvidia' }"): "4: vendor takes a name, a glob or a list",
    entry("hang = true\nwhen = { sdk = '=>3' }"): "4: .*cannot be compared",
    entry("hang = true\nwhen = { sdk = [] }"): "4: sdk is empty",
    entry("hang = true\nwhen = { sdk = '1', SDK = '2' }"): "4: .*given twice",
    entry("hang = true\nfixed = {}"): "4: fixed must say where",
    entry("hang = true\ncases = 'defualt'"): "4: .*did you mean 'default'",
    entry("hang = true\nsignal = 6"): "4: no run ends with both",
    entry("exit = 77"): "3: exit must be a failing status",
    entry("raises = 'RuntimeError: boom'"): "3: raises takes a class name",
    entry('match = "a\\.b"'): "3: .*'single quotes'",
    entry("match = 'f(x'"): "3: .*not a valid regex",
    entry("match = ''"): "3: .*found in any output",
    entry("match = '(a+)+$'"): "3: .*may never finish",
    block("[tool.kernrepro.cases]\n" + "\n".join(f"c{n} = {{}}" for n in range(1001))): "2: .*limit of 1000",
    entry("\n[[tool.kernrepro.xfail]]" * 200): "2: .*limit of 200",
    block("x = " + "[" * 5000 + "]" * 5000): "1: .*nested too deeply",
    block("a." * 50_000 + "a = 1"): "1: .*nested too deeply",
    block("# " + "x" * 300_000): "1: .*limit of 256 KiB",
}


@pytest.mark.parametrize("source", REFUSED, ids=REFUSED.values())
def test_a_mistake_is_refused_with_its_line(source):
    with pytest.raises(KernreproError, match=f"^r.py:{REFUSED[source]}"):
        parse(source)


def test_other_tools_tables_and_blocks_are_left_alone():
    source = block("[tool.uv]\nexclude-newer = 2024-01-01") + "# /// other\n# text\n# ///\n"
    assert [case.name for case in parse(source).cases] == ["default"]


@settings(seeded, max_examples=300)
@given(mangled(SCRIPT))
def test_a_mangled_header_is_read_or_refused_and_never_ignored(source):
    try:
        repro = parse(source)
    except KernreproError as error:
        assert re.match(r"r\.py:\d+: ", str(error))
    else:
        assert len(repro.entries) >= source.count("\n# [[tool.kernrepro.xfail]]\n")


LAYOUTS = [
    SCRIPT,
    "print()",
    "#!/bin/python\n# coding: utf-8\n# A comment.\n",
    block("[tool.kernrepro.xfail]\nhang = true  # one table"),
    block("[tool.kernrepro]\nxfail = [\n  { hang = true },  # inline\n]"),
    block("[tool.kernrepro]\nxfail = { hang = true, fixed = [{ sdk = '1' }] }"),
    block("tool.kernrepro.title = 'dotted'\n[tool.uv]\nx = 1"),
    entry(
        "match = [\n  'a',  # first\n  'b',\n]\n[tool.kernrepro.xfail.when]\nsdk = 1\n[tool.kernrepro.cases]\nk = {}"
    ),
    entry("hang = true\n[tool.kernrepro.xfail.fixed]\nsdk = 1"),
    entry("hang = true\n[[tool.kernrepro.xfail.fixed]]\nsdk = 1\n[[tool.kernrepro.xfail]]\nexit = 3"),
    entry("hang = true\nfixed.sdk = 1\nfixed.driver = 2"),
]
words = st.text("ab '\"\\#/\n\t\x1b\u2028é中", min_size=1, max_size=8).filter(str.strip)
values = st.lists(st.sampled_from([">=3.1", "8.3.RC2", "3.0.0+metax3.5"]), min_size=1, max_size=2).map(tuple)
whens = st.dictionaries(st.sampled_from(["sdk", "triton", "torch-npu"]), values, min_size=1)


@pytest.mark.parametrize("source", LAYOUTS, ids=range(len(LAYOUTS)))
@settings(seeded, max_examples=12)
@given(words, whens, whens)
def test_edits_round_trip_and_keep_comments_and_the_hash(source, text, when, fixed):
    before = parse(source)
    new = Entry(Signature((re.escape(text),), raises="Error"), when, line=0)
    after = parse(edit.add_fixed(edit.add_entry(source, new), 0, fixed))
    first, *others = [*meaning(before).entries, new]
    entries = [dataclasses.replace(first, fixed=(*first.fixed, fixed)), *others]
    assert meaning(after) == dataclasses.replace(meaning(before), entries=entries)
    assert all(comment in after.source for comment in re.findall(r"(?<= )# .*|^#!.*", source))
    assert after.source.startswith("#!") == source.startswith("#!")
    assert corpus.script_of(after, {}).hash == corpus.script_of(before, {}).hash
    described = parse(edit.describe(source, title=text, dependencies=["jax"], timeout=5))
    assert (described.title, described.dependencies, described.timeout) == (" ".join(text.split()), ("jax",), 5)


def test_a_fix_goes_under_its_entry_and_not_under_the_next_ones_comment():
    assert 'nvvm\'\n# fixed = { sdk = "1" }\n#\n# # The same bug' in edit.add_fixed(SCRIPT, 0, {"sdk": ("1",)})


def test_an_edit_does_not_overwrite_a_newer_file(tmp_path):
    path = tmp_path / "r.py"
    path.write_text("print('newer')\n")
    with pytest.raises(KernreproError, match="changed while"):
        edit.save(path, "print()\n", "pass\n")
    assert path.read_text() == "print('newer')\n"


def test_which_files_are_reproducers(project):
    for name in ["b", "a/deep/x", "中 文", "_helper", "_old/y", ".hidden/z", "._b", "conftest"]:
        project.repro(name, "")
    folder = project.path / "repros"
    (folder / "a" / "loop").symlink_to(folder)
    paths = corpus.discover(folder)
    assert [corpus.repro_id(path, folder) for path in paths] == ["a/deep/x", "b", "中 文"]
    assert sorted(path for path in folder.rglob("*.py") if corpus.is_repro(path, folder)) == paths


def test_what_travels_with_a_script_and_changes_its_hash(project):
    path = project.repro("r", "import jax, near\nfrom pkg import part\nopen('_data.bin')\n")
    project.repro("near", "import far")
    for name in ["far", "_always", "pkg/__init__", "pkg/part", "jax/another_bug", "unrelated", "_build/big"]:
        project.repro(name, "")
    (path.parent / "_data.bin").write_bytes(b"\xff\r\n")
    repro = corpus.load(path, "r")
    files = corpus.files_of(repro)
    assert sorted(files) == ["_always.py", "_data.bin", "far.py", "near.py", "pkg/__init__.py", "pkg/part.py", "r.py"]
    assert files["_data.bin"].encode("utf-8", "surrogateescape") == b"\xff\r\n"
    variants = [(repro, files), (repro, {**files, "far.py": "1"}), (dataclasses.replace(repro, timeout=1), files)]
    assert len({corpus.script_of(*each).hash for each in variants}) == 3


def test_the_reference_lists_every_key(root):
    page = (root / "docs" / "reproducers.md").read_text()
    keys = {*header.SCRIPT_KEYS, *header.REPRO_KEYS, *header.CASE_KEYS, *header.ENTRY_KEYS} - {"tool"}
    assert [key for key in keys if f"| `{key}` |" not in page] == []
    assert len(parse(re.search("```python\n(# /// script.*?)```", page, re.DOTALL)[1]).entries) == 1

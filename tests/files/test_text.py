"""Whole files are read in the encoding that they were saved in, and an edit keeps the bytes around it."""

import pytest

from pytest_kernrepro import corpus
from pytest_kernrepro.corpus import edit
from pytest_kernrepro.files.text import decode

SCRIPT = '# /// script\n# [tool.kernrepro]\n# title = "{}"\n# ///\nimport os\n\nos.abort()\n'
CHINESE = "归约使编译器崩溃"
STEPS = "step 1 | loss 0.5 | lr 3.0e-04\n" * 9000
#: A title, the codec that it is saved in, and the bytes before and after the script.
SCRIPTS = {
    "western": ("Müller, café, Größe", "cp1252", b"# coding: cp1252\n", b""),
    "western with no coding line": ("plain", "ascii", b"", "# Müller, café\n".encode("cp1252")),
    "accents that are also valid GBK": ("föö", "utf-8", b"", "# bąr\n".encode()),
    "symbols": ("Δ≤ε", "utf-8", b"", b""),
    "a stray byte": (CHINESE, "utf-8", b"", b"# \xff\n"),
    "big-endian utf-16": (CHINESE, "utf-16-be", b"\xfe\xff", b""),
    "little-endian utf-32": (CHINESE, "utf-32-le", b"\xff\xfe\0\0", b""),
    "big-endian utf-32": (CHINESE, "utf-32-be", b"\0\0\xfe\xff", b""),
    "a coding line": ("Привет", "koi8-r", b"# coding: koi8-r\n", b""),
    "a wrong coding line": (CHINESE, "gbk", b"# coding: utf-8\n", b""),
    "an encoding in the code": (CHINESE, "utf-8", b"", b"open('a', encoding='gb18030')\n"),
}
LOGS = {
    "colours": "\x1b[31m错误\x1b[0m: 设备上没有空间\n" * 3,
    "late Chinese": f"{STEPS}OSError: 设备上没有空间\n",
    "Chinese throughout": "第 1 步，损失下降\n" * 30_000,
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_keeps_its_meaning_and_its_bytes(name, tmp_path):
    title, codec, before, after = SCRIPTS[name]
    path = tmp_path / "r.py"
    path.write_bytes(before + SCRIPT.format(title).encode(codec) + after)
    repro = corpus.load(path, "r")
    assert repro.title == title
    edit.save(path, repro.source, edit.describe(repro.source, title=title * 2))
    assert path.read_bytes() == before + SCRIPT.format(title * 2).encode(codec) + after


def test_new_text_follows_the_coding_line_of_an_ascii_script(tmp_path):
    path = tmp_path / "r.py"
    path.write_text("# coding: gbk\n" + SCRIPT.format("plain"))
    source = corpus.load(path, "r").source
    edit.save(path, source, edit.describe(source, title=CHINESE))
    assert path.read_bytes() == ("# coding: gbk\n" + SCRIPT.format(CHINESE)).encode("gbk")


@pytest.mark.parametrize("codec", ["utf-8", "gbk", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", LOGS)
def test_a_log_is_read_in_any_encoding(name, codec):
    assert decode(LOGS[name].encode(codec)).splitlines() == LOGS[name].splitlines()


@pytest.mark.parametrize("zeros", [1, 7, 4096])
def test_the_zeros_that_a_crash_leaves_do_not_make_a_file_utf_16(zeros):
    assert decode(STEPS.encode() + b"\0" * zeros) == STEPS + "\0" * zeros


def test_a_byte_order_mark_settles_even_a_short_text():
    assert decode("错误".encode("utf-32")) == "错误"

"""Reading, finding and selecting from the matrix, and its schema."""

import json
import re
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_kernrepro import vendors
from pytest_kernrepro.matrix.load import MATRIX_KEYS, find_matrix, load_matrix, select
from pytest_kernrepro.matrix.stack import STACK_KEYS
from pytest_kernrepro.model import KernreproError, Stack
from support.properties import mangled, seeded

MATRIX = """\
version: 1
repros: 我的 复现
stacks:
  cpu: {vendor: cpu}
  metax-3.5:
    vendor: metax
    python: python3.10
    launcher: [ssh, -o, User ci, lab]
    setup: source /opt/maca/env.sh
    env: {A: "1", B: "off", C: "3.10", D: "010"}
    devices: [0, 1]
    slots: 4
    memory: 8G
    tags: [nightly]
  sm80: {vendor: nvidia, mode: compile, arch: 80, packages: ["triton>=3,<3.2", numpy], tags: [nightly, nogpu]}
"""
STACKS = {
    "cpu": Stack("cpu", "cpu", "interpret"),
    "metax-3.5": Stack(
        "metax-3.5", "metax", "device", None, "python3.10", ("ssh", "-o", "User ci", "lab"), "source /opt/maca/env.sh",
        {"A": "1", "B": "off", "C": "3.10", "D": "010"}, (), ("0", "1"), 4, ("nightly",), 8 << 30,
    ),
    "sm80": Stack("sm80", "nvidia", "compile", "80", packages=("triton>=3,<3.2", "numpy"), tags=("nightly", "nogpu")),
}  # fmt: skip
SCHEMA = json.loads((files("pytest_kernrepro") / "schemas" / "matrix.schema.json").read_text())


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("matrix") / "matrix.yaml"

    def load(data):
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return load_matrix(path)

    return load


def is_valid(text):
    return jsonschema.Draft202012Validator(SCHEMA).is_valid(yaml.safe_load(text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16", "utf-16-le"])
def test_any_encoding_with_crlf(load, encoding):
    matrix = load(MATRIX.replace("\n", "\r\n").encode(encoding))
    assert (matrix.stacks, matrix.repros) == (STACKS, matrix.path.parent / "我的 复现")


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("  ", "\t"),
        ("  ", "\xa0\xa0"),
        (": ", ":\t"),
        (": ", ":\xa0"),
        ("    vendor", "\tvendor"),
        ("\n", "  \n"),
        ("version: 1\n", "---\n"),
        ("cpu: {vendor: cpu}", "cpu:"),
        ("vendor: metax", "Vendor: MetaX"),
        ("vendor: metax", "vendor: 沐曦"),
        ("vendor: metax", "<<: {vendor: maca, slots: 1}"),
        ("mode: compile", "mode: Compile"),
        ("arch: 80", "arch: sm_80"),
        ("arch: 80", "arch: 8.0"),
        ("arch: 80", "arch: ${KERNREPRO_UNSET:-${KERNREPRO_UNSET:-80}}"),
        ("python3.10", "3.10"),
        ('{A: "1", B: "off", C: "3.10", D: "010"}', "{A: 1, B: off, C: 3.10, D: 010}"),
        ('{A: "1", B: "off", C: "3.10", D: "010"}', "[A=1, B=off, C=3.10, D=010]"),
        ("[ssh, -o, User ci, lab]", "ssh -o 'User ci' lab"),
        ("[0, 1]", "0,1"),
        ("[0, 1]", "${KERNREPRO_UNSET:-0, 1}"),
        ("[nightly]", "nightly"),
        ('"triton>=3,<3.2"', "triton>=3,<3.2"),
        ('["triton>=3,<3.2", numpy]', '"triton >= 3, < 3.2 numpy"'),
        ("8G", "8192 MiB"),
    ],
)
def test_the_ways_people_write_it(load, clean, typed):
    assert clean in MATRIX
    assert load(MATRIX.replace(clean, typed)).stacks == STACKS


def test_paths_are_from_the_matrix_unless_a_launcher_leads_elsewhere(load):
    fields = "vendor: cpu, python: 我的 venv/python, packages: [wheels/a.whl, 'b @ https://example.org/b.whl']"
    matrix = load(f"stacks:\n  here: {{{fields}}}\n  there: {{{fields}, launcher: ./go}}")
    here, there, folder = *matrix.stacks.values(), matrix.path.parent
    assert (here.python, *here.packages) == (f"{folder}/我的 venv/python", f"{folder}/wheels/a.whl", there.packages[1])
    assert (there.python, there.packages[0], there.launcher) == ("我的 venv/python", "wheels/a.whl", (f"{folder}/go",))


#: The schema refuses these too.
WRONG = {
    "stack: {}": "1: unknown key 'stack'.*did you mean 'stacks'",
    "version: 2": "1: .*reads version 1",
    "stacks: [cpu]": "1: stacks must be a table",
    "stacks:\n  a,b: {vendor: cpu}": "2: the stack name",
    "stacks:\n  a:\n  vendor: cpu": "2: the stack a needs a vendor",
    "stacks:\n  cpu:\n  mode: device": "3: mode would be read as a stack",
    "stacks:\n  cpu:\n    pyhton: x": "3: .*did you mean 'python'",
    "stacks:\n  cpu: {mode: interpet}": "2: .*did you mean 'interpret'",
    "stacks:\n  amd: {mode: compile}": "2: mode: compile needs the arch",
    "stacks:\n  amd: {arch: gfx942}": "2: arch is the target of mode: compile",
    "stacks:\n  cpu: {slots: 0}": "2: slots must be",
    "stacks:\n  cpu: {memory: 8}": "2: memory must be a size",
    "stacks:\n  cpu: {python: [a]}": "2: python must be one value",
    "stacks:\n  cpu: {env: [A]}": "2: env must be a table",
}
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
REFUSED = {
    **WRONG,
    "stacks:\n  a: {vendor: nvidea}": "2: .*did you mean 'nvidia'",
    "stacks:\n  a: {vendor:cpu}": "2: .*blank after the colon",
    "stacks:\n  cpu:\n  cpu:": "3: .*given twice, first on line 2",
    "stacks:\n  cpu:\n  CPU:": "3: .*given twice, first on line 2",
    "stacks:\n  a: {vendor: cpu,\n    Vendor: amd}": "3: .*given twice",
    "stacks:\n  cpu: {env: {A=1}}": "2: 'A' in env must be written as",
    "stacks:\n  cpu: {packages: triton=3.1}": "2: .*write '=='",
    "stacks:\n  cpu: {vendor: cpu\n": "2: not valid YAML",
    "stacks:\n  cpu:\n\tamd:": "3: the indentation mixes tabs and spaces",
    "stacks:\n---\nstacks:": "3: a second YAML document",
    "repros: !!python/name:os.getcwd x": "1: the YAML tag",
    "stacks: &a {b: *a}": r"1: \*a needs a complete &a",
    "stacks: " + "[" * 30 + "]" * 30: "1: nested deeper than the limit",
    BOMB: "6: with its aliases written out",
    "#" * 2_000_000: " is larger than the limit of 1 MiB",
}


@pytest.mark.parametrize("text", REFUSED, ids=REFUSED.values())
def test_a_mistake_is_refused_with_its_line(load, text):
    with pytest.raises(KernreproError, match=f"matrix.yaml:{REFUSED[text]}"):
        load(text)


@settings(seeded, max_examples=300)
@given(mangled(MATRIX) | st.binary(max_size=30))
def test_a_mangled_matrix_is_read_or_refused_with_a_line(load, data):
    try:
        stacks = load(data).stacks.values()
    except KernreproError as error:
        assert re.search(r"matrix\.yaml:\d+: ", str(error))
    else:
        assert {stack.vendor for stack in stacks} <= set(vendors.names())


@pytest.mark.parametrize(
    ("spec", "names"),
    [("nightly", "metax-3.5 sm80"), ("SM*, nogpu,cpu", "sm80 cpu"), ("*", "cpu metax-3.5 sm80"), ("MetaX", "metax")],
)
def test_selection(load, spec, names):
    assert [stack.name for stack in select(load(MATRIX), spec)] == names.split()


def test_a_name_that_selects_nothing_is_refused(load):
    with pytest.raises(KernreproError, match="did you mean 'nightly'"):
        select(load(MATRIX), "cpu,nightyl")


def test_an_unset_variable_fails_only_the_stack_that_needs_it(load, monkeypatch):
    text = "stacks:\n  cpu:\n  lab: {vendor: metax, launcher: [ssh, ${LAB_HOST}], tags: [far]}"
    monkeypatch.delenv("LAB_HOST", raising=False)
    assert select(load(text), "cpu") == (STACKS["cpu"],)
    with pytest.raises(KernreproError, match="matrix.yaml:3: the stack lab needs the environment variable LAB_HOST"):
        select(load(text), "far")
    monkeypatch.setenv("LAB_HOST", "a: [b] ${c}")
    assert select(load(text), "far")[0].launcher == ("ssh", "a: [b] ${c}")


def test_the_nearest_matrix_that_is_ours_is_found_even_when_broken(project):
    start = project.write("ci/matrix.yaml", "os: [linux]\npython-version: ['3.12']\n").parent
    assert find_matrix(None, start).path == project.path / "matrix.yaml"
    project.write("ci/matrix.yaml", "stacks: {cpu")
    with pytest.raises(KernreproError, match="ci/matrix.yaml:1: not valid YAML"):
        find_matrix(None, start)
    assert find_matrix(Path(".."), start).results == project.path / "results"


def test_without_a_matrix_the_shipped_one_stands_in(tmp_path):
    matrix = find_matrix(None, tmp_path)
    assert (matrix.path, matrix.results) == (None, tmp_path / "results")
    assert (matrix.repros / "fla" / "kkt.py").is_file()
    assert select(matrix, "nogpu")


def test_the_schema_and_the_reference_are_true(root, load):
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    stack = SCHEMA["$defs"]["stack"]["properties"]
    assert (tuple(SCHEMA["properties"]), tuple(stack)) == (MATRIX_KEYS, STACK_KEYS)
    assert tuple(stack["vendor"]["examples"]) == vendors.names()
    page = (root / "docs" / "stacks.md").read_text()
    assert [key for key in (*MATRIX_KEYS, *STACK_KEYS) if f"| `{key}` |" not in page] == []
    for text in (MATRIX, (root / "matrix.yaml").read_text(), *re.findall("```yaml\n(.*?)```", page, re.DOTALL)):
        assert is_valid(text) and load(text).stacks
    assert [text for text in WRONG if is_valid(text)] == []

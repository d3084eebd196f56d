"""The text of a JAX computation's script."""

import ast
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_kernrepro.corpus.from_launch import computation
from support.properties import seeded

RECORD = {"inputs": [], "runs": True, "on_processor": False, "replicas": 1, "partitions": 1}
RECORD |= {"options": {}, "config": {}, "flags": []}


def scripts(**record):
    versions = computation.versions({**RECORD, **record}, Path("absent"))
    return [computation.script(version, "name", "About.", str) for version in versions]


@seeded
@given(st.text("ab\"'\\{}# \n", max_size=20), st.text(max_size=20).filter(str.isprintable))
def test_a_module_and_its_options_stay_text(module, option):
    [script] = scripts(module=module, flags=[option], options={"name": option})
    tree = ast.parse(script)
    assert next(node.value.value for node in tree.body if isinstance(node, ast.Assign)).strip() == module.strip()
    assert option in [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]


@pytest.mark.parametrize(
    ("kind", "written"),
    [
        ("tensor<f32>", '(), "float32"'),
        ("tensor<3x4xbf16>", '(3, 4), "bfloat16"'),
        ("tensor<2xf8E4M3FN>", '(2,), "float8_e4m3fn"'),
        ("tensor<2xui8>", '(2,), "uint8"'),
        ("tensor<0x2xi1>", '(0, 2), "bool"'),
        ("tensor<2xcomplex<f64>>", '(2,), "complex128"'),
    ],
)
def test_an_input_gets_numpys_name_for_its_type(kind, written):
    assert f"np.zeros({written})" in scripts(module="", inputs=[kind])[0]


def test_a_path_in_a_kernels_bytecode_is_blanked_and_keeps_its_length():
    [script] = scripts(module=r'ir = "ML\EFR\00/\0Fgather\00/nfs/jos\C3\A9/k.py\00get\00"')
    blank = "_" * len("/nfs/josé/k".encode())
    assert rf'"ML\\EFR\\00/\\0Fgather\\00{blank}.py\\00get\\00"' in script


def test_constants_come_in_steps():
    values = ["<[7, 8]> : tensor<2xi32>", '<"0xAB00CD00"> : tensor<2xf16>', "_resource<__elided__> : tensor<9x9xf32>"]
    found = scripts(module="\n".join(f"%c = stablehlo.constant dense{value}" for value in values))
    kept = [[value in script for value in values] for script in found]
    assert kept == [[False, False, False], [True, False, False], [True, True, False]]
    assert "dense<2.0> : tensor<9x9xf32>" in found[-1]

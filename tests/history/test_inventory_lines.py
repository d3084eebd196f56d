"""Inventories of kernels in a results folder."""

import json
import shutil

import jsonschema

from pytest_kernrepro.history import inventory
from pytest_kernrepro.history.folder import load
from pytest_kernrepro.history.inventory import Inventory, Variant
from pytest_kernrepro.history.writer import RunWriter
from pytest_kernrepro.model import Build

BUILD = Build("nvidia", "compile", arch="90")
KERNELS = (
    Variant("add", "compiles", 4, 3, 0, 16, 0, {"x": "*fp32:16"}, {"N": "64"}),
    Variant("scan", "fails", 4, 3, error="SIGABRT"),
)
LISTED = Inventory("sm90", BUILD.id, KERNELS, ("python", "job.py"), "2026-01-02T03:04:05.000Z")


def written(folder):
    writer = RunWriter(folder)
    inventory.write(writer, LISTED, BUILD)
    writer.close(whole=False, finished=True)
    return writer.path


def test_an_inventory_fits_the_schema_and_survives_a_merge_and_a_copy(project, root):
    path = written(project.path / "elsewhere")
    schema = json.loads((root / "pytest_kernrepro" / "schemas" / "result.schema.json").read_text())
    for line in path.read_text().splitlines():
        jsonschema.validate(json.loads(line), schema)
    assert project.kernrepro("merge", "elsewhere").returncode == 0
    shutil.copy(path, project.path / "results" / "copy.jsonl")
    history = load(project.path / "results")
    assert inventory.read(history) == ([LISTED], [])
    assert history.build(LISTED.build) == BUILD


def test_a_damaged_inventory_is_named_and_left_out(tmp_path):
    path = written(tmp_path)
    path.write_text(path.read_text().replace('"registers": 16', '"registers": "many"'))
    problem = f"{path.name}: the inventory in line 4 is left out, because `registers` cannot be 'many'"
    assert inventory.read(load(tmp_path)) == ([], [problem])

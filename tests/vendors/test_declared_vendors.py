"""Vendors that a matrix declares. Every torch and management tool here is a fake."""

import dataclasses
import json
import re
import textwrap
from importlib.resources import files

import jsonschema
import pytest
import yaml
from hypothesis import given, settings

from pytest_kernrepro import vendors
from pytest_kernrepro.matrix.load import find_matrix, load_matrix
from pytest_kernrepro.model import KernreproError
from pytest_kernrepro.vendors import Compile, Facts, Sdk, identity
from pytest_kernrepro.vendors.from_yaml import VENDOR_KEYS, VERSION_TYPES
from support.fake_hardware import Machine
from support.properties import mangled, seeded

ACME = r"""vendors:
  acme:
    torch_device: acme
    extension: torch_acme
    marker: '^Acme '
    masks: [ACME_VISIBLE_DEVICES]
    sdk: {command: [acme-smi, --version], match: 'SDK (\S+)'}
    driver: {file: driver.txt}
"""
STACK = "stacks:\n  lab: {vendor: acme, python: env/bin/python}\n"
WHOLE = r"""vendors:
  Acme:
    marker: \+acme
    aliases: [Road Runner]
    imitated: no
    signs: [/dev/acme0, [/dev/dri, acme-smi]]
    tools: [acme-smi -L, [acme-smi, a b]]
    sdk: {variables: ACME_HOME, paths: {PATH: bin}, package: acme-rt}
    driver: none
    launch_options: {unroll: [1, "2", false, fast, ""]}
    switches: {ACME_OPT: 010}
    compile:
      arch: gfx(?P<major>9)(?P<minor>\d)\w
      example: gfx942
      backend: amd
      target: hip
      properties: {'*': {name: Acme One, warp_size: 64, total_memory: 1073741824}}
      env: {ACME_DEVICE: null}
      resources: {n_regs: [amdgcn, '\.vgpr_count:\s*(\d+)', 1]}
"""
SCHEMA = json.loads((files("pytest_kernrepro") / "schemas" / "matrix.schema.json").read_text())


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("declared") / "matrix.yaml"

    def load(data):
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return load_matrix(path)

    yield load
    load("")


@pytest.fixture
def machine(project):
    machine = Machine(project)
    machine.torch("2.8.0", ["Acme X1"] * 2, kind="acme", extension="torch_acme", mask="ACME_VISIBLE_DEVICES")
    machine.distribution("torch-acme", "1.4")
    machine.tool("acme-smi", {"--version": "acme-smi 0.3, SDK 4.2.1"})
    project.write("driver.txt", "kernel module 7.0.3\n")
    project.write("matrix.yaml", ACME + STACK)
    return machine


def doctor(project, stack="lab"):
    return json.loads(project.kernrepro("doctor", "--json", f"--device={stack}").stdout)[0]


def test_a_fake_declared_vendor_is_a_vendor_everywhere(machine, project):
    report = doctor(project)
    assert (report["ok"], report["sdk"], report["driver"], report["cards"]) == (True, "4.2.1", "7.0.3", ["0", "1"])
    header = """
        [tool.kernrepro.cases]
        bug = {}
        avoided = { args = ["--avoid-it"], role = "workaround" }
        [[tool.kernrepro.xfail]]
        when = { vendor = "acme", sdk = "<5", torch-acme = "1.4" }
        match = "acme failed"
    """
    body = "import sys, torch\nassert torch.arange(2).cuda().where == 'acme'\nassert sys.argv[1:], 'acme' + ' failed'"
    project.repro("bug", body, header)
    assert project.kernrepro("lint").returncode == 0
    assert project.pytest("-n1", device="lab").returncode == 0
    assert project.verdicts() == {"bug::bug[lab]": "xfail", "bug::avoided[lab]": "pass"}

    (project.path / "matrix.yaml").unlink()
    assert project.kernrepro("dashboard", "--results=results").returncode == 0
    pages = "".join(page.read_text() for page in (project.path / "site").rglob("*.html"))
    assert "Acme X1" in pages and "python bug.py --avoid-it" in pages


def test_doctor_names_the_line_whose_command_or_match_finds_nothing_on_fake_hardware(machine, project):
    command = "[acme-smi, '; touch pwned', '$(touch pwned)']"
    machine.program("acme-smi", 'echo "got $#: $2"')
    project.write("matrix.yaml", ACME.replace("[acme-smi, --version]", command).replace("driver.txt", "no") + STACK)
    report = doctor(project)
    assert (report["sdk"], report["driver"]) == (None, None)
    assert re.match(r"matrix.yaml:7: `match` finds nothing in .*'got 2: \$\(touch pwned\)'", report["warnings"][0])
    assert re.match(r"matrix.yaml:8: the file .* is absent", report["warnings"][1])
    project.write("matrix.yaml", ACME.replace("^Acme ", "^Acne ") + STACK)
    assert "`^Acne ` (matrix.yaml:5), but torch 2.8.0 sees 'Acme X1'" in doctor(project)["checks"][0]["reason"]


def test_a_fake_declared_imitator_is_never_nvidia_even_if_it_replaces_a_shipped_one(machine, project):
    stacks = "stacks:\n  nvidia: {python: env/bin/python}\n  lab: {vendor: thead, python: env/bin/python}\n"
    project.write("matrix.yaml", "vendors:\n  thead: {title: Mine, marker: '[+]mine'}\n" + stacks)
    machine.torch("2.8.0+mine", ["NVIDIA A100"])
    assert "belongs to Mine" in doctor(project, "nvidia")["checks"][0]["reason"]
    assert doctor(project)["vendor"] == "thead"
    machine.torch("2.9.0+ppu2", ["NVIDIA A100"])
    (machine.site / "torch-2.8.0+mine.dist-info").rename(machine.site / "gone")
    assert "belongs to T-Head" in doctor(project, "nvidia")["checks"][0]["reason"]


@pytest.mark.heavy
def test_the_matrix_wins_then_an_entry_point_then_a_newly_shipped_vendor(project):
    names = ("enflame", "sunrise", "metax")
    source = "".join(f"{name} = Vendor({name!r}, 'Added')\n" for name in names)
    project.write("host/mine.py", f"from pytest_kernrepro.vendors import Vendor\n{source}")
    project.write("host/mine-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    points = "".join(f"{name} = mine:{name}\n" for name in names)
    project.write("host/mine-1.dist-info/entry_points.txt", f"[kernrepro.vendors]\n{points}")
    Machine(project)
    asked = [*names, "thead", "hygon"]
    stacks = "".join(f"  {name}: {{python: env/bin/python, mode: interpret}}\n" for name in asked)
    declared = "".join(f"  {name}: {{title: Declared, marker: x1}}\n" for name in ("sunrise", "hygon"))
    project.write("matrix.yaml", f"vendors:\n{declared}stacks:\n{stacks}")
    said = project.kernrepro("doctor", f"--device={','.join(asked)}", env={"PYTHONPATH": "host"}).stdout
    assert re.findall(r"built for (\S+):", said) == ["Added", "Declared", "MetaX", "T-Head", "Declared"]


def test_every_kind_of_value_is_read(load):
    assert load(WHOLE + "stacks:\n  a: {vendor: road-runner}").stacks["a"].vendor == "acme"
    vendor = vendors.get("acme")
    assert (vendor.title, vendor.signs) == ("Acme", (("/dev/acme0",), ("/dev/dri", "acme-smi")))
    assert list(vendor.commands.values()) == [("acme-smi", "-L"), ("acme-smi", "a b")]
    assert (vendor.launch_options, vendor.switches) == ({"unroll": (1, "2", False, "fast", "")}, {"ACME_OPT": ("010",)})
    assert vendor.sdk == Sdk(("ACME_HOME",), paths={"PATH": ("bin",)})
    assert (vendor.compile.env, vendor.compile.resources["n_regs"][2]) == ({"ACME_DEVICE": None}, 1)
    reading = vendor.read(Facts(packages={"acme-rt": "3.1+x2"}))
    assert (reading.sdk, reading.driver) == ("3.1+x2", "")
    load("")
    assert "acme" not in vendors.names()


@pytest.mark.heavy
def test_a_declared_compile_target_reaches_the_real_compiler(project):
    project.write("matrix.yaml", WHOLE + "stacks:\n  it: {vendor: acme, mode: compile, arch: gfx942}")
    kernel = "@triton.jit\ndef fill(out):\n    triton.language.store(out, 1.0)\n"
    check = "assert fill[(1,)](torch.zeros(1, device='cuda')).n_regs and torch.cuda.get_device_name() == 'Acme One'"
    project.repro("fill", f"import torch, triton\n{kernel}{check}")
    project.pytest(device="it")
    assert project.verdicts() == {"fill::default[it]": "pass"}


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("  acme:", "  a b:", "2: the vendor's name"),
        ("  acme:", "  cpu:", "2: cpu stands for"),
        ("    torch_device", "  torch_device", "[34]: "),
        ("torch_device", "torch_devise", "3: .*did you mean 'torch_device'"),
        ("torch_device: acme", "read: mine", "3: .*a function cannot be declared"),
        ("torch_device: acme", "name: other", "3: name must be acme"),
        ("torch_device: acme", "imitated: maybe", "3: imitated must be true or false"),
        ("torch_device: acme", "hooks: [device]", "3: hooks: 'device' must be devicelogs"),
        ("torch_device: acme", "compile: {arch: x}", "3: compile .*needs the keys example, backend, target"),
        ("torch_device: acme", "needs_triton: {a=1: '>x'}", "3: needs_triton.a=1: "),
        (
            "torch_device: acme",
            "compile: {arch: x, example: x, backend: a, target: a, adapters: {xls: '*'}}",
            "3: unknown adapter 'xls': did you mean 'xla'",
        ),
        ("torch_acme", "torch-acme", "4: extension: 'torch-acme' must be"),
        ("'^Acme '", "'+acme'", "5: marker: .*not a valid regex"),
        ("'^Acme '", "'(a+)+$'", "5: marker: .*may never finish"),
        ("'^Acme '", "'Acme|'", "5: marker: .*would claim every CUDA card"),
        ("'^Acme '", "[a, b]", "5: marker must be one value"),
        ("acme\n    extension: torch_acme\n    marker: '^Acme '", "cuda", "2: .*needs a marker"),
        ("[ACME_VISIBLE_DEVICES]", "A=0", "6: masks: 'A=0' must be one variable's name"),
        ("[acme-smi, --version]", "acme-smi | head", "7: sdk.command runs without a shell"),
        ("[acme-smi, --version]", "[]", "7: sdk.command names no program"),
        ("command: [acme-smi, --version], ", "", "7: sdk has a match, and nothing to search"),
        ("command", "comand", "7: .*did you mean 'command'"),
        ("SDK (", "SDK ((", "7: sdk.match: .*not a valid regex"),
        ("driver.txt", "'{sdk}/driver.txt'", "7: {sdk} is the SDK's folder, which is unknown"),
        ("{file: driver.txt}", "7.0", "8: driver of the vendor acme must be a table"),
    ],
)
def test_a_mistake_is_refused_with_its_line(load, right, wrong, said):
    assert right in ACME
    with pytest.raises(KernreproError, match=f"matrix.yaml:{said}"):
        load(ACME.replace(right, wrong))


@settings(seeded, max_examples=200)
@given(mangled(WHOLE) | mangled(ACME))
def test_a_mangled_vendor_is_read_or_refused_with_a_line(load, data):
    try:
        load(data)
    except KernreproError as error:
        assert re.search(r"matrix\.yaml:\d+: ", str(error))
    else:
        assert all(vendor.read(Facts()).sdk in (None, "") for vendor in vendors.every())


def test_an_unset_variable_fails_only_that_vendor(load):
    assert load(ACME.replace("driver.txt", "${KERNREPRO_UNSET}/x") + STACK).stacks
    with pytest.raises(KernreproError, match="matrix.yaml:8: the vendor acme needs the environment variable"):
        vendors.get("acme")
    assert "torch-acme" in vendors.distributions() and identity.owner(["Acme X1"]).name == "acme"


def test_imitators_are_still_asked_before_an_nvidia_that_the_matrix_replaces(load):
    load("vendors:\n  nvidia: {marker: ^NVIDIA}")
    assert identity.owner(["NVIDIA A100", "torch 2.8.0+metax3"]).name == "metax"


def test_a_matrix_that_only_declares_vendors_is_found(load):
    path = load(ACME).path
    assert find_matrix(None, path.parent).path == path


def test_each_shipped_file_means_the_same_in_a_matrix_and_fits_the_schema(load):
    shipped = [path for path in files(vendors).iterdir() if path.name.endswith(".yaml")]
    assert {"tsingmicro.yaml", "kunlunxin.yaml", "sunrise.yaml", "enflame.yaml"} < {path.name for path in shipped}
    for path in shipped:
        name = path.name.removesuffix(".yaml")
        ours = load("") and vendors.get(name)
        text = f"vendors:\n  {name}:\n{textwrap.indent(path.read_text('utf-8'), '    ')}"
        jsonschema.validate(yaml.safe_load(text), SCHEMA)
        assert load(text) and dataclasses.replace(vendors.get(name), read=ours.read) == ours


def test_the_schema_and_the_manual_have_every_key(root):
    keys = {"vendor": VENDOR_KEYS, **VERSION_TYPES, "compile": [field.name for field in dataclasses.fields(Compile)]}
    page = (root / "docs/vendors.md").read_text()
    for table, names in keys.items():
        assert set(SCHEMA["$defs"][table]["properties"]) == set(names)
        assert [name for name in names if f"`{name}`" not in page] == []
    for text in (ACME, WHOLE.replace("010", "'010'")):
        jsonschema.validate(yaml.safe_load(text), SCHEMA)

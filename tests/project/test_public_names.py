"""The Python names of release 0.1.0, which a program may have been written against."""

import inspect

import pytest

import pytest_kernrepro
from pytest_kernrepro import plugin, vendors
from support.fake_hardware import Machine

VENDOR_FIELDS = """
    name title marker looks_for imitated torch_device extension attributes triton_driver hooks distributions signs
    masks outer_mask sdk files tools compilers variables read launch_options switches
"""
RELEASED = {
    vendors.Vendor: VENDOR_FIELDS,
    vendors.Sdk: "variables folders script paths",
    vendors.Facts: "packages env files tools attributes devices",
    vendors.Reading: "sdk driver arch listed details warnings",
    vendors.Listed: "name id",
    plugin.add_device_option: "parser matrix",
}


@pytest.mark.parametrize("public", RELEASED, ids=lambda public: public.__name__)
def test_released_parameters_keep_their_order_and_new_ones_are_optional(public):
    released = RELEASED[public].split()
    parameters = list(inspect.signature(public).parameters.values())
    assert [each.name for each in parameters[: len(released)]] == released
    assert all(each.default is not each.empty for each in parameters[len(released) :])


def test_the_release_has_a_name(project):
    assert pytest_kernrepro.__version__ in project.kernrepro("--version").stdout


def test_a_vendor_can_name_the_released_hooks_on_fake_hardware(project):
    """These are the hooks that need no settings, so no other could be named in `Vendor.hooks`."""
    vendor = "Vendor('acme', 'Acme', marker='[+]acme', hooks=('devicelogs', 'lastlaunch', 'valuechecks'))"
    project.write("host/acme.py", f"from pytest_kernrepro.vendors import Vendor\nVENDOR = {vendor}\n")
    project.write("host/acme-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: acme\nVersion: 1\n")
    project.write("host/acme-1.dist-info/entry_points.txt", "[kernrepro.vendors]\nacme = acme:VENDOR\n")
    machine = Machine(project)
    machine.torch("2.8.0+acme", ["A1"])
    machine.stack("acme")
    project.repro("logs", "import os\nassert os.environ['ASCEND_PROCESS_LOG_PATH']")
    project.pytest(device="it", env={"PYTHONPATH": str(project.path / "host")})
    assert project.verdicts() == {"logs::default[it]": "pass"}

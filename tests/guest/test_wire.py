"""The wire names hooks and probes by strings, so mypy cannot see that each name leads to the right function."""

import inspect
import re

import pytest

from pytest_kernrepro.guest import wire

PROBES = [name for name in vars(wire.Probes) if not name.startswith("_")]


@pytest.mark.parametrize("name", wire.Hooks.__annotations__)
def test_each_hook_takes_the_settings_that_the_wire_gives_it(name):
    [settings] = inspect.signature(wire.module_of(name).install).parameters.values()
    assert settings.annotation.removeprefix("wire.") == wire.Hooks.__annotations__[name]


@pytest.mark.parametrize("name", PROBES)
def test_each_probe_has_the_signature_that_the_wire_declares(name):
    declared = re.sub(r"self(, )?", "", str(inspect.signature(getattr(wire.Probes, name))))
    assert str(inspect.signature(getattr(wire.module_of(name), name))).replace("wire.", "") == declared


def test_the_table_of_modules_holds_only_hooks_and_probes():
    assert set(wire.MODULES) <= {*PROBES, *wire.Hooks.__annotations__}

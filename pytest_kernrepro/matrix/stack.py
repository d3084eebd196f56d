"""Turns one stack of the matrix, written as people write it, into a `Stack`."""

import dataclasses
import os
import re
import shlex
from typing import cast, get_args

from pytest_kernrepro import vendors
from pytest_kernrepro.files.text import quoted, suggest
from pytest_kernrepro.files.yaml_fields import Fields
from pytest_kernrepro.model import Configs, Mode, Stack
from pytest_kernrepro.rules.conditions import arch_name
from pytest_kernrepro.vendors.reference_cards import SETTABLE

STACK_KEYS = tuple(field.name for field in dataclasses.fields(Stack) if field.name not in ("name", "unskip"))
MAX_SLOTS = 1024
NAME = re.compile(r"\w[\w.+=@-]{0,99}")

_MODE_ALIASES = {"interpreter": "interpret", "compile-only": "compile"}


def read_stack(name: str, fields: Fields) -> Stack:
    vendor = _vendor(name, fields)
    mode = _mode(fields, vendor)
    launcher = _launcher(fields)
    python = fields.text("python")
    if re.fullmatch(r"3\.[0-9]+t?", python):
        python = f"python{python}"
    return Stack(
        name,
        vendor,
        mode,
        arch=_arch(fields, mode),
        python=(fields.beside(python) if "/" in python and not launcher else python) or None,
        launcher=launcher,
        setup=" && ".join(fields.items_or_one("setup")),
        env=_env(fields),
        packages=_packages(fields, local=not launcher),
        devices=fields.words("devices"),
        slots=_slots(fields),
        tags=read_tags(fields),
        memory=_memory(fields),
        configs=_configs(fields, mode),
        properties=_properties(fields, mode),
    )


def read_tags(fields: Fields) -> tuple[str, ...]:
    tags = fields.words("tags")
    for tag in tags:
        if not NAME.fullmatch(tag):
            raise fields.error(fields["tags"], f"the tag {quoted(tag)} must be letters, digits and _ . + = @ -")
    return tags


def _vendor(name: str, fields: Fields) -> str:
    written = fields.text("vendor")
    vendor = vendors.named(written or name)
    if vendor:
        return vendor
    if not written:
        raise fields.error(fields["vendor"], f"the stack {name} needs a vendor: {suggest('', vendors.names())}")
    raise fields.error(fields["vendor"], f"unknown vendor {quoted(written)}: {suggest(written, vendors.names())}")


def _mode(fields: Fields, vendor: str) -> Mode:
    written = fields.text("mode").lower()
    mode = _MODE_ALIASES.get(written, written) or vendors.default_mode(vendor)
    if mode not in get_args(Mode):
        raise fields.error(fields["mode"], f"unknown mode {quoted(written)}: {suggest(written, get_args(Mode))}")
    return cast(Mode, mode)


def _arch(fields: Fields, mode: Mode) -> str | None:
    arch = arch_name(fields.text("arch"))
    if mode == "compile" and not arch:
        raise fields.error(fields["mode"], "mode: compile needs the arch to compile for, such as 80 or gfx942")
    if mode != "compile" and arch:
        raise fields.error(fields["arch"], "arch is the target of mode: compile; add that, or let the arch be probed")
    return arch or None


def _configs(fields: Fields, mode: Mode) -> Configs:
    written = fields.text("configs").lower() or "all"
    if written not in get_args(Configs):
        raise fields.error(fields["configs"], f"configs must be all or first, not {quoted(written)}")
    if written == "first" and mode != "compile":
        raise fields.error(fields["configs"], "configs: first is for mode: compile; other stacks try them all")
    return cast(Configs, written)


def _properties(fields: Fields, mode: Mode) -> dict[str, str]:
    names = {name.lower(): name for name in SETTABLE}
    properties = {}
    for written, node in fields.table_of(fields["properties"], "properties").items():
        name, value = names.get(written.strip().lower()), fields.text_of(node, quoted(written)).strip()
        if mode == "device":
            raise fields.error(node, "a real device has its own properties: these are for mode: compile or interpret")
        if name is None:
            raise fields.error(node, f"a stack cannot set the property {quoted(written)}: {suggest(written, SETTABLE)}")
        if not (value if name == "name" else re.fullmatch("[0-9]{1,15}", value)):
            wanted = "a card's name" if name == "name" else "a whole number, with sizes in bytes"
            raise fields.error(node, f"{name} must be {wanted}, not {quoted(value)}")
        properties[name] = value if name == "name" else str(int(value))
    return properties


def _launcher(fields: Fields) -> tuple[str, ...]:
    words = fields.items("launcher")
    try:
        if words is None:
            words = shlex.split(fields.text("launcher"))
    except ValueError as error:
        raise fields.error(fields["launcher"], f"launcher cannot be split into words ({error}): write a list") from None
    if words and "/" in words[0]:
        words[0] = fields.beside(words[0])
    return tuple(words) if any(words) else ()


def _env(fields: Fields) -> dict[str, str]:
    node = fields["env"]
    if isinstance(node.value, dict | None):
        pairs = [(name, fields.text_of(each, quoted(name)), each) for name, each in (node.value or {}).items()]
    else:
        items = fields.items_or_one("env")
        if not all("=" in item for item in items) or (isinstance(node.value, str) and re.search(r"\s\w+=", items[0])):
            raise fields.error(node, "env must be a table, as in {NAME: value}, or a list of NAME=value")
        pairs = [(item.partition("=")[0], item.partition("=")[2], node) for item in items]
    env = {}
    for name, value, where in pairs:
        if not re.fullmatch(r"[^\s=:\0]+", name):
            raise fields.error(where, f"{quoted(re.split('[=:]', name)[0])} in env must be written as 'NAME: value'")
        if name in env:
            raise fields.error(where, f"the variable {quoted(name)} is given twice")
        env[name] = value
    return env


def _packages(fields: Fields, local: bool) -> tuple[str, ...]:
    items = fields.items("packages")
    if items is None:
        text = fields.text("packages")
        is_single = re.search(r"[;@\[]", text) or (text and os.path.exists(fields.beside(text)))
        items = [text] if is_single else re.split(r"[\s,]+", re.sub(r"\s*([<>=!~]+=?)\s*(?=\d)", r"\1", text))
    packages: list[str] = []
    for item in filter(None, map(str.strip, items)):
        if re.match(r"[\w.-]+\s*=\s*\d", item):
            raise fields.error(fields["packages"], f"{quoted(item)} is not a requirement: write '==' for a version")
        if packages and item[0] in "<>=!~" and not item.startswith("~/"):
            packages[-1] += f",{item}"  # YAML splits [triton>=3,<4] at the comma
        elif local and not re.match(r"-|.*://|[\w\[\],.-]+\s*@", item) and re.search(r"/|\.whl$|\.tar\.gz$", item):
            packages.append(fields.beside(item))
        else:
            packages.append(item)
    return tuple(packages)


def _slots(fields: Fields) -> int:
    text = fields.text("slots") or "1"
    if not re.fullmatch("[0-9]{1,9}", text) or not 1 <= int(text) <= MAX_SLOTS:
        raise fields.error(fields["slots"], f"slots must be a whole number from 1 to {MAX_SLOTS}, not {quoted(text)}")
    return int(text)


def _memory(fields: Fields) -> int | None:
    text = fields.text("memory")
    if not text:
        return None
    size = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?)\s*(?:([kmgt])i?)?b?", text.lower())
    amount = int(float(size[1]) * 1024 ** " kmgt".index(size[2] or " ")) if size else 0
    if amount < 1 << 20:
        raise fields.error(fields["memory"], f"memory must be a size such as 8G or 512M, not {quoted(text)}")
    return amount

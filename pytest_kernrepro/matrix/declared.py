"""Reads the vendors that a matrix declares, and refuses what would fail later or claim another vendor's cards."""

import functools
import re
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatchcase

from pytest_kernrepro import vendors
from pytest_kernrepro.corpus.regex_check import regex_problem
from pytest_kernrepro.files.text import quoted, suggest
from pytest_kernrepro.files.yaml_fields import Fields, UnsetVariable
from pytest_kernrepro.guest.wire import canonical
from pytest_kernrepro.rules import versions
from pytest_kernrepro.vendors import Vendor
from pytest_kernrepro.vendors.base import ADAPTERS
from pytest_kernrepro.vendors.from_yaml import VENDOR_KEYS, read_vendor

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
_MODULE = r"[^\W\d]\w*(\.\w+)*"
_REGEXES = ("marker", "arch_shape", "sdk.match", "driver.match", "compile.arch", "compile.resources.*.1")
#: For globs of dotted keys: a regex that each of their values must match, and that regex in words.
_SHAPES = {
    ("title", "looks_for"): (r"[^\x00-\x1f\x7f]{1,200}", "one short line of text"),
    ("torch_device",): (r"[a-z][a-z0-9_]*", "the name of a torch device, such as cuda or npu"),
    ("extension",): (_MODULE, "the name under which a module is imported, such as torch_acme"),
    ("attributes", "*.attribute"): (r"torch(\.\w+)+", "a name below torch, such as torch.version.acme"),
    ("triton_driver", "compile.target_class"): (rf"{_MODULE}:\w+", "module:Class"),
    ("hooks",): ("devicelogs|lastlaunch|valuechecks", "devicelogs, lastlaunch or valuechecks"),
    ("masks", "outer_mask", "caches", "sdk.variables"): (r"[^\W\d]\w*", "one variable's name; write several as a list"),
    ("distributions", "marker_packages", "*.package"): (r"\w[\w.-]*", "one distribution's name"),
    ("compile.label",): (r"([^{}]|\{arch\})+", "a text in which only {arch} stands in braces"),
    ("compile.*name", "compile.*Name"): (r"([^{}]|\{(arch|name)\})+", "a text with only {arch} or {name} in braces"),
    ("compile.*_size", "compile.*memory*", "compile.*_count"): ("[0-9]{1,15}", "a whole number, with sizes in bytes"),
    ("compile.driver_methods",): (r"[^\W\d]\w*", "one method's name; write several as a list"),
    ("compile.resources.*.2",): ("[1-9][0-9]{0,8}", "a divisor, such as 1"),
}
_MAY_BE_EMPTY = ("launch_options.*", "switches.*", "needs_options.*", "compile.env.*", "compile.driver_answers.*")
_FILES = ("files", "sdk.file", "driver.file", "sdk.folders")
_PROGRAMS = (
    "tools", "sdk.command", "driver.command", "compilers", "support_files", "signs",
    "compile.loader.command", "compile.loader.knows", "compile.loader.version",
)  # fmt: skip
#: The keys that other vendors' stacks depend on: to refuse this one's cards, and to read headers that name it.
_IDENTITY = (
    "title",
    "aliases",
    "marker",
    "marker_packages",
    "attributes",
    "torch_device",
    "extension",
    "distributions",
)
#: Every torch that sees a card through CUDA has these marks.
_COMMON_MARKS = ("", "torch.cuda", "torch.version.cuda", "torch.version.git_version")


def read_vendors(top: Fields) -> tuple[dict[str, Vendor], dict[str, str]]:
    """Return each vendor, and the message for each that needs an unset variable, which matters only if it is used."""
    found: dict[str, Vendor] = {}
    incomplete = {}
    imitated = {vendor.name for vendor in vendors.every() if vendor.imitated}
    misplaced = {"read": "a function cannot be declared; say where the versions are in `sdk` and `driver`"}
    for name, node in top.table_of(top["vendors"], "vendors").items():
        if not _NAME.fullmatch(name):
            raise top.error(node, f"the vendor's name {quoted(name)} must be at most 100 letters, digits and _ . -")
        if name.lower() in VENDOR_KEYS:
            raise top.error(node, f"{name} would be read as a vendor here: indent it under a vendor's name")
        if name.lower() in found:
            raise top.error(node, f"the vendor {name} is given twice: keep one")
        if name.lower() == "cpu":
            raise top.error(node, "cpu stands for every machine with no accelerator: give your vendor another name")
        fields = Fields(top.path, node, VENDOR_KEYS, f"the vendor {name}", misplaced)
        check = functools.partial(_checked, fields.beside)
        try:
            vendor = read_vendor(name, fields, check)
        except UnsetVariable as error:
            incomplete[name.lower()] = str(error)
            fields.nodes = {key: inner for key, inner in fields.nodes.items() if key in _IDENTITY}
            vendor = read_vendor(name, fields, check)
        _check_whole(vendor, fields)
        found[vendor.name] = replace(vendor, imitated=True) if vendor.name in imitated else vendor
    return found, incomplete


def _checked(beside: Callable[[str], str], key: str, text: str) -> str:
    """Return a value as `Vendor` wants it, or raise ValueError with what is wrong."""

    def among(globs: tuple[str, ...]) -> bool:
        return any(fnmatchcase(key, glob) for glob in globs)

    if not text.strip() and not among(_MAY_BE_EMPTY):
        raise ValueError("is empty: give a value, or leave the key out")
    if among(_REGEXES) and (problem := regex_problem(text)):
        raise ValueError(problem)
    for globs, (shape, words) in _SHAPES.items():
        if among(globs) and not re.fullmatch(shape, text):
            raise ValueError(f"must be {words}")
    if among(("needs_triton.*",)):
        versions.clauses(text)
    if (key in _FILES or (key in _PROGRAMS and "/" in text)) and not text.startswith(("/", "{sdk}", "$")):
        return beside(text)
    return {"aliases": vendors.bare_name, "marker_packages": canonical}.get(key, str)(text)


def _check_whole(vendor: Vendor, fields: Fields) -> None:
    if fields["marker"].value is None and vendor.torch_device in ("cuda", "cpu"):
        problem = f"{fields.owner} uses torch's {vendor.torch_device} device, as others do, so it needs a marker"
        raise fields.error(fields["marker"], f"{problem}: give a regex for its cards' names, such as '^Acme '")
    if any(re.search(vendor.marker, mark) for mark in _COMMON_MARKS):
        problem = f"marker: {quoted(vendor.marker)} would claim every CUDA card"
        raise fields.error(fields["marker"], f"{problem}: match this vendor's own cards or its torch's version")
    if vendor.compile and not re.fullmatch(vendor.compile.arch, vendor.compile.example):
        raise fields.error(fields["compile"], "compile.example must be an architecture that compile.arch matches")
    for name in vendor.compile.adapters if vendor.compile else ():
        if name not in ADAPTERS:
            raise fields.error(fields["compile"], f"unknown adapter {quoted(name)}: {suggest(name, ADAPTERS)}")
    paths = (*vendor.files, *vendor.commands, *vendor.compilers, *vendor.support_files)
    if any("{sdk}" in path for path in paths) and not (vendor.sdk.variables or vendor.sdk.folders):
        raise fields.error(
            fields["sdk"], "{sdk} is the SDK's folder, which is unknown: give sdk `variables` or `folders`"
        )

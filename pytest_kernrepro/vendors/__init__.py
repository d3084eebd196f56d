"""Finds the vendors: those that the matrix declares, those that an entry point adds, and the shipped ones.

A shipped vendor is a YAML file here, in the form that a matrix uses, or a module if reading its tools takes code.
"""

import functools
import glob
import importlib
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from pytest_kernrepro.guest.wire import canonical
from pytest_kernrepro.model import KernreproError, Mode
from pytest_kernrepro.vendors.base import Compile, Facts, Listed, Loader, Reading, Sdk, Vendor

__all__ = ["Compile", "Facts", "Listed", "Loader", "Reading", "Sdk", "Vendor"]

ENTRY_POINT = "kernrepro.vendors"
#: The first release's vendors, which no entry point can replace.
_RESERVED = (
    "cpu", "nvidia", "amd", "intel", "metax", "ascend", "spacemit", "mthreads", "cambricon", "iluvatar", "hygon",
)  # fmt: skip
#: These give way to an entry point, since somebody may have added a vendor of that name before we shipped it.
_REPLACEABLE = ("tsingmicro", "kunlunxin", "sunrise", "enflame", "thead")

_declared: Mapping[str, Vendor] = {}
_incomplete: Mapping[str, str] = {}


def declare(from_matrix: Mapping[str, Vendor], incomplete: Mapping[str, str]) -> None:
    """Make these the matrix's vendors for the whole process. `incomplete` says why some of them can run nothing."""
    global _declared, _incomplete
    _declared, _incomplete = from_matrix, incomplete
    distributions.cache_clear()


def names() -> tuple[str, ...]:
    """Return every vendor's name, in the order in which they may claim an alias or a device."""
    return tuple(dict.fromkeys((*_declared, *_RESERVED, *_added(), *_REPLACEABLE)))


def get(name: str) -> Vendor:
    vendor = _incomplete.get(name) or _vendor_or_reason(name)
    if isinstance(vendor, str):
        raise KernreproError(vendor)
    return vendor


def named(text: str) -> str | None:
    """Return the vendor that people mean by `MetaX`, `Moore Threads` or `maca`."""
    known = names()
    if text.lower() in known:
        return text.lower()
    bare = bare_name(text)
    return bare if bare in known else next((each.name for each in every() if bare in each.aliases), None)


def bare_name(text: str) -> str:
    return re.sub(r"[\s_-]", "", text.lower())


def default_mode(vendor: str) -> Mode:
    return "interpret" if vendor == "cpu" else "device"


def every() -> tuple[Vendor, ...]:
    """Return the vendors that load. A broken one fails only the stacks that name it."""
    return tuple(vendor for vendor in map(_vendor_or_reason, names()) if isinstance(vendor, Vendor))


def claimants() -> tuple[Vendor, ...]:
    """Return every vendor whose marker counts. A shipped imitator that was replaced still is not NVIDIA or AMD."""
    replaced = [_shipped(name) for name in (*_RESERVED, *_REPLACEABLE) if name in _declared or name in _added()]
    return (*every(), *(vendor for vendor in replaced if not vendor.imitated))


@functools.cache
def distributions() -> frozenset[str]:
    """Return the vendors' own distributions, which conditions may name."""
    return frozenset(canonical(name) for vendor in every() for name in vendor.distributions)


def present() -> str | None:
    """Return the vendor whose accelerator this machine seems to have. Only a probe can be sure."""
    for vendor in sorted(every(), key=lambda vendor: vendor.imitated):  # imitators first
        for sign in vendor.signs:
            if all(glob.glob(part) if part.startswith("/") else shutil.which(part) for part in sign):
                return vendor.name
    return None


def _vendor_or_reason(name: str) -> Vendor | str:
    if name in _declared:
        return _declared[name]
    if name not in _RESERVED and name in _added():
        return _added()[name]
    if name in _RESERVED or name in _REPLACEABLE:
        return _shipped(name)
    return f"there is no vendor {name!r}: choose from {', '.join(names())}, or declare it in the matrix"


@functools.cache
def _shipped(name: str) -> Vendor:
    path = Path(__file__).with_name(f"{name}.yaml")
    if path.is_file():
        from pytest_kernrepro.vendors.from_yaml import read_shipped

        return read_shipped(path)
    vendor: Vendor = importlib.import_module(f"{__name__}.{name}").VENDOR
    return vendor


@functools.cache
def _added() -> dict[str, Vendor | str]:
    """Return each entry point's vendor, or the reason why it has none."""
    from importlib.metadata import entry_points

    added: dict[str, Vendor | str] = {}
    for entry in sorted(entry_points(group=ENTRY_POINT), key=lambda entry: entry.name):
        if entry.name in _RESERVED:
            continue
        place = f"the entry point `{entry.name} = {entry.value}` in [{ENTRY_POINT}]"
        try:
            vendor = entry.load()
            re.compile(getattr(vendor, "marker", ""))  # every stack's probe tries every marker
            re.compile(vendor.compile.arch if getattr(vendor, "compile", None) else "")
        except Exception as error:
            added[entry.name] = f"{place} does not load ({error!r}): repair or uninstall its distribution"
            continue
        fits = isinstance(vendor, Vendor) and vendor.name == entry.name
        added[entry.name] = vendor if fits else f"{place} must be a Vendor whose name is {entry.name!r}"
    return added

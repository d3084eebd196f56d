"""Finds the vendors: the shipped ones, which have a module each, and those that an entry point adds."""

import functools
import glob
import importlib
import re
import shutil

from pytest_kernrepro.guest.wire import canonical
from pytest_kernrepro.model import KernreproError, Mode
from pytest_kernrepro.vendors.base import Compile, Facts, Listed, Reading, Sdk, Vendor

__all__ = ["Compile", "Facts", "Listed", "Reading", "Sdk", "Vendor"]

ENTRY_POINT = "kernrepro.vendors"
_SHIPPED = (
    "cpu", "nvidia", "amd", "intel", "metax", "ascend", "spacemit", "mthreads", "cambricon", "iluvatar", "hygon",
)  # fmt: skip


def names() -> tuple[str, ...]:
    return (*_SHIPPED, *_added())


def get(name: str) -> Vendor:
    if name in _SHIPPED:
        vendor: Vendor = importlib.import_module(f"{__name__}.{name}").VENDOR
        return vendor
    if name not in _added():
        raise KernreproError(f"there is no vendor {name!r}: choose from {', '.join(names())}")
    added = _added()[name]
    if isinstance(added, str):
        raise KernreproError(added)
    return added


def named(text: str) -> str | None:
    """Return the vendor that people mean by `MetaX`, `Moore Threads` or `maca`."""
    known = names()
    if text.lower() in known:
        return text.lower()
    bare = re.sub(r"[\s_-]", "", text.lower())
    return bare if bare in known else next((each.name for each in every() if bare in each.aliases), None)


def default_mode(vendor: str) -> Mode:
    return "interpret" if vendor == "cpu" else "device"


def every() -> tuple[Vendor, ...]:
    """Return the vendors that load. A broken entry point fails only the stacks that name it."""
    return (*map(get, _SHIPPED), *(added for added in _added().values() if isinstance(added, Vendor)))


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


@functools.cache
def _added() -> dict[str, Vendor | str]:
    """Return each entry point's vendor, or the reason why it has none."""
    from importlib.metadata import entry_points

    added: dict[str, Vendor | str] = {}
    for entry in sorted(entry_points(group=ENTRY_POINT), key=lambda entry: entry.name):
        if entry.name in _SHIPPED:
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

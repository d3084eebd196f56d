"""What a vendor's module declares, and the raw facts that it reads."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Device:
    """A device as torch or JAX describes it."""

    name: str
    arch: str = ""
    uuid: str = ""


@dataclass(frozen=True)
class Facts:
    """What the guest found on a stack's machine."""

    packages: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)  # only the variables that the vendor names
    files: Mapping[str, str] = field(default_factory=dict)  # by pattern, for those that exist
    tools: Mapping[str, str] = field(default_factory=dict)  # output by command, for those that finished
    #: The attributes of `torch.version` as "torch.version.cuda", the vendor's `attributes`, and "jax.platform_version".
    attributes: Mapping[str, str] = field(default_factory=dict)
    devices: tuple[Device, ...] = ()


@dataclass(frozen=True)
class Listed:
    """A usable device as the management tool lists it, whatever the mask."""

    name: str
    id: str = ""  # a UUID or a bus address


@dataclass(frozen=True)
class Reading:
    """What a vendor makes of the facts. None is "could not be probed", and "" is "has no such thing"."""

    sdk: str | None = None
    driver: str | None = None
    arch: str | None = None  # None: as the framework reports it
    listed: tuple[Listed, ...] = ()  # in the order of the mask's indices
    details: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()  # for `doctor`; each ends with its remedy


@dataclass(frozen=True)
class Sdk:
    """Where an SDK lives. If no variable names it and it is in a usual folder, cases get its environment."""

    variables: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()  # globs
    script: str = ""  # below the root; it is sourced
    paths: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # folders below the root to append


@dataclass(frozen=True)
class Vendor:
    """One maker's stacks. In `files`, `tools` and `compilers`, "{sdk}" is the SDK's root."""

    name: str
    title: str
    #: A regex that finds this vendor in a device's name, or in a mark of the framework that sees it:
    #: "torch 2.8.0+metax3.5", "torch.version.maca" or "jaxlib 0.4.34+maca".
    marker: str = "(?!)"
    looks_for: str = ""  # the marker in words, to follow "looked for"
    imitated: bool = False  # others' stacks show its marks too, so they are asked first
    torch_device: str = "cuda"
    extension: str = ""  # the module that teaches torch the device
    attributes: tuple[str, ...] = ()  # dotted names below torch that the marker or `read` needs
    triton_driver: str = ""  # "module:Class" of a Triton driver that does not activate itself
    hooks: tuple[str, ...] = ()  # modules of `guest/` that its cases need on the device
    distributions: tuple[str, ...] = ()
    #: Any one of these shows the hardware without a probe. Each holds paths (globs) and programs that must all exist.
    signs: tuple[tuple[str, ...], ...] = ()
    masks: tuple[str, ...] = ()  # variables that select devices; the first that is set counts, and all get one value
    outer_mask: str = ""  # a variable that is applied before them
    sdk: Sdk = Sdk()
    files: tuple[str, ...] = ()  # globs
    tools: tuple[str, ...] = ()  # commands; the first one's output goes into bug reports
    compilers: tuple[str, ...] = ()  # globs, or programs on PATH
    variables: tuple[str, ...] = ()  # globs for the names of variables that change what is compiled
    read: Callable[[Facts], Reading] = lambda facts: Reading()
    launch_options: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)  # values for `sweep` to try
    switches: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # likewise, in the environment


def find(pattern: str, *texts: str | None) -> str | None:
    """The first group of the first match in any of the texts. `^` and `$` hold at each line."""
    matches = (re.search(pattern, text or "", re.MULTILINE) for text in texts)
    return next((match[1].strip() for match in matches if match), None)

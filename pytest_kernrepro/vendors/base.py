"""Defines what a vendor declares, and the raw facts that it reads."""

import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

#: A card's figures, under the names that `torch.cuda.get_device_properties` gives them.
Properties = Mapping[str, int | str]
#: A program and its arguments, which no shell sees. One text is split at blanks.
Command = str | tuple[str, ...]
#: Finds the first number with a dot in it.
ANY_VERSION = r"(\d+(?:\.\w+)+(?:[+-]\w[\w.]*)*)"
#: The guest's code for particular compilers.
ADAPTERS = (
    "xla",
    "inductor",
    "pypto",
    "external_lld",  # Triton before 3.5 needs a linker
    "stop_at_linalg",  # the later stages need an SDK
    "arch_parser",  # the backend builds a module against the driver, in order to name the device
    "thread_limit",  # loading a kernel returns the most threads that it may have, even before Triton 3.4
)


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
    sdk_root: str = ""  # with links resolved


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
class Loader:
    """A program that makes machine code of Triton's binary, as the driver would when it loads the kernel.

    It is used where it is installed and knows the architecture. Its version is then the build's `driver`.
    """

    command: Command  # may hold "{arch}", the file "{binary}", and keys of the kernel's metadata in braces
    knows: Command  # prints a number with a dot in it only if the program can compile for "{arch}"
    version: Command
    version_file: str = ""  # where `version` writes, if it prints nothing


@dataclass(frozen=True)
class Compile:
    """How `mode: compile` reaches a vendor's compiler on a machine that has no device."""

    arch: str  # a regex for a stack's `arch`; its groups `major` and `minor`, if any, are the compute capability
    example: str  # one such `arch`, for messages
    backend: str  # the backend's folder in `triton/backends`
    target: str  # the backend's name in Triton's `GPUTarget`
    label: str = "{arch}"  # how people write the architecture
    #: The real card that stands for each architecture. An unlisted one borrows the nearest older card's figures.
    cards: Mapping[str, Properties] = field(default_factory=dict)
    #: Figures that override the card's, by a glob of architectures. Texts may hold "{arch}" and the card's "{name}".
    #: This or the card must give `warp_size` and `total_memory`.
    properties: Mapping[str, Properties] = field(default_factory=dict)
    torch_version: Mapping[str, str | None] = field(default_factory=dict)  # defaults in `torch.version`; None unsets
    libraries: tuple[str, ...] = ()  # the driver's, which a script that looks for the device may try to load
    #: Variables to set in a case, which may hold "{arch}". None removes one, on every compile stack, as one Triton can
    #: hold several backends.
    env: Mapping[str, str | None] = field(default_factory=dict)
    #: For `n_regs` and `n_spills`: the key in a kernel's `asm`, a regex that finds the figure there, and a divisor.
    resources: Mapping[str, tuple[str, str, int]] = field(default_factory=dict)
    #: Those of `ADAPTERS` that it needs, each with a glob of the architectures that it serves.
    adapters: Mapping[str, str] = field(default_factory=dict)
    uses_sdk: bool = True  # the vendor's `sdk`, `compilers` and `support_files` count, as they do on the device
    requires: tuple[str, ...] = ()  # globs for the names of those files without which nothing compiles
    loader: Loader | None = None
    target_class: str = "triton.backends.compiler:GPUTarget"
    #: Fields of that class besides `backend`, by a glob of architectures. They override `arch` and `warp_size`.
    target_fields: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    driver_answers: Mapping[str, Any] = field(default_factory=dict)  # functions of Triton's driver, and their answers
    driver_methods: tuple[str, ...] = ()  # methods of the backend's own driver that need only the card's properties
    torch_attributes: Mapping[str, Any] = field(default_factory=dict)  # what the vendor's torch has, if Triton asks


@dataclass(frozen=True)
class Vendor:
    """One maker's stacks. In `files`, `tools`, `compilers` and `support_files`, "{sdk}" is the SDK's root."""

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
    hooks: tuple[str, ...] = ()  # modules of `guest/hooks/` that its cases need on the device
    distributions: tuple[str, ...] = ()
    #: Any one of these shows the hardware without a probe. Each holds paths (globs) and programs that must all exist.
    signs: tuple[tuple[str, ...], ...] = ()
    masks: tuple[str, ...] = ()  # variables that select devices; the first that is set counts, and all get one value
    outer_mask: str = ""  # a variable that is applied before them
    sdk: Sdk = Sdk()
    files: tuple[str, ...] = ()  # globs
    tools: tuple[Command, ...] = ()  # the first one's output goes into bug reports
    compilers: tuple[str, ...] = ()  # globs, or programs on PATH; "$NAME/" at the start is that variable's folder
    variables: tuple[str, ...] = ()  # globs for the names of variables that change what is compiled
    read: Callable[[Facts], Reading] = lambda facts: Reading()
    launch_options: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)  # values for `sweep` to try
    switches: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # likewise, in the environment
    arch_shape: str = ".*"  # a regex that each of its architectures matches, so that `lint` can rule out others
    compile: Compile | None = None  # None if its compiler cannot run without the hardware
    aliases: tuple[str, ...] = ()  # other names that a matrix may use, in lower case without blanks or punctuation
    #: Distributions that turn another maker's torch into this vendor's. Each is a mark, such as "xmlir 1.0".
    marker_packages: tuple[str, ...] = ()
    processors: tuple[str, ...] = ()  # what `uname -m` must say, where the device is the processor itself
    support_files: tuple[str, ...] = ()  # like `compilers`: the linkers, bitcode and other files that they use
    caches: tuple[str, ...] = ()  # variables that name a driver's cache of kernels; each case gets an empty one
    helpers: tuple[str, ...] = ()  # globs for the files of its launchers in Triton's cache, which cases may share
    #: A C library, and its function of one zero that loads the driver and opens no context. It is held between cases.
    driver_start: tuple[str, ...] = ()
    #: What a setting of `sweep`, written as "NAME=value", needs in order to act: other launch options, or a release.
    needs_options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    needs_triton: Mapping[str, str] = field(default_factory=dict)
    #: Functions of `extension` or of its module in torch, with their one answer on a stack with no device.
    extension_answers: Mapping[str, Any] = field(default_factory=dict)

    @property
    def commands(self) -> dict[str, tuple[str, ...]]:
        """Return the words of each of the `tools`, under its key in `Facts.tools`."""
        return {tool_key(tool): words_of(tool) for tool in self.tools}

    def arch_label(self, arch: str | None) -> str:
        """Return an architecture as people write it, such as "sm_80" for "80"."""
        return (self.compile.label if self.compile else "{arch}").format(arch=arch)


def words_of(command: Command) -> tuple[str, ...]:
    return tuple(command.split() if isinstance(command, str) else command)


def tool_key(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(command)


def gpu_card(name: str, cores: int, memory: int, l2: float, threads: int, per_block: int, per_core: int) -> Properties:
    """Return a GPU's properties from the figures that its maker publishes.

    `cores` counts multiprocessors, and `threads` is for each of them. `memory` is in GiB and `l2` in MiB. The last
    two are the KiB of shared memory for one block and for one multiprocessor.
    """
    return {
        "name": name,
        "multi_processor_count": cores,
        "total_memory": memory << 30,
        "L2_cache_size": int(l2 * (1 << 20)),
        "max_threads_per_block": 1024,
        "max_threads_per_multi_processor": threads,
        "regs_per_multiprocessor": 65536,
        "shared_memory_per_block": per_block << 10,
        "shared_memory_per_block_optin": per_block << 10,
        "shared_memory_per_multiprocessor": per_core << 10,
        "is_integrated": 0,
        "is_multi_gpu_board": 0,
    }


def find(pattern: str, *texts: str | None) -> str | None:
    """Return the first group of the first match in any of the texts. `^` and `$` hold at each line."""
    matches = (re.search(pattern, text or "", re.MULTILINE) for text in texts)
    return next((match[1].strip() for match in matches if match), None)

"""Types the record of a Triton launch, from which the host writes a script. It travels as JSON.

Every name in a record is a Python name that clashes with no other in it, and every `source` is valid Python.
"""

from __future__ import annotations

from typing import TypedDict


class Storage(TypedDict):
    """Describes a block of memory as one contiguous tensor that covers it."""

    name: str  # the variable that holds that tensor
    dtype: str  # torch's name for it, such as "float16"
    shape: list[int]
    bytes: int
    misalignment: int  # its address modulo 16, which is 0 unless torch has borrowed the memory
    place: str  # "device", or else "host" or "pinned" in a launch whose other tensors are on a device


class View(TypedDict):
    """Describes a tensor that the kernel got. If it is the whole of its storage, it has the storage's name."""

    name: str
    storage: int  # an index into the record's storages
    dtype: str
    shape: list[int]
    item_size: int  # in bytes
    strides: list[int]
    offset: int  # from the start of the storage, in elements of this view


class Argument(TypedDict):
    name: str  # the parameter's
    source: str  # an expression, which may use the names of views and definitions
    by_position: bool  # Triton would read it differently, or not at all, as a keyword


class LaunchRecord(TypedDict):
    kernel: str  # its name among the definitions
    module: str  # the module that it came from, or "" for a script's or a generated one
    imports: list[str]  # statements
    definitions: list[str]  # the source of the kernel and of all that it uses, each after what it needs
    storages: list[Storage]
    views: list[View]
    arguments: list[Argument]  # in the order of the parameters
    options: dict[str, str]  # the source of each launch option
    grid: list[int]
    compile_only: bool  # the kernel was to be compiled and not run, so its tensors may be stand-ins
    interpreted: bool
    device: str  # the kind that its tensors were on, such as "cuda"
    switches: dict[str, str]
    allocator: bool  # the kernel may ask for memory, and the job had called `triton.set_allocator`

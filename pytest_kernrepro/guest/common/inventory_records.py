"""Types the records that the hook `inventory` writes for `kernrepro kernels`. Triton's cache key joins them."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

from ..wire import Ending

OUT_OF_RESOURCES = "OutOfResources"
#: A command's pulse is this for each variant that it has asked for, plus 1 for each that is finished.
PULSE_OF_A_VARIANT = 1 << 32


class VariantRecord(TypedDict):
    """Says that a compile has begun. `history.inventory.Variant` explains the keys."""

    kind: Literal["variant"]
    key: str
    name: str
    num_warps: int | None
    num_stages: int | None
    signature: dict[str, str]
    constexprs: dict[str, str]
    options: dict[str, str]


class UseRecord(TypedDict):
    """Says that the command asked for a variant in a place where it catches these of Triton's errors."""

    kind: Literal["use"]
    key: str
    caught: list[str]


class CompileFailure(Ending, total=False):
    log: str


class OutcomeRecord(TypedDict, total=False):
    kind: Literal["outcome"]
    key: str
    shared: int | None  # present if there is a binary, even one that does not fit
    registers: int | None
    spills: int | None
    failure: CompileFailure
    too_big: bool  # the failure says that the kernel needs more than the device has, under another name
    limit: str  # which of our own limits the compile met, so that its failure says nothing
    step: dict[str, Any] | None  # the launch that failed, as the hook `capture` records one


def errors_of(outcome: OutcomeRecord) -> set[str]:
    """Return the names of the classes by which the outcome's exception can be caught."""
    names = {name.rpartition(".")[2] for name in outcome.get("failure", {}).get("exception", ())}
    return names | {OUT_OF_RESOURCES} if outcome.get("too_big") else names

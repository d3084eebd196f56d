"""Restates a kernel that Inductor wrote as an ordinary launch.

Inductor hands the compiler a signature of its own, where `@triton.jit` would derive one from the arguments. So the
kernel gets the annotations and the `do_not_specialize` that make Triton derive the same signature.
"""

from __future__ import annotations

import importlib
import re
from typing import Any, Sequence

from ....case.launches import Launch
from .kernels import read_kernel, refusing
from .settings import default_options

_DTYPES = {
    "i1": "bool", "u1": "bool", "bf16": "bfloat16", "fp8e4nv": "float8_e4m3fn", "fp8e5": "float8_e5m2",
    "fp8e4b8": "float8_e4m3fnuz", "fp8e5b16": "float8_e5m2fnuz",
}  # fmt: skip
_FAMILIES = {"fp": "float", "i": "int", "u": "uint"}
#: The types that Triton gives to a Python value by itself.
_IMPLIED = ("i1", "u1", "i32", "fp32")


def as_launch(tuner: Any, config: Any, args: Sequence[Any] | None = None) -> Launch:
    """Restate one configuration of a `CachingAutotuner`, or raise `CannotStandAlone`.

    `args` are those of its `run`. Without them, the launch only compiles the kernel, for stand-ins.
    """
    with refusing():
        return _as_launch(tuner, config, args)


def _as_launch(tuner: Any, config: Any, args: Sequence[Any] | None) -> Launch:
    jitted = tuner.fn if tuner.fn.fn else tuner._reload_kernel().fn  # one that a worker compiled has lost its function
    names, meta = jitted.arg_names, tuner.triton_meta
    types, constants = _by_name(meta["signature"], names), _by_name(meta["constants"], names)
    constants.update({name: value for name, value in config.kwargs.items() if name in names})
    constants.update({name: getattr(config, name) for name in {"num_warps", "num_stages"} & {*names} - {*constants}})
    passed = [each.name for each in jitted.params if not each.is_constexpr and each.name in types]
    given, aligned = dict(zip(passed, args or ())), {names[index] for index in _multiples_of_16(meta["configs"][0])}

    kernel, values = read_kernel(jitted), dict(constants)
    source = kernel.source
    unspecialised: dict[str, list[str]] = {}
    for parameter in jitted.params:
        name, kind = parameter.name, types.get(parameter.name, "constexpr")
        if name in constants:
            source = source if constants[name] is None else _annotated(source, parameter, "constexpr")
        elif kind != "constexpr":
            fixed = re.search(rf"(?m)^    {name} = (\d+)$", source)  # a size that the kernel has built in
            values[name] = _value(kind, given.get(name, fixed and int(fixed[1])))
            is_pointer = kind.startswith("*")
            if re.fullmatch(r"(i|u|fp|bf)\d+", kind) and kind not in _IMPLIED:
                source = _annotated(source, parameter, _dtype_name(kind))
            if name not in aligned and re.fullmatch(r"\*.*|[iu](?!1$)\d+", kind):
                by_alignment = is_pointer and hasattr(parameter, "do_not_specialize_on_alignment")
                unspecialised.setdefault("do_not_specialize" + "_on_alignment" * by_alignment, []).append(name)

    target, options = _target(tuner), _options(tuner, config)
    decorated = {"debug": True} if options.pop("debug") else {}  # old releases read it only from the decorator
    known = default_options(False, target)
    options = {name: value for name, value in options.items() if name in known}  # a launch rejects any other
    kernel = kernel._replace(source=source, options={**unspecialised, **decorated}, target=target)
    grid = None if args is None else _without_trailing_ones(tuner._interpret_args_grid(tuple(args), config)[1])
    return Launch(kernel, [], {**options, **values, "grid": grid, "warmup": args is None}, interpreted=False)


def _by_name(table: dict[Any, Any], names: Sequence[str]) -> dict[str, Any]:
    return {names[key] if isinstance(key, int) else key: value for key, value in table.items()}


def _multiples_of_16(attributes: Any) -> Sequence[int]:
    if isinstance(attributes, dict):
        return [path[0] for path, marks in attributes.items() if any(mark[0] == "tt.divisibility" for mark in marks)]
    return getattr(attributes, "divisible_by_16", None) or getattr(attributes, "divisibility_16", ())


def _dtype_name(kind: str) -> str:
    return _DTYPES.get(kind) or re.sub(r"^[a-z]+", lambda family: _FAMILIES[family.group()], kind)


def _value(kind: str, given: Any) -> Any:
    """Return the argument as the kernel sees it, or else a stand-in that Triton takes for a multiple of 16."""
    if kind.startswith("*"):
        dtype = getattr(importlib.import_module("torch"), _dtype_name(kind[1:]))
        if given is None:
            return importlib.import_module("triton.runtime.jit").MockTensor(dtype)
        return given if given.dtype == dtype else importlib.import_module("triton").reinterpret(given, dtype)
    if kind.startswith("tensordesc<") and given is None:
        element, _, block = kind[len("tensordesc<") : -1].partition("[")
        shape, torch = [int(size) for size in re.findall(r"\d+", block)], importlib.import_module("torch")
        base = torch.empty(shape, dtype=getattr(torch, _dtype_name(element)), device="cpu")
        return importlib.import_module("triton.tools.tensor_descriptor").TensorDescriptor.from_tensor(base, shape)
    if kind.startswith(("fp", "bf")):
        return 1.0 if given is None else float(given)
    if kind in ("i1", "u1"):
        return bool(given)
    return 16 if given is None else given


def _annotated(source: str, parameter: Any, annotation: str) -> str:
    if parameter.annotation:
        return source
    return re.sub(rf"([(,]\s*{parameter.name})(?=\s*[,)=])", rf"\1: tl.{annotation}", source, count=1)


def _target(tuner: Any) -> Any:
    """Return what Inductor compiles for. Asking the driver would open the device in each of its workers."""
    card = getattr(tuner, "device_props", None)
    if card is None:
        return None
    return importlib.import_module("triton.backends.compiler").GPUTarget(
        card.type, card.cc, getattr(card, "warp_size", None) or 32
    )


def _options(tuner: Any, config: Any) -> dict[str, Any]:
    if hasattr(tuner, "_create_compile_options"):
        return dict(tuner._create_compile_options(config, tuner._create_compile_meta(config)))
    meta = tuner.inductor_meta
    return {
        **config.kwargs,  # a vendor's options are among them
        "num_warps": config.num_warps,
        "num_stages": config.num_stages,
        "debug": meta.get("assert_indirect_indexing", True) and not meta.get("is_hip", False),
        "sanitize_overflow": False,
    }


def _without_trailing_ones(grid: Sequence[int]) -> Sequence[int]:
    return _without_trailing_ones(grid[:-1]) if len(grid) > 1 and grid[-1] == 1 else grid

"""Describes a Triton launch so fully that a script can repeat it without the job's code."""

from __future__ import annotations
import __future__

import functools
import inspect
import re
from typing import Any, NamedTuple, Sequence

from ....case.launches import Launch
from ....common.launch_record import Argument, LaunchRecord
from . import settings
from .closure import Closure
from .kernels import CannotStandAlone as CannotStandAlone
from .kernels import Kernel, refusing
from .kernels import WrongCall as WrongCall
from .tensors import Memory
from .values import spell

_signature_of = functools.lru_cache(maxsize=4096)(inspect.signature)


class Described(NamedTuple):
    record: LaunchRecord
    storages: list[Any]  # torch's untyped storages, in the record's order; None for a stand-in that has no memory


def describe(launch: Launch, switches: Sequence[str] = ()) -> Described:
    """Return the record of a launch, or raise `CannotStandAlone`. `switches` are globs of the variables to record."""
    with refusing():
        return _describe(launch, switches)


def _describe(launch: Launch, switches: Sequence[str]) -> Described:
    closure, function, is_generated = Closure(), launch.kernel.fn, isinstance(launch.kernel, Kernel)
    name, memory = closure.define(launch.kernel, is_launched=True), Memory(closure)
    signature, options = _signature_of(function), dict(launch.kwargs)
    grid, compile_only = options.pop("grid", None), bool(options.pop("warmup", False))
    keywords = {key: options.pop(key) for key in signature.parameters if key in options}
    try:
        bound = signature.bind(*launch.args, **keywords)
    except TypeError as error:
        raise WrongCall(f"its arguments do not fit its parameters: {error}") from error
    defaults = settings.default_options(launch.interpreted, launch.kernel.target if is_generated else None)
    arguments = _arguments(bound, {*defaults, *settings.RESERVED} - {*launch.kwargs}, closure, memory)
    options = settings.options_to_keep(options, defaults)
    spelled_options = {key: spell(value, closure) for key, value in options.items()}
    bound.apply_defaults()
    grid = (1,) if compile_only else _evaluated(grid, bound)
    # Triton reads some annotations differently as text. An aggregate, which may be from another file, needs real ones.
    has_class = any(re.search(r"(?m)^class ", each) for each in closure.definitions)
    if function.__code__.co_flags & __future__.annotations.compiler_flag and not has_class:
        closure.imports.add("from __future__ import annotations")
    record = LaunchRecord(
        kernel=name,
        module="" if is_generated or function.__module__ in ("__main__", "__mp_main__", None) else function.__module__,
        storages=memory.storages(),
        views=memory.views,
        arguments=arguments,
        options=spelled_options,
        imports=sorted(closure.imports),
        definitions=closure.definitions,
        grid=[_size(size) for size in grid],
        compile_only=compile_only,
        interpreted=launch.interpreted,
        device=memory.device,
        switches=settings.set_switches(switches),
        allocator=settings.has_allocator() and any("make_tensor_descriptor" in each for each in closure.definitions),
    )
    return Described(record, memory.live_storages)


def _evaluated(grid: Any, bound: inspect.BoundArguments) -> Any:
    try:
        return grid(dict(bound.arguments)) if callable(grid) else grid
    except Exception as error:
        raise WrongCall(f"the function that gives its grid raised {type(error).__name__}") from error


def _size(size: Any) -> int:
    return int(size.placeholder() if hasattr(type(size), "placeholder") else size)


def _arguments(
    bound: inspect.BoundArguments, not_by_name: set[str], closure: Closure, memory: Memory
) -> list[Argument]:
    """Spell the arguments. Those in `not_by_name` would be taken for launch options if they were named."""
    arguments: list[Argument] = []
    for name, given in bound.arguments.items():
        kind = bound.signature.parameters[name].kind
        by_position = (
            kind in (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.VAR_POSITIONAL) or name in not_by_name
        )
        for earlier in arguments if by_position else ():
            earlier["by_position"] = True
        for value in given if kind is inspect.Parameter.VAR_POSITIONAL else [given]:
            try:
                source = spell(value, closure, functools.partial(memory.add, name))
            except CannotStandAlone as refusal:
                raise CannotStandAlone(f"in its argument {name}, {refusal}") from None
            arguments.append(Argument(name=name, source=source, by_position=by_position))
    return arguments

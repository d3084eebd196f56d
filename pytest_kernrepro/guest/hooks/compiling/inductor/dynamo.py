"""Has Dynamo trace a script as it would on a card: with CUDA tensors, and with none of our code in sight."""

from __future__ import annotations

import functools
import importlib
import sys
from types import CodeType
from typing import Any, Callable

from .... import FOLDER
from ....case.patch import wrap
from ...device import modes
from ...device.placement import kind_of
from ..unknowns import checks, rewrite
from . import card, generating, native


def adapt(dynamo: Any) -> None:
    guards = importlib.import_module("torch._dynamo.guards")
    wrap(dynamo.convert_frame, "_compile", _trace)
    wrap(dynamo.trace_rules, "check", _is_skipped)
    wrap(dynamo.output_graph.OutputGraph, "call_user_compiler", generating.generate)
    wrap(guards.GuardBuilder, "TENSOR_MATCH", _guard_tensor)
    guards.RootGuardManager.add_torch_function_mode_stack_guard = _guard_modes


def _trace(compile_frame: Any, /, *args: Any, **kwargs: Any) -> Any:
    native.load()
    card.show()
    _trace_helpers_as_plain_python()
    with modes.lifted(), card.only_triton_to_blame():
        return compile_frame(*args, **kwargs)


def _is_skipped(check: Any, code: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Keep Dynamo out of our functions where they run between two graphs."""
    return (isinstance(code, CodeType) and code.co_filename.startswith(FOLDER)) or check(code, *args, **kwargs)


def _guard_tensor(match: Any, builder: Any, guard: Any, value: Any = None) -> None:
    """Have a function compiled again when a tensor moves between the host and the card."""
    match(builder, guard, value)
    source = guard if "Guard" in str(builder.get.__annotations__) else guard.name
    kind = kind_of(builder.get(source))
    builder.get_guard_manager(guard).add_lambda_guard(lambda tensor: kind_of(tensor) == kind, ["same device"], None)


def _guard_modes(root: Any, traced_with: list[Any], /, *description: Any) -> None:
    """Guard on the script's own torch function modes, since ours were lifted while it was traced."""
    kinds = list(map(type, traced_with))
    root.add_lambda_guard(lambda frame: list(map(type, modes.others())) == kinds, *description)


@functools.lru_cache(maxsize=None)
def _trace_helpers_as_plain_python() -> None:
    """Tell Dynamo what each function that a rewritten script calls comes to when every value is known."""
    unchanged = ("assume", "while_test", "loop_exit_test", "guess", "flag", "branch_test", "count_filter", "call")
    silent = ("filter_counts", "await_failure", "expected_failure_missed", "expected_failure_perhaps_missed")
    meanings: dict[str, Callable[..., Any]] = {
        **{name: lambda value, *rest: value for name in unchanged},
        **{name: lambda *args: None for name in silent},
        "compare": lambda name, left, right: checks.COMPARISONS[name](left, right),
        "negate": lambda value: not value,
        "join": lambda left, right, decisive: (left or right()) if decisive else (left and right()),
        "choose": lambda test, yes, no, *place: yes if test else no,
        "filtered": lambda before, result: result,
    }
    substitute = sys.modules["torch._dynamo"].substitute_in_graph
    for name, meaning in meanings.items():
        substitute(getattr(rewrite.HELPERS, name), skip_signature_check=True)(meaning)

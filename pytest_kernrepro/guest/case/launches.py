"""Wraps Triton's launches once, and calls the hooks that subscribe to them in a fixed order."""

from __future__ import annotations

import functools
from typing import Any, Callable

from . import imports, patch

#: The steps of a launch, outermost first: change its arguments, record it, and compile or interpret it.
CHANGE, RECORD, RUN = range(3)


class Launch:
    """Describes one call of a kernel, after heuristics and the autotuner have added their arguments.

    A subscriber may change `args` and `kwargs`. The latter also holds `grid`, `warmup` and options such as `num_warps`.
    """

    def __init__(self, kernel: Any, args: list[Any], kwargs: dict[str, Any], interpreted: bool) -> None:
        self.kernel, self.args, self.kwargs, self.interpreted = kernel, args, kwargs, interpreted

    @property
    def name(self) -> str:
        return str(getattr(getattr(self.kernel, "fn", None), "__name__", "kernel"))

    def given(self) -> dict[str, Any]:
        """Return the arguments and options by name."""
        return {**dict(zip(getattr(self.kernel, "arg_names", ()), self.args)), **self.kwargs}


#: Takes the launch and a function that carries it on, and returns what that function returned.
Subscriber = Callable[[Launch, Callable[[], Any]], Any]

_subscribers: list[tuple[int, Subscriber]] = []


def subscribe(step: int, subscriber: Subscriber) -> None:
    """Pass every launch through `subscriber`, whenever the script comes to import Triton."""
    global _subscribers
    if not _subscribers:
        imports.after("triton.runtime.jit", functools.partial(_intercept, "JITFunction", False))
        imports.after("triton.runtime.interpreter", functools.partial(_intercept, "InterpretedFunction", True))
    _subscribers = sorted([*_subscribers, (step, subscriber)], key=lambda subscription: subscription[0])


def unsubscribe_all(step: int) -> None:
    global _subscribers
    _subscribers = [subscription for subscription in _subscribers if subscription[0] != step]


def _intercept(class_name: str, interpreted: bool, module: Any) -> None:
    """Replace `run` directly, since `wrap` would pack a launch's many arguments twice more."""
    kernel_class: Any = getattr(module, class_name, None)
    if interpreted and hasattr(kernel_class, "__getitem__") and not hasattr(kernel_class, "run"):
        _launch_through_run(kernel_class)
    run = getattr(kernel_class, "run", None)

    def intercepted(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return _carry_on(run, Launch(kernel, list(args), kwargs, interpreted), _subscribers)
        except BaseException as error:
            if patch.hides_our_frames:
                error.__traceback__ = patch.without_our_frames(error.__traceback__)
            raise

    if run is not None:
        kernel_class.run = functools.wraps(run)(intercepted)


def _launch_through_run(kernel_class: Any) -> None:
    """Make an older interpreter, which has no method `run`, send both its ways of launching through one."""
    with_grid = kernel_class.__getitem__

    def run(kernel: Any, /, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        return with_grid(kernel, grid)(*args, **kwargs)

    def create(initialise: Any, kernel: Any, /, *args: Any, **kwargs: Any) -> None:
        initialise(kernel, *args, **kwargs)
        vars(kernel).pop("run", None)

    kernel_class.run = run
    kernel_class.__getitem__ = lambda kernel, grid: functools.partial(kernel.run, grid=grid)
    patch.wrap(kernel_class, "__init__", create)


def _carry_on(run: Any, launch: Launch, waiting: list[tuple[int, Subscriber]]) -> Any:
    if not waiting:
        return run(launch.kernel, *launch.args, **launch.kwargs)
    return waiting[0][1](launch, lambda: _carry_on(run, launch, waiting[1:]))

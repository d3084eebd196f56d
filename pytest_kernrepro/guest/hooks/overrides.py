"""Gives every Triton launch other options or arguments, and notes as `launched` what the script gave it."""

from __future__ import annotations

import functools
from typing import Any, Callable

from .. import wire
from ..case import imports, launches, notes, triton_options
from ..case.launches import Launch
from ..case.patch import wrap


def install(settings: wire.OverridesSettings) -> None:
    overrides = _Overrides(settings)
    launches.subscribe(launches.CHANGE, overrides.change)
    imports.after("triton.runtime.autotuner", lambda tuner: wrap(tuner.Autotuner, "run", overrides.before_tuning))
    imports.after("triton.runtime.autotuner", lambda tuner: wrap(tuner.Heuristics, "run", overrides.before_heuristics))


class _Overrides:
    def __init__(self, settings: wire.OverridesSettings) -> None:
        self._values, self._names, self._usual_options = settings["values"], settings["names"], settings["options"]
        self._launched: dict[str, list[Any]] = {}

    def before_tuning(self, run: Any, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Change the configurations, since their `pre_hook` must see the block sizes that the kernel will."""
        for config in tuner.configs:
            config.kwargs.update({name: value for name, value in self._values.items() if name in config.kwargs})
        return self.before_heuristics(run, tuner, *args, **kwargs)

    def before_heuristics(self, run: Any, outer: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Change the arguments early, since a heuristic may derive one argument from another."""
        given, positional = {*outer.arg_names[: len(args)], *kwargs}, list(args)
        self._apply([name for name in outer.arg_names if name in given], outer.arg_names, positional, kwargs)
        return run(outer, *positional, **kwargs)

    def change(self, launch: Launch, carry_on: Callable[[], Any]) -> Any:
        defaults = {} if launch.interpreted else self._defaults  # the interpreter ignores every launch option
        own, parameters = {**defaults, **launch.given()}, launch.kernel.arg_names
        known = [name for name in self._names if name in defaults or name in parameters]
        for name in known:
            self._note(name, getattr(own.get(name), "value", own.get(name)))
        self._apply(known, parameters, launch.args, launch.kwargs)
        return carry_on()

    @functools.cached_property
    def _defaults(self) -> dict[str, Any]:
        return triton_options.backend_defaults() or dict.fromkeys(self._usual_options)

    def _apply(self, names: list[str], parameters: list[str], args: list[Any], kwargs: dict[str, Any]) -> None:
        for name in set(names) & set(self._values):
            if name in parameters[: len(args)]:
                args[parameters.index(name)] = self._values[name]
            else:
                kwargs[name] = self._values[name]

    def _note(self, name: str, value: Any) -> None:
        value = value if value is None or isinstance(value, (int, float, str)) else type(value).__name__
        if value not in self._launched.setdefault(name, []):
            self._launched[name].append(value)
            notes.note(launched=self._launched)

"""Lists a command's compiles on a real device. Kernels run there, so a failure reaches the command as usual."""

from __future__ import annotations

import functools
import threading
from typing import Any, Callable

from ... import wire
from ...case import launches, records
from ...case.launches import Launch
from ...common.inventory_records import OutcomeRecord
from ..compiling.triton_hooks import is_too_big
from . import progress, variants


class _Thread(threading.local):
    launch: Launch | None = None


_thread = _Thread()
_listed: set[str] = set()
#: For each kernel's name, the first variant that was too large for the device.
_too_large: dict[str, str] = {}


def install(settings: wire.InventorySettings) -> None:
    launches.subscribe(launches.RUN, _launch)


def _launch(launch: Launch, carry_on: Callable[[], Any]) -> Any:
    _thread.launch = launch
    try:
        return carry_on()
    except Exception:
        if launch.name in _too_large:  # An autotuner that has dropped every configuration launches the first.
            variants.note_use(_too_large[launch.name], variants.caught_by_callers())
        raise
    finally:
        _thread.launch = None


def compile_kernel(compile_: Any, /, *args: Any, **kwargs: Any) -> Any:
    call = functools.partial(compile_, *args, **kwargs)
    variant = variants.of_compile(variants.key_of(call), *args, **kwargs)
    key, name = variant["key"], variant["name"]
    variants.note_use(key, variants.caught_by_callers())
    if key in _listed:
        return call()
    _listed.add(key)
    records.add(variant)
    progress.asked_for()
    outcome: OutcomeRecord = {"kind": "outcome", "key": key, "step": variants.step_of(_thread.launch, name)}
    with records.ahead(name, outcome):
        try:
            kernel = call()
        except Exception as error:
            _finish({**outcome, "failure": variants.raised(error), "too_big": is_too_big(error)})
            raise
    outcome["shared"] = variants.shared_of(kernel)
    try:
        kernel._init_handles()  # The driver counts registers and spills as it loads a kernel.
    except Exception as error:  # The launch will meet it again.
        _too_large.setdefault(name, key)
        _finish({**outcome, "failure": variants.raised(error)})
    else:
        figures = getattr(kernel, "n_regs", None), getattr(kernel, "n_spills", None)
        _finish({**outcome, "registers": figures[0], "spills": figures[1], "step": None})
    return kernel


def _finish(outcome: OutcomeRecord) -> None:
    records.add(outcome)
    progress.finished()

"""Stands in for the package that adds a vendor's device to torch, as `torch_npu` adds `npu`.

Libraries try to import such packages to learn which machine they are on. So one is offered only where it is the
stack's own, where the script names its device, or where a module imports it with no `try` or `if` around.
"""

from __future__ import annotations

import functools
import importlib
import linecache
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable, Collection

from ...case import giveup, imports
from ...wire import DeviceSettings
from . import api, tensors
from .card import Card
from .generator import GENERATOR


def offer(card: Card, settings: DeviceSettings, named: Collection[str], present: Callable[[], None]) -> None:
    """Let the script import the settings' `extensions`, which are the packages for each kind of device.

    `named` has the kinds that the script mentions, and `present` makes torch ready for marked tensors.
    """
    extensions = settings["extensions"]
    wanted = [kind for kind in extensions if kind == card.kind or kind in named]
    sys.meta_path.insert(0, _Finder(card, settings, wanted[:1], present))
    if wanted:  # torch loads an installed extension by itself, so `.npu()` needs no import
        imports.after("torch", lambda torch: importlib.import_module(extensions[wanted[0]]))


def _name_device(torch: Any, kind: str) -> None:
    """Teach torch the device's name. It has room for one name besides those that it was built with."""
    try:
        torch.device(kind)
    except RuntimeError:
        if torch._C._get_privateuse1_backend_name() != "privateuseone":
            giveup.cannot_run(f"the script uses {kind} beside another vendor's device, and torch can have only one")
        torch.utils.rename_privateuse1_backend(kind)


class _Finder:
    def __init__(self, card: Card, settings: DeviceSettings, wanted: list[str], present: Callable[[], None]) -> None:
        self._card, self._wanted, self._present = card, wanted, present
        self._kinds = {package: kind for kind, package in settings["extensions"].items()}
        self._answers = settings["answers"]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if package not in self._kinds:
            return None
        if not (self._kinds[package] in self._wanted or path is not None or _is_imported_outright(package)):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        package, _, rest = spec.name.partition(".")
        return getattr(sys.modules["torch"], rest) if rest == self._kinds[package] else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).setdefault("__getattr__", functools.partial(_missing, module.__name__))
        kind = self._kinds.get(module.__name__)
        if kind:
            torch = importlib.import_module("torch")
            self._present()
            vars(module).update(api.functions(torch, self._card))  # Some packages repeat those of the device's module.
            vars(module).update({kind: _add_device(torch, self._card, kind), "__version__": torch.__version__})
            answers = {name: api.always(answer) for name, answer in self._answers[module.__name__].items()}
            for each in (module, getattr(module, kind)):
                vars(each).update(answers)


def _is_imported_outright(package: str) -> bool:
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    line = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
    return line.startswith(("import ", "from ")) and package in line


def _add_device(torch: Any, card: Card, kind: str) -> ModuleType:
    """Add the device to torch, and return its module, such as `torch.npu`."""
    _name_device(torch, kind)
    tensors.add_kind(torch, kind)
    module, amp = ModuleType(f"torch.{kind}"), ModuleType(f"torch.{kind}.amp")
    vars(amp).update(
        autocast=lambda enabled=True, dtype=torch.float16, **more: torch.autocast(kind, dtype, enabled, **more),
        GradScaler=functools.partial(torch.amp.GradScaler, kind),
        custom_fwd=functools.partial(torch.amp.custom_fwd, device_type=kind),
        custom_bwd=functools.partial(torch.amp.custom_bwd, device_type=kind),
    )
    vars(module).update(api.functions(torch, card), **api.classes(torch, kind))
    vars(module).update(
        amp=amp,
        default_generators=(GENERATOR,),
        get_amp_supported_dtype=lambda: [torch.float16, torch.bfloat16],
        _is_in_bad_fork=lambda: False,
        _initialized=True,
        __path__=[],
        __getattr__=functools.partial(_missing, module.__name__),
    )
    setattr(torch, kind, module)
    sys.modules.update({module.__name__: module, amp.__name__: amp})
    return module


def _missing(module: str, name: str) -> Any:
    """Return a vendor's operator or tool, which can be imported and skips the case when it is called."""
    if name.startswith("_"):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return _Unavailable(f"{module}.{name}")


class _Unavailable:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        return _missing(self._name, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        api.refusal(self._name)()

    __getitem__ = __call__

"""The hook that presents an accelerator on a stack that has none: in torch itself, and so to libraries too.

Tensors stay in the processor's memory. One that was sent to the accelerator is marked, and says that it is there.
"""

from __future__ import annotations

import functools
import glob
import os
import re
import sys
from typing import Any, Iterable

from ...case import imports
from ...common.files import text
from ...wire import DeviceSettings, names_device
from . import api, extension, inductor, operators, tensors, tools
from .card import Card

#: Packages that never choose an accelerator unless the script names one.
_NEUTRAL = {"torch", "triton", "numpy", "scipy", "jax", "jaxlib", *getattr(sys, "stdlib_module_names", ())}
_IMPORT = re.compile(r"(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.MULTILINE)
_NAMES_ACCELERATOR = re.compile(r"cuda|accelerator|active_torch_device|device ?= ?\d|import_module|__import__", re.I)

_presented = False


def install(settings: DeviceSettings) -> None:
    card = Card(settings["card"])
    folder = glob.escape(os.path.dirname(sys.argv[0]))
    beside = [] if settings["in_command"] else glob.glob(os.path.join(folder, "**", "*.py"), recursive=True)
    sources = [text(path) for path in beside]
    sources.append(text(sys.argv[0]))  # The script of a notebook keeps the notebook's name.
    mentions = "\n".join([*sources, *sys.argv[1:], *(value for name, value in os.environ.items() if "DEVICE" in name)])
    named = [kind for kind in settings["extensions"] if names_device(mentions, kind)]
    present = functools.partial(imports.after, "torch", functools.partial(_present, card, settings))
    # A script for the processor alone gets a torch that we have not touched.
    if settings["mode"] == "compile" or settings["in_command"] or named or _NAMES_ACCELERATOR.search(mentions):
        present()
    elif settings["mode"] == "interpret":  # where the processor is the real device, libraries should choose it
        imports.after("pytest", lambda _: present())
        if not _imported(sources) <= _NEUTRAL:
            present()
    extension.offer(card, settings, named, present)


def _imported(sources: Iterable[str]) -> set[str]:
    statements = (origin or names for source in sources for origin, names in _IMPORT.findall(source))
    return {name for names in statements for name in re.findall(r"(?:^|,)\s*(\w+)", names)}


def _present(card: Card, settings: DeviceSettings, torch: Any) -> None:
    global _presented
    if _presented:
        return
    _presented = True
    tensors.adapt(torch, card.kind)
    operators.adapt(torch)
    torch._C._cuda_getCurrentRawStream = lambda index: 0  # Inductor's output code and some libraries import it.
    if settings["mode"] != "compile":
        inductor.adapt()
    api.adapt(torch, card)
    tools.adapt(settings["tools"], settings["libraries"])

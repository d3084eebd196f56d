"""The hook behind `kernrepro kernels`. It records each variant that Triton is asked to compile, and how that ended.

Compiles are seen at `triton.compile`, which launches, warm-ups and Inductor all go through.
`common/inventory_records.py` types the records.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
from typing import Any, NoReturn

from ...case import giveup, imports, notes
from ...case.patch import wrap
from ...wire import InventorySettings
from . import background, going_on, on_device, variants


def install(settings: InventorySettings) -> None:
    if settings["target"]:
        background.wait_at_exit()
        giveup.skip_with(_skip)
    imports.after("triton", functools.partial(_adapt, settings))


def _skip(reason: str) -> NoReturn:
    """Note that the command needs a real device here. Under pytest that costs one test, and otherwise the process."""
    notes.note(fault=reason)
    if "PYTEST_CURRENT_TEST" in os.environ and "pytest" in sys.modules:
        sys.modules["pytest"].skip(reason)
    giveup.exit_as_skipped(reason)


def _adapt(settings: InventorySettings, triton: Any) -> None:
    way = going_on if settings["target"] else on_device
    try:
        compiler: Any = importlib.import_module("triton.compiler.compiler")
        variants.install(compiler, settings)
        way.install(settings)
        wrap(compiler, "compile", way.compile_kernel)
    except (AttributeError, ImportError) as error:
        notes.note(fault=f"the compiles of triton {triton.__version__} cannot be listed ({error})")
        return
    triton.compile = sys.modules["triton.compiler"].compile = compiler.compile  # type: ignore[attr-defined]

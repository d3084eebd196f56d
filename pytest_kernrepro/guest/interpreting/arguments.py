"""Lets Triton's interpreter take the arguments that a compiler takes. No value that it computes changes."""

from __future__ import annotations

import dataclasses
import importlib
from typing import Any

from ..patch import wrap

#: The interpreter multiplies in full precision, whichever of these a kernel names.
_DOT_PRECISIONS = ("bf16x3", "bf16x6")


def adapt(interpreter: Any) -> None:
    class FloatArgument(float):
        """The interpreter leaves a float as it is. A compiler makes it a tensor, with `.to()` and `.dtype`."""

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or name not in ("dtype", "type", "shape", *dir(language.tensor)):
                raise AttributeError(f"'float' object has no attribute {name!r}")
            values = importlib.import_module("numpy").array([self], "float32")
            return getattr(language.tensor(interpreter.TensorHandle(values, language.float32), language.float32), name)

    def convert(real: Any, argument: Any) -> Any:
        converted = real(argument)
        return FloatArgument(converted) if isinstance(converted, float) else converted

    language = interpreter.tl
    wrap(interpreter, "_implicit_cvt", convert, optional=True)
    builder = getattr(interpreter, "interpreter_builder", None)
    if builder and hasattr(getattr(interpreter._ir, "INPUT_PRECISION", None), "BF16x3"):
        allowed = (*builder.options.allowed_dot_input_precisions, *_DOT_PRECISIONS)
        builder.options = dataclasses.replace(builder.options, allowed_dot_input_precisions=allowed)

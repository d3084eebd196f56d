"""Computes libdevice's functions for Triton's interpreter, which has none of them.

Triton still checks the types of the arguments and picks the symbol, as it does for a device. Floating-point functions
are computed in float64 and rounded once, so they can differ from a device's in the last digits.
"""

from __future__ import annotations

import functools
import importlib
import math
import re
from typing import Any, Callable

from ...case import giveup

_SYMBOL = re.compile(r"__(?:nv|ocml|triton_hip)_(?:fast_)?(\w+?)(?:_[fiu](?:16|32|64))?")
_CONVERSION = re.compile(r"(?:float|double|u?int|u?ll)2(float|double|u?int|u?ll)_r([nzud])")
_REINTERPRETATION = re.compile(r"\w+_as_\w+")
#: Names that NumPy has for the same function, and then libdevice's names for others.
_IN_NUMPY = (
    "sin cos tan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p sqrt cbrt hypot floor ceil trunc rint fabs abs "
    "fmod copysign nextafter ldexp isnan isinf signbit acos:arccos asin:arcsin atan:arctan atan2:arctan2 "
    "acosh:arccosh asinh:arcsinh atanh:arctanh pow:power powi:power llabs:abs nearbyint:rint llrint:rint scalbn:ldexp "
    "finite:isfinite isfinite:isfinite add:add sub:subtract mul:multiply div:divide divide:divide rcp:reciprocal"
)
_IN_TORCH = (
    "erf erfc erfcx erfinv lgamma:gammaln normcdf:ndtr normcdfinv:ndtri cyl_bessel_i0:i0 cyl_bessel_i1:i1 "
    "j0:bessel_j0 j1:bessel_j1 y0:bessel_y0 y1:bessel_y1"
)


def fill_stubs(stubs: Any) -> None:
    """Fill the portable module's empty functions, which a compiler swaps for its backend's, with CUDA's."""
    try:
        real = importlib.import_module("triton.language.extra.cuda.libdevice")
    except ImportError:
        real = None
    for name, stub in list(vars(stubs).items()):
        if not name.startswith("_") and getattr(stub, "__module__", None) == stubs.__name__:
            setattr(stubs, name, getattr(real, name, None) or functools.partial(_refuse, name))


def adapt_interpreter(interpreter: Any) -> None:
    def create(builder: Any, library: str, path: str, symbol: str, arguments: Any, kind: Any, pure: bool) -> Any:
        values = _compute(symbol, [argument.data for argument in arguments], interpreter._get_np_dtype(kind.scalar))
        return interpreter.TensorHandle(values, kind.scalar)

    if hasattr(interpreter, "InterpreterBuilder"):
        interpreter.InterpreterBuilder.create_extern_elementwise = create


def _refuse(name: str, *args: Any, **kwargs: Any) -> None:
    giveup.cannot_run(f"the interpreter has no stand-in for the external function {name}: run it on a device")


def _compute(symbol: str, arguments: list[Any], dtype: Any) -> Any:
    np = importlib.import_module("numpy")
    parts = _SYMBOL.fullmatch(symbol)
    name = parts[1] if parts else ""
    if _REINTERPRETATION.fullmatch(name):
        return arguments[0].copy().view(dtype)
    function = _conversion(np, name) or next(filter(None, map(_functions().get, _spellings(name))), None)
    if function is None:
        return _refuse(symbol)
    with np.errstate(all="ignore"):
        if function is not np.nextafter:  # whose step depends on the type
            arguments = [each.astype(np.float64) if each.dtype.kind == "f" else each for each in arguments]
        values = np.asarray(function(*arguments))
        if values.dtype.kind == "f" and dtype.kind in "iu":
            return _saturated(np, values, np.dtype(f"u{dtype.itemsize}") if "2u" in name else dtype).astype(dtype)
        return values.astype(dtype)


def _saturated(np: Any, values: Any, dtype: Any) -> Any:
    """Convert whole floats as NVIDIA's cards do: to the nearest limit, and NaN to 0, or to the top bit of 64."""
    limits = np.iinfo(dtype)
    whole = np.where(values >= limits.max, dtype.type(limits.max), np.maximum(values, limits.min).astype(dtype))
    return np.where(np.isnan(values), np.uint64(1 << 63).astype(dtype), whole)


def _spellings(name: str) -> list[str]:
    """Return the name without the marks of its type, as in `tanhf`, `clzll` and `fadd_rn`."""
    name = name[: -len("_rn")] if name.endswith("_rn") else name
    bare = re.sub(r"(?:f|d|ll)$", "", name)
    return [name, bare, *(each[1:] for each in (name, bare) if each[:1] in ("f", "d", "u"))]


def _conversion(np: Any, name: str) -> Callable[..., Any] | None:
    parts = _CONVERSION.fullmatch(name)
    if not parts:
        return None
    if parts[1] in ("float", "double"):
        return np.asarray if parts[2] == "n" else None
    return {"n": np.rint, "z": np.trunc, "u": np.ceil, "d": np.floor}[parts[2]]  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=None)
def _functions() -> dict[str, Callable[..., Any]]:
    np = importlib.import_module("numpy")

    def by_name(names: str, look_up: Callable[[str], Any]) -> dict[str, Any]:
        return {word.partition(":")[0]: look_up(word.rpartition(":")[2]) for word in names.split()}

    def special(name: str, x: Any) -> Any:
        torch = importlib.import_module("torch")
        finite = np.clip(x, -1e300, 1e300)  # torch's Bessel functions give NaN for an infinity
        return getattr(torch.special, name)(torch.from_numpy(finite)).numpy()

    def on_bits(function: Callable[[str], int]) -> Callable[..., Any]:
        def compute(x: Any) -> Any:
            bits = [format(int(each), f"0{8 * x.itemsize}b") for each in x.view(f"u{x.itemsize}").flat]
            return np.array([function(each) for each in bits], np.uint64).reshape(x.shape)

        return compute

    def norm(*sides: Any) -> Any:
        return functools.reduce(np.hypot, sides)

    def high_half(x: Any, y: Any) -> Any:
        return (x.astype(object) * y.astype(object)) >> (8 * x.itemsize)

    def gamma(x: Any) -> Any:
        sign = np.where((x < 0) & (np.floor(x) % 2 == 1), -1.0, np.copysign(1.0, np.where(x == 0, x, 1.0)))
        return np.where((x < 0) & (x == np.floor(x)), np.nan, sign * np.exp(special("gammaln", x)))

    return {
        **by_name(_IN_NUMPY, lambda name: getattr(np, name)),
        **by_name(_IN_TORCH, lambda name: functools.partial(special, name)),
        **dict.fromkeys(("round", "llround"), lambda x: np.trunc(x) + np.sign(x) * (np.abs(x - np.trunc(x)) >= 0.5)),
        **dict.fromkeys(("norm3d", "norm4d"), norm),
        **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *sides: 1 / norm(*sides)),
        **dict.fromkeys(("mulhi", "mul64hi"), high_half),
        "rsqrt": lambda x: 1 / np.sqrt(x),
        "rcbrt": lambda x: 1 / np.cbrt(x),
        "exp10": lambda x: np.power(10.0, x),
        "sinpi": lambda x: np.sin(math.pi * np.fmod(x, 2)),
        "cospi": lambda x: np.cos(math.pi * np.fmod(x, 2)),
        "fma": lambda x, y, z: x.astype(np.longdouble) * y + z,
        "fdim": lambda x, y: np.maximum(x - y, 0),
        "saturate": lambda x: np.clip(np.nan_to_num(x), 0, 1),
        "remainder": lambda x, y: np.where(np.isinf(y) & np.isfinite(x), x, x - np.rint(x / y) * y),
        "logb": lambda x: np.floor(np.log2(np.abs(x))),
        "tgamma": gamma,
        "erfcinv": lambda x: -special("ndtri", x / 2) / math.sqrt(2),
        "hadd": lambda x, y: (x.astype(np.int64) + y) >> 1,
        "rhadd": lambda x, y: (x.astype(np.int64) + y + 1) >> 1,
        "popc": on_bits(lambda bits: bits.count("1")),
        "clz": on_bits(lambda bits: len(bits) - len(bits.lstrip("0"))),
        "ffs": on_bits(lambda bits: bits[::-1].find("1") + 1),
        "brev": on_bits(lambda bits: int(bits[::-1], 2)),
    }

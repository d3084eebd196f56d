"""Measures how well a recording's tolerances fit: `python benchmarks/recordings.py captured/`, on a device.

Each script runs in variants that round differently but are just as right, and in one that is wrong because its last
program does not run. A cell gives the share of its tolerances that the script needs to pass, or `fail`. The peer is
`torch.testing.assert_close` with its defaults, and a `*` marks each variant that it fails. The last column is the
smallest error that fails when it is made in all that the kernel writes to its least sensitive float output.
"""

import argparse
import functools
import importlib
import os
import runpy
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

torch: Any = importlib.import_module("torch")
triton: Any = importlib.import_module("triton")

VARIANTS = ("same", "warps", "no fma", "ieee", "short")
SHARES = {"0": 0, "1/16": 1 / 16, "1/4": 1 / 4, "1/2": 1 / 2, "1": 1}
ERRORS = (0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1)


def options_for(variant: str, options: dict[str, Any]) -> dict[str, Any]:
    grid = list(options["grid"])
    grid[grid.index(max(grid))] -= 1
    changes: dict[str, dict[str, Any]] = {
        "warps": {"num_warps": 4 if options.get("num_warps", 4) != 4 else 2},
        "no fma": {"enable_fp_fusion": False},
        "short": {"grid": tuple(grid)},
    }
    return {**options, **changes.get(variant, {})}


class Replay:
    """Holds the outputs of one run of a script, and judges them with the script's own `compare`."""

    def __init__(self, script: Path, variant: str) -> None:
        run = triton.JITFunction.run

        def launch(kernel: Any, /, *args: Any, **options: Any) -> Any:
            return run(kernel, *args, **options_for(variant, options))

        self._outputs: list[tuple[str, str, Any]] = []  # the names of the memory and of its first view, and the values
        switches = {"TRITON_F32_DEFAULT": "ieee"} if variant == "ieee" else {}
        with mock.patch.dict(os.environ, switches), mock.patch.object(triton.JITFunction, "run", launch):
            self._names = runpy.run_path(str(script))["main"].__globals__
            self._compare, self._load = self._names["compare"], functools.cache(self._names["load"])
            with mock.patch.dict(self._names, compare=self._collect):
                self._names["main"]()

    def _collect(self, name: str, memory: Any, /, **views: Any) -> Iterator[str]:
        if (self._names["DATA"] / f"{name}.expected.raw.gz").exists():
            self._outputs.append((name, next(iter(views), name), memory.cpu().flatten()))
        return iter(())

    def _passes(self, name: str, view: str, values: Any, share: float = 1) -> bool:
        def load(file: str, dtype: Any) -> Any:
            loaded = self._load(file, dtype)
            return torch.where(loaded.isinf(), loaded, loaded * share) if file.endswith(".tolerance") else loaded

        with mock.patch.dict(self._names, load=load):
            return not any(self._compare(name, values, **{view: values}))

    def share_needed(self) -> str:
        enough = (text for text, share in SHARES.items() if all(self._passes(*each, share) for each in self._outputs))
        return next(enough, "fail")

    def fails_the_peer(self) -> bool:
        try:
            for name, _, values in self._outputs:
                torch.testing.assert_close(values, self._load(f"{name}.expected", values.dtype), equal_nan=True)
        except AssertionError:
            return True
        return False

    def smallest_error_found(self) -> str:
        found = []
        for name, view, values in self._outputs:
            written = (values.double() != self._load(name, values.dtype).double()) & values.double().isfinite()
            if values.is_floating_point() and values.double()[written].any():
                wrong = {error: (values.double() * (1 + error * written)).to(values.dtype) for error in ERRORS}
                found.append(next((error for error in ERRORS if not self._passes(name, view, wrong[error])), torch.inf))
        return f"{max(found):.2%}" if found else "-"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    args = parser.parse_args()
    print(" " * 60, *(f"{variant:>8}" for variant in args.variants), "   found")
    for script in (script for folder in args.folders for script in sorted(folder.glob("[0-9]*.py"))):
        cells, found = [], "-"
        for variant in args.variants:
            try:
                replay = Replay(script, variant)
            except triton.OutOfResources:
                cells.append("too big")
                continue
            cells.append(replay.share_needed() + " *"[replay.fails_the_peer()])
            found = replay.smallest_error_found() if variant == "same" else found
        print(f"{script.stem[:60]:<60}", *(f"{cell:>8}" for cell in [*cells, found]), flush=True)


if __name__ == "__main__":
    main()

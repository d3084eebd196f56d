"""A bare fork loop whose children exit as faithfully as ours: floor.py WORKERS MODULE,MODULE SCRIPT...

It has no timeout, log, lease, verdict or record.
"""

from __future__ import annotations

import gc
import importlib
import os
import runpy
import sys


def main(workers: int, modules: list[str], scripts: list[str]) -> int:
    for module in modules:
        importlib.import_module(module)
    gc.freeze()
    failures = 0
    for number, script in enumerate(scripts):
        if number >= workers:
            failures += os.wait()[1] != 0
        if os.fork() == 0:
            os.environ["TRITON_CACHE_DIR"] += f"/{number}"
            runpy.run_path(script, run_name="__main__")
            return 0
    return failures + sum(os.wait()[1] != 0 for _ in scripts[:workers])


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2].split(","), sys.argv[3:]))

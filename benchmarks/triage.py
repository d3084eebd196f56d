"""Times `kernrepro triage` on logs of 60 MiB, and checks that each gets the answer of its one telling line."""

from __future__ import annotations

import argparse
import random
import string
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import timing

CRASH = "LLVM ERROR: Cannot select: intrinsic %llvm.nvvm.shfl.sync.bfly.i32"
KNOWN = '"repro": "mamba/layer_norm"'

_random = random.Random(0)
_WORDS = ["".join(_random.choices(string.ascii_lowercase, k=_random.randint(2, 10))) for _ in range(50_000)]


def _words(count: int) -> str:
    return " ".join(_random.choices(_WORDS, k=count))


def _step(number: int) -> str:
    return f"step {number} | loss {1 / (number + 1):.6f} | lr 3.0e-04"


#: For each kind of log, its encoding and its line with a given number.
LOGS: dict[str, tuple[str, Callable[[int], str]]] = {
    "steps": ("utf-8", lambda n: f"{_step(n)}\n"),
    "steps in UTF-16": ("utf-16-le", lambda n: f"{_step(n)}\r\n"),
    "Chinese in GBK": ("gbk", lambda n: f"第 {n} 步，损失下降 {_step(n)}\n"),
    "ranks and colours": ("utf-8", lambda n: f"[rank{n % 8}]: \x1b[32m{_step(n)}\x1b[0m\n"),
    "progress bars": ("utf-8", lambda n: f"\r🚀 {n % 100}%|████▌   | {n}/9999999"),
    "one long line": ("utf-8", lambda n: f"{_step(n)} "),
    "empty lines": ("utf-8", lambda n: "\n" * 64),
    "random words": ("utf-8", lambda n: f"{_words(8)}\n"),
    "distinct errors": ("utf-8", lambda n: f"{_words(1)}: error: {_words(4)} failed, cannot retry\n"),
    "distinct warnings": ("utf-8", lambda n: f"WARNING {_words(2)}: LLVM ERROR ignored, CUDA out of memory\n"),
    "tracebacks": ("utf-8", lambda n: f'Traceback (most recent call last):\n  File "a.py", line {n}, in f\n    g()\n'),
    "random bytes": ("latin-1", lambda n: _random.randbytes(4096).decode("latin-1")),
}


def write_log(path: Path, kind: str, size: int) -> None:
    encoding, line = LOGS[kind]
    number = 0
    with open(path, "wb") as file:
        for end, text in ((size // 2, f"\n{CRASH}\n"), (size, "")):
            while file.tell() < end:
                file.write("".join(map(line, range(number, number + 100))).encode(encoding))
                number += 100
            file.write(text.encode(encoding))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"of {', '.join(LOGS)} (default: all)")
    parser.add_argument("--mib", type=int, default=60)
    parser.add_argument("--stdin", action="store_true", help="give the log through a pipe")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        for kind in args.kinds or LOGS:
            write_log(log, kind, args.mib << 20)
            command = ["-m", "pytest_kernrepro", "triage", "--json", "-" if args.stdin else log]
            if args.stdin:
                with subprocess.Popen(["cat", log], stdout=subprocess.PIPE) as cat:
                    cost = timing.run(command, Path(folder), expect=KNOWN, stdin=cat.stdout)
            else:
                cost = timing.run(command, Path(folder), expect=KNOWN)
            print(f"{kind:20}{cost.cpu_seconds:5.1f} s of processor time {cost.mebibytes:5.0f} MiB")
            sys.stdout.flush()


if __name__ == "__main__":
    main()

"""Times whole commands."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    mebibytes: float  # the peak of its largest process


def run(
    arguments: Sequence[object],
    folder: Path,
    env: Mapping[str, str] | None = None,
    expect: str = "",
    statuses: Sequence[int] = (0,),
    stdin: IO[bytes] | None = None,
) -> Cost:
    """Run this Python. A command that ends with another status, or does not print `expect`, ends the benchmark."""
    command = [sys.executable, *map(str, arguments)]
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        began = time.perf_counter()
        variables = {**os.environ, **(env or {})}
        process = subprocess.Popen(command, cwd=folder, env=variables, stdin=stdin, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read()
    if process.returncode not in statuses or expect not in text:
        sys.exit(f"{text[-3000:]}\n{' '.join(command)[:200]} did not pass, so its time means nothing")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def spread(values: Sequence[float], digits: int = 1) -> str:
    """The median, and after it the least and the most."""
    median = f"{statistics.median(values):.{digits}f}"
    return median if len(values) == 1 else f"{median} ({min(values):.{digits}f} to {max(values):.{digits}f})"

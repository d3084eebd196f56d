"""Puts a program in front of the real `ptxas`, which logs who called it and can misbehave for a marked kernel."""

import importlib.util
import os
from pathlib import Path

#: `marked` stores a number that shows in its PTX, so the program in front of `ptxas` knows each configuration.
MARKED = """
import torch
import triton
import triton.language as tl

@triton.autotune([triton.Config({"MARK": 7000 + n}) for n in range(4)], key=[])
@triton.jit
def marked(x_ptr, MARK: tl.constexpr):
    tl.store(x_ptr, MARK)

marked[(1,)](torch.zeros(1, device="cuda", dtype=torch.int32))
"""
_PROGRAM = """\
#!/bin/sh
for word; do case $word in *.ptx) mark=$(grep -o -m1 ' 700[0-9];' "$word" | tr -d ' ;') ;; esac; done
[ -n "$mark" ] || exec {real} "$@"
echo "$mark $PPID $$" >> {log}
case $mark in
{cases}
esac
exec {real} "$@"
"""


class WatchedPtxas:
    """`actions` holds shell commands by mark. In them, `{log}` is the log, with one line for each call."""

    def __init__(self, project, actions):
        real = Path(importlib.util.find_spec("triton").origin).parent / "backends" / "nvidia" / "bin" / "ptxas"
        self._log = project.write("ptxas.log", "")
        cases = "\n".join(f"{mark}) {action.format(log=self._log)} ;;" for mark, action in actions.items())
        program = project.write("ptxas", _PROGRAM.format(real=real, log=self._log, cases=cases))
        program.chmod(0o755)
        project.env.update(TRITON_PTXAS_PATH=str(program), KERNREPRO_LEASES=str(project.path / "leases"))

    def take_calls(self):
        """Return the mark, the caller's process id and its own for each call so far, and forget them."""
        calls = [tuple(map(int, line.split())) for line in self._log.read_text().splitlines()]
        self._log.write_text("")
        return calls


def until_called(mark):
    """Return a shell command that waits up to a minute for the call with that mark."""
    return f"for i in $(seq 600); do grep -q ^{mark} {{log}} && break; sleep 0.1; done"


def is_running(pid):
    return os.path.exists(f"/proc/{pid}")

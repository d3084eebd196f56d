"""Writes the shell command that runs a case again, without kernrepro if Python alone can run the file."""

import os
import re
import shlex

from pytest_kernrepro.corpus.files import read_source
from pytest_kernrepro.engine.connection import python_of
from pytest_kernrepro.engine.jobs import Env
from pytest_kernrepro.engine.testfiles import OneTest
from pytest_kernrepro.files.text import shown_path
from pytest_kernrepro.guest.common import secrets
from pytest_kernrepro.model import Case, Repro, Stack

_ASSIGNMENT = re.compile(r"""(\w+)=("[^"]*"|'[^']*'|[^\s;]+)""")


def command(stack: Stack, env: Env, overlay: str, repro: Repro, case: Case) -> str:
    """Return one line. `env` is the probed stack's, and `overlay` the folder of the stack's `packages`."""
    script = shown_path(repro.path)
    if stack.launcher and isinstance(case, OneTest):
        return f"{_line(stack, env, overlay, script, case)}  # on the stack's machine, in a copy of the project"
    if not isinstance(case, OneTest) and repro.source != read_source(repro.path):  # IR, a notebook or a pasted text
        return shlex.join(["kernrepro", "run", script, f"--device={stack.name}"])
    if not stack.launcher:
        line = _line(stack, env, overlay, script, case)
        return f"bash -c {shlex.quote(line)}" if stack.setup else line
    # The far side has no copy of the script, and Triton needs it in a file.
    name = shlex.quote(repro.path.name)
    before = f"cd \"$(mktemp -d)\"; cat > {name} <<'END-OF-SCRIPT'"
    after = _line(stack, env, overlay, repro.path.name, case)
    text = f"echo {shlex.quote(before)}; cat {shlex.quote(script)}; printf '\\n%s' END-OF-SCRIPT {shlex.quote(after)}"
    return secrets.redact(f"{{ {text}; }} | {shlex.join(stack.launcher)} {'bash' if stack.setup else 'sh'}", os.environ)


def _line(stack: Stack, env: Env, overlay: str, script: str, case: Case) -> str:
    if stack.mode == "compile":  # without us it takes the real device
        env = {}
    variables = {name: value for name, value in {**stack.env, **env, **case.env}.items() if value is not None}
    if overlay:
        variables["PYTHONPATH"] = ":".join(filter(None, [overlay, variables.get("PYTHONPATH")]))
    words = [f"{name}={shlex.quote(value)}" for name, value in variables.items() if not secrets.is_secret(name)]
    script = f"./{script}" if script.startswith("-") else script
    arguments = case.python_arguments(script) if isinstance(case, OneTest) else [script, *case.args]
    words += [python_of(stack), *map(shlex.quote, arguments)]
    line = "; ".join([*filter(str.strip, stack.setup.splitlines()), " ".join(words)])
    assigned = {name: value.strip("\"'") for name, value in _ASSIGNMENT.findall(stack.setup) if "$" not in value}
    return secrets.redact(line, {**os.environ, **assigned, **stack.env, **case.env})

"""Reads a vendor's SDK, files and management tools on the guest's machine."""

from __future__ import annotations

import contextlib
import glob
import os
import subprocess
import tempfile
import time
from typing import Any, Mapping, Sequence

from .. import wire
from ..common.files import text

#: The seconds that management tools get. They hang when the driver does.
_TOOL_TIME = 15


def inspect_machine(sdk: Mapping[str, Any], files: Sequence[str], tools: Mapping[str, Sequence[str]]) -> wire.Machine:
    named = next(filter(None, map(os.environ.get, sdk["variables"])), "")
    usual = [path for pattern in sdk["folders"] for path in sorted(glob.glob(pattern), reverse=True)]
    root = named or next(filter(os.path.isdir, usual), "")
    env = _environment(sdk, root) if root and not named else {}
    os.environ.update(env)
    outputs, hung = _run_tools({key: [word.replace("{sdk}", root or "/-") for word in tools[key]] for key in tools})
    paths = {pattern: sorted(glob.glob(pattern.replace("{sdk}", glob.escape(root or "/-")))) for pattern in files}
    return {
        "root": os.path.realpath(root) if root else "",
        "env": env,
        "files": {pattern: text(found[0], 1 << 16) for pattern, found in paths.items() if found},
        "tools": outputs,
        "hung": hung,
    }


def _environment(sdk: Mapping[str, Any], root: str) -> dict[str, str]:
    env = {sdk["variables"][0]: root} if sdk["variables"] else {}
    for name, folders in sdk["paths"].items():
        parts = [os.environ.get(name), *filter(os.path.isdir, (os.path.join(root, folder) for folder in folders))]
        if len(parts) > 1:
            env[name] = os.pathsep.join(filter(None, parts))
    script = os.path.join(root, sdk["script"])
    return {**env, **_variables_set_by(script)} if os.path.isfile(script) else env


def _variables_set_by(script: str) -> dict[str, str]:
    command = ["bash", "-c", 'f=$1; shift; source "$f" >/dev/null 2>&1; env -0', "bash", script]
    try:
        output = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TOOL_TIME).stdout
    except (OSError, subprocess.TimeoutExpired):
        return {}
    pairs = (os.fsdecode(line).partition("=") for line in output.split(b"\0") if line)
    changed = {name: value for name, _, value in pairs if os.environ.get(name) != value}
    return {name: value for name, value in changed.items() if name not in ("_", "SHLVL", "PWD", "OLDPWD")}


def _run_tools(commands: Mapping[str, Sequence[str]]) -> tuple[dict[str, str], list[str]]:
    """Run them side by side. Output goes to files and nobody waits for a killed tool, which may be unkillable."""
    outputs, hung, started = {}, [], {}
    with contextlib.ExitStack() as stack:
        for command, words in commands.items():
            file = stack.enter_context(tempfile.TemporaryFile())
            with contextlib.suppress(OSError):
                process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
                started[command] = process, file
        deadline = time.monotonic() + _TOOL_TIME
        for command, (process, file) in started.items():
            try:
                process.wait(max(0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                process.kill()
                hung.append(command)
                continue
            file.seek(0)
            outputs[command] = file.read(1 << 18).decode("utf-8", "replace").replace("\r\n", "\n")
    return outputs, hung

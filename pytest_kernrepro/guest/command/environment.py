"""Fills a command's folder, and makes the environment that leads each of its Python processes there."""

from __future__ import annotations

import json
import os
import shlex
import shutil

from .. import FOLDER, wire
from ..common import files

#: Shell scripts often set `PYTHONPATH` anew, and then start one of these. A stand-in on `PATH` puts our part back.
_PROGRAMS = ("python", "python3", "torchrun", "pytest")
_STAND_IN = """\
#!/bin/sh
ours={ours} bin={bin}
case ":$PYTHONPATH:" in *":$ours:"*) ;; *) export PYTHONPATH="$ours${{PYTHONPATH:+:$PYTHONPATH}}" ;; esac
rest=$PATH:
while case $rest in *"$bin":*) true ;; *) false ;; esac; do rest=${{rest%%"$bin":*}}${{rest#*"$bin":}}; done
exec "$(PATH=${{rest%:}}; command -v {program})" "$@"
"""


def prepare(command: wire.Command, folder: str, processes: str) -> dict[str, str]:
    """Fill the empty `folder`, and return the command's environment. Its records will lie below `processes`."""
    site, stand_ins = os.path.join(folder, "site"), os.path.join(folder, "bin")
    for path in (site, stand_ins, processes):
        os.makedirs(path, exist_ok=True)
    os.symlink(FOLDER, os.path.join(folder, "_kernrepro_guest"))
    shutil.copyfile(os.path.join(FOLDER, "command", "startup.py"), os.path.join(site, "sitecustomize.py"))
    _write(os.path.join(folder, "hooks.json"), json.dumps({"hooks": command["hooks"], "processes": processes}))
    _write(os.path.join(folder, "pulse"), "\0" * 8)
    if "job_checks" in command["hooks"]:
        _write(os.path.join(folder, "rewrites"), "")
    env, python = dict(command["env"]), command["python"]
    if command["empty_caches"]:
        env.update(files.empty_caches(os.path.join(folder, "cache"), env))
    search = env.get("PATH", os.defpath)
    if python and shutil.which(os.path.basename(python), path=search) != python:
        search = f"{os.path.dirname(python)}:{search}"
    env["PYTHONPATH"] = ":".join(filter(None, [site, env.get("PYTHONPATH")]))
    # On a stack, the rest of the path leads to its `packages`.
    quoted = {"ours": shlex.quote(env["PYTHONPATH"] if python else site), "bin": shlex.quote(stand_ins)}
    for name in _PROGRAMS:
        program = python if python and name.startswith("python") else name
        if shutil.which(program, path=search):
            _write(os.path.join(stand_ins, name), _STAND_IN.format(program=shlex.quote(program), **quoted))
            os.chmod(os.path.join(stand_ins, name), 0o700)
    return {**env, "PATH": f"{stand_ins}:{search}"}


def _write(path: str, text: str) -> None:
    with open(path, "wb") as file:
        file.write(os.fsencode(text))

"""Runs the stack's own pip, so that the user's index, proxy and certificates apply."""

from __future__ import annotations

import glob
import importlib.util
import json
import os
import subprocess
import sys
import sysconfig
from typing import Any

from . import secrets
from .channel import Channel, RequestError

_PROGRESS = ("Collecting", "Downloading", "Processing", "Building", "Installing", "Successfully")


def resolve(channel: Channel, requirements: list[str], scratch: str) -> list[dict[str, Any]]:
    """Return what pip would add to the stack's Python, in the form of its installation report. Install nothing."""
    report = os.path.join(scratch, "pip-report.json")
    _run(channel, ["--dry-run", "--report", report, "--", *requirements], scratch)
    with open(report, encoding="utf-8") as file:
        return list(json.load(file)["install"])


def install(channel: Channel, plan: list[dict[str, Any]], target: str, scratch: str) -> None:
    pins = [
        item["download_info"]["url"] if item.get("is_direct") else "{name}=={version}".format(**item["metadata"])
        for item in plan
    ]
    _run(channel, ["--no-deps", "--target", target, "--", *pins], scratch)


def command() -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    # Environments made by uv have no pip, but their Python carries a copy.
    for wheel in glob.glob(os.path.join(sysconfig.get_path("stdlib"), "ensurepip", "_bundled", "pip-*.whl")):
        return [sys.executable, os.path.join(wheel, "pip")]
    raise RequestError("`packages` needs pip 22.2 or later in the stack's Python: install it there")


def _run(channel: Channel, arguments: list[str], scratch: str) -> None:
    words = [*command(), "install", "--no-user", "--no-input", "--disable-pip-version-check", *arguments]
    env = {**os.environ, "TMPDIR": scratch, "PYTHONUNBUFFERED": "1"}
    pip = subprocess.Popen(words, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert pip.stdout is not None
    lines, rest = [], b""
    while True:
        if not channel.wait([pip.stdout.fileno()], 1.0):
            continue
        data = os.read(pip.stdout.fileno(), 65536)
        if not data:
            break
        *whole, rest = (rest + data).split(b"\n")
        for raw in whole:
            lines.append(secrets.redact(raw.decode("utf-8", "replace").strip(), os.environ))
            if lines[-1].startswith(_PROGRESS):
                channel.send({"progress": lines[-1]})
    pip.stdout.close()
    if pip.wait():
        if any(line.startswith("no such option") for line in lines):
            raise RequestError("`packages` needs pip 22.2 or later in the stack's Python: upgrade it there")
        errors = [line for line in lines if line.lower().startswith("error")] or lines or ["it was killed"]
        raise RequestError(
            f"pip could not install its `packages` ({errors[-1][:400]}); check them and pip's configuration"
        )

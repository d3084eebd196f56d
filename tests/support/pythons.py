"""Finds the other Pythons of this machine."""

import functools
import os
import shutil
import subprocess

import pytest

MINORS = range(8, 20)


@functools.cache
def find_python(minor):
    if not shutil.which(f"python3.{minor}"):
        return None
    command = [f"python3.{minor}", "-c", "import sys; print(sys.executable)"]
    env = {**os.environ, "PYENV_VERSION": f"3.{minor}"}  # or pyenv's shim refuses
    return subprocess.run(command, env=env, capture_output=True, text=True).stdout.strip()


def python(minor):
    found = next(filter(None, map(find_python, MINORS[::-1] if minor == "newest" else [minor])), None)
    return found or pytest.skip(f"Python 3.{minor} is not installed")

"""Finds what this machine and its user are called, so that a report can leave those names out."""

from __future__ import annotations

import contextlib
import os
import pwd


def private_names() -> dict[str, list[str]]:
    users = [os.environ.get(name, "") for name in ("USER", "LOGNAME", "SUDO_USER")]
    homes = [os.environ.get("HOME", "")]
    with contextlib.suppress(KeyError):  # a container may run under an id that has no account
        account = pwd.getpwuid(os.getuid())
        users.append(account.pw_name)
        homes.append(account.pw_dir)
    variables = ("HOSTNAME", "MASTER_ADDR", "SLURM_SUBMIT_HOST", "SLURMD_NODENAME", "SLURM_JOB_NODELIST")
    hosts = [os.uname().nodename, *(os.environ.get(name, "") for name in variables)]
    return {"users": users, "homes": homes, "hosts": hosts}

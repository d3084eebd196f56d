"""Lets the agent give a shared process one job after another, through two named pipes in the case's folder.

The agent stores the job, and writes `NEXT` or `LEAVE` to `ORDERS`. The process answers each job with one line in
`ANSWERS`: the exit status that a process of its own would have had.
"""

from __future__ import annotations

import json
import sys

from .. import wire
from . import notes

ORDERS, ANSWERS, JOB = "orders", "answers", "job.json"
NEXT, LEAVE = b"n", b"l"


def answer(status: int) -> wire.Job | None:
    """End this turn, and wait for the next job. Return None if the process is to exit."""
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    # The pipes are opened for each turn, since a test may close every descriptor or hand them to a child.
    with open(notes.path(ANSWERS), "wb") as answers:
        answers.write(b"%d\n" % status)
    with open(notes.path(ORDERS), "rb", buffering=0) as orders:
        if orders.read(1) != NEXT:
            return None
    return stored_job()


def stored_job() -> wire.Job:
    with open(notes.path(JOB)) as file:
        job: wire.Job = json.load(file)
    return job

"""Puts what a capture found into sentences, and into the data of `capture.json`."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pytest_kernrepro.engine.command import Finished
from pytest_kernrepro.logs.triage import triage
from pytest_kernrepro.model import Repro, Stack
from pytest_kernrepro.rules.signature import describe
from pytest_kernrepro.tools.capture import blame
from pytest_kernrepro.tools.capture.session import MOST_SUSPECTS, Findings


def as_data(findings: Findings, out: Path) -> dict[str, Any]:
    reproducers = [
        {
            "path": path.relative_to(out).as_posix(),
            "kernel": reproducer.kernel,
            "reproduced": reproducer.reproduced,
            "holds": reproducer.candidate.holds,
        }
        for reproducer, path in findings.saved
    ]
    return {
        "reproducers": reproducers,
        "refused": [{"kernel": k, "reason": why} for k, why in findings.refused.items()],
    }


def of_findings(findings: Findings, stack: Stack | None) -> list[str]:
    lines = [f"{name} failed, and cannot stand alone: {reason}" for name, reason in findings.refused.items()]
    for reproducer, path in findings.saved:
        shown = os.path.relpath(path) if path.absolute().is_relative_to(Path.cwd()) else str(path)
        if reproducer.signature:
            lines.append(f"wrote {shown}: reproduced, as {describe(reproducer.signature)}")
        else:
            lines.append(f"wrote {shown}: not reproduced, since {reproducer.why_not}")
        lines.append(f"it holds {reproducer.candidate.holds}")
        if reproducer.signature and len(findings.saved) == 1:
            device = [f"--device={stack.name}"] if stack else []
            lines.append(f"next: {shlex.join(['kernrepro', 'report', shown, *device])}, or bisect, sweep or reduce")
    return lines


def of_nothing(finished: Finished, findings: Findings, *, failed: bool) -> str:
    """Return the one line for a job that gave no script."""
    if not failed:
        return "the job succeeded, so nothing was written"
    ending = finished.observation.ending if finished.code else "a Python process that failed"
    fault = next((process.fault for process in finished.processes if process.fault), "")
    if findings.rerun_reason:
        why = findings.rerun_reason
    elif findings.remark:
        why = findings.remark
    elif not finished.processes:
        why = "none of its processes was seen to import torch, Triton or JAX"
    elif fault:
        why = fault
    else:
        caught = ", ".join(blame.outlived(finished))
        why = f"no Triton kernel or JAX computation is at fault{caught and f' ({caught} raised, and it went on)'}"
    return f"the job ended with {ending}, and nothing was written: {why}"


def advice(finished: Finished, repros: Sequence[Repro]) -> list[str]:
    """Return what `triage` has to say of the job's log."""
    found = triage(finished.observation.log, repros, may_be_wrapped=False)
    known = [f"the log shows the known bug {each.repro.id}" for each in found.known[:1]]
    return [*known, *([f"{found.fault.meaning} {found.fault.remedy}"] if found.fault else [])]


def limits(finished: Finished, findings: Findings) -> Iterator[str]:
    """Yield what capture could not do for this job."""
    for text in sorted({misfit["text"] for process in finished.processes for misfit in process.of_kind("misfit")}):
        yield f"{text}, so a failure there may not be captured"
    if findings.rerun_reason:
        yield "pass --rerun to run the job again with synchronised launches, and with its values if they are needed"
    if findings.left_out:
        yield f"only {MOST_SUSPECTS} failures were followed; `kernrepro kernels` lists the other {findings.left_out}"

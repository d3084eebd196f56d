"""Runs `kernrepro capture` in a scratch project, and reads what it wrote."""

import json


def capture(project, *options, command=("python", "job.py"), device="sm80", **more):
    """Return the finished process, and `capture.json` if there is one. A `device` of None names no stack."""
    done = project.kernrepro("capture", *([f"--device={device}"] if device else []), *options, "--", *command, **more)
    summary = project.path / "captured" / "capture.json"
    return done, json.loads(summary.read_text()) if summary.exists() else None


def only_script(project, summary, kernel="_scale"):
    """Return the text of the one script, which must be a reproduced one of a kernel whose name starts so."""
    [entry] = summary["reproducers"]
    assert entry["kernel"].startswith(kernel) and entry["reproduced"] is True
    return (project.path / "captured" / entry["path"]).read_text()

"""Counts the launches of a job whose captured script gives the compiler the same IR and options as the job did.

    python benchmarks/fidelity.py JOB... [--stack '{vendor: nvidia, mode: compile, arch: 90}'] [--keep DIR]

Each job runs on the stack, and each of its distinct launches is written as a script. A new process then runs the
scripts. On both sides Triton stops after its first stage, so no kernel runs and the job's own checks may fail.
Locations are left out of the comparison. The exit status is 1 unless every launch gave the same IR.
"""

from __future__ import annotations

import argparse
import ast
import difflib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from pytest_kernrepro import vendors
from pytest_kernrepro.corpus.from_launch import script
from pytest_kernrepro.vendors import switches

OBSERVER = Path(__file__).with_name("fidelity_observer.py")
MAY_IMPORT = {"torch", "triton", *sys.stdlib_module_names}


def observe(folder: Path, side: str, programs: list[Path]) -> list[dict[str, Any]]:
    """Run programs in one process on the stack, and return what the observer saw of their launches."""
    seen = folder / f"{side}.jsonl"
    seen.write_text("")
    patterns = sorted({each for vendor in vendors.every() for each in switches.launch_patterns(vendor)})
    task = {"programs": list(map(str, programs)), "out": str(seen), "switches": patterns, "is_job": side == "job"}
    (folder / "task.json").write_text(json.dumps(task))
    command = [sys.executable, "-m", "pytest_kernrepro", "run", "observer.py", "--device=stack"]
    with open(folder / f"{side}.log", "w") as log:
        env = {**os.environ, "FIDELITY_TASK": str(folder / "task.json")}
        subprocess.run(command, cwd=folder, env=env, stdout=log, stderr=log)
    return [json.loads(line) for line in seen.read_text().splitlines()]


def imported_by(source: str) -> set[str]:
    statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Import | ast.ImportFrom)]
    return {(getattr(node, "module", None) or node.names[0].name).partition(".")[0] for node in statements}


def check(job: Path, stack: str, folder: Path) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "matrix.yaml").write_text(f"version: 1\nstacks:\n  stack: {stack}\n")
    header = "# /// script\n# [tool.kernrepro]\n# timeout = 3600\n# ///\n"
    (folder / "observer.py").write_text(header + OBSERVER.read_text())
    seen = observe(folder, "job", [job])
    launches = [each for each in seen if "kernel" in each]
    written = {folder / f"_{number}_{each['kernel']}.py": each for number, each in enumerate(launches)}
    for path, launch in written.items():
        if "record" in launch:
            path.write_text(script(launch["record"]))
            assert imported_by(path.read_text()) <= MAY_IMPORT and "_inductor" not in path.read_text(), path
    replayed: dict[str, dict[str, Any]] = {}
    for each in observe(folder, "scripts", [path for path in written if path.exists()]):
        replayed.setdefault(each["program"], each)
    counts = Counter(_outcome(path, launch, replayed.get(str(path), {})) for path, launch in written.items())
    milliseconds = statistics.median([each.get("seconds", 0) * 1000 for each in launches] or [0])
    kernels = len({each["kernel"] for each in launches})
    print(f"{job.name}: {len(launches)} launches of {kernels} kernels, {milliseconds:.2f} ms each: {dict(counts)}")
    for each in seen:
        if "ended" in each:
            print(f"  the job ended with {each['ended'].splitlines()[-1][:150]}")
    return bool(launches) and all(outcome.startswith("same") for outcome in counts)


def _outcome(path: Path, launch: dict[str, Any], replay: dict[str, Any]) -> str:
    if "refused" in launch:
        print(f"  {launch['kernel']}: {launch['refused']}")
        return "refused"
    if replay.get("ir") == launch["ir"]:
        return "same rejection" if launch["ir"].startswith("rejected") else "same IR"
    got = replay.get("ir") or replay.get("ended", "no launch")
    difference = list(difflib.unified_diff(launch["ir"].splitlines(), got.splitlines(), lineterm="", n=0))
    print(f"  {path.name}:", *(line[:300] for line in dict.fromkeys(difference[2:8] + difference[-3:])), sep="\n    ")
    return "different"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="+", type=Path)
    parser.add_argument("--stack", default="{vendor: nvidia, mode: compile, arch: 90}", help="as in a matrix")
    parser.add_argument("--keep", type=Path, help="a folder for the scripts and the logs")
    options = parser.parse_args()
    folder = (options.keep or Path(tempfile.mkdtemp())).resolve()
    held = [check(job.resolve(), options.stack, folder / job.stem) for job in options.jobs]
    if not options.keep:
        shutil.rmtree(folder)
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())

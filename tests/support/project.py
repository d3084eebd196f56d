"""Runs real `pytest` and `kernrepro` processes in a scratch project."""

import json
import os
import subprocess
import sys
import textwrap


class Project:
    """A folder with a matrix and reproducers, as a user would have it."""

    def __init__(self, path):
        self.path = path
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        self.env.update(CI="", BUILD_NUMBER="")  # With either, pytest repeats each report in its summary.
        self.env["COLUMNS"] = "200"
        self.write("pytest.ini", "[pytest]\nkernrepro_matrix = matrix.yaml\ntestpaths = repros\n")
        self.matrix("cpu: {vendor: cpu}")

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def matrix(self, stacks):
        return self.write("matrix.yaml", "version: 1\nstacks:\n" + textwrap.indent(textwrap.dedent(stacks), "  "))

    def repro(self, name, body, header=None):
        """Write `repros/NAME.py`. `header` is TOML, without the comment marks."""
        block = ""
        if header is not None:
            lines = textwrap.dedent(header).strip().splitlines()
            block = "".join(f"# {line}".rstrip() + "\n" for line in ["/// script", *lines, "///"])
        return self.write(f"repros/{name}.py", block + textwrap.dedent(body))

    def run(self, *command, env=None, timeout=600, **options):
        options.setdefault("cwd", self.path)
        options.update(env={**self.env, **(env or {})}, timeout=timeout, capture_output=True)
        done = subprocess.run([str(part) for part in command], encoding="utf-8", errors="replace", **options)
        print(done.stdout, done.stderr)
        assert "INTERNALERROR" not in done.stdout + done.stderr
        return done

    def pytest(self, *args, device="cpu", **options):
        selection = [f"--kernrepro-device={device}"] if device else []
        return self.run(sys.executable, "-m", "pytest", *selection, *args, **options)

    def kernrepro(self, *args, **options):
        return self.run(sys.executable, "-m", "pytest_kernrepro", *args, **options)

    def results(self):
        """The result lines of the newest run."""
        newest = max((self.path / "results").glob("*.jsonl"), key=lambda path: path.stat().st_mtime_ns)
        lines = [json.loads(line) for line in newest.read_text().splitlines()]
        return [line for line in lines if line["type"] == "result"]

    def verdicts(self):
        """The newest run's verdicts, keyed like `name::case[stack]`."""
        return {f"{r['repro']}::{r['case']}[{r['stack']}]": r["verdict"] for r in self.results()}

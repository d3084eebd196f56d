"""Does what docs/walkthrough.md says, and expects the output that it shows."""

import re
import shlex
import sys

import pytest

MODULES = {"kernrepro": "pytest_kernrepro", "pytest": "pytest"}


@pytest.mark.heavy
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="Triton 2.3.1 has no wheel for this Python")
def test_the_page_goes_from_a_job_to_a_report_and_from_a_log_to_fixed(project, root):
    pytest.importorskip("torch")
    for made_by_the_fixture in list(project.path.iterdir()):
        made_by_the_fixture.unlink()
    page = (root / "docs/walkthrough.md").read_text()
    commands = []
    for before, kind, text in re.findall(r"(.*)\n\n```(\w+)\n((?s:.*?))```", page):
        if kind != "console":
            project.write(re.search(r"`([^`]+)`:$", before)[1], text)
            continue
        for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
            program, *arguments = shlex.split(line)
            done = project.run(sys.executable, "-m", MODULES[program], *arguments)
            is_a_job = arguments[0] == "capture"  # It fails, and capture writes to stderr.
            printed = done.stderr if is_a_job else done.stdout
            assert re.fullmatch(".*".join(map(re.escape, re.split(r"\.\.\.\n?", shown))), printed, re.DOTALL), line
            assert done.returncode == (is_a_job or "XPASS" in shown), line
            commands.append(line)
    assert len(commands) == page.count("\n$ ")
    assert "requires .target sm_80 or higher" in (project.path / "report/github.md").read_text()

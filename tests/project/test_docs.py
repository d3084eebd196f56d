"""The manual's links lead somewhere, and its reference names every option."""

import re
import shutil
import sys

import pytest
import yaml

from pytest_kernrepro.cli import COMMANDS


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings(root):
    broken = []
    for page in [*root.glob("*.md"), *root.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_readme_lists_every_page(root):
    readme = (root / "README.md").read_text()
    assert [page.name for page in root.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_reference_names_every_option(project, root):
    helps = [project.kernrepro(command, "--help").stdout for command in COMMANDS]
    options = {option for text in helps for option in re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", text)} - {"--help"}
    options |= set(re.findall(r"--kernrepro-[\w-]+", project.run(sys.executable, "-m", "pytest", "--help").stdout))
    reference = (root / "docs/reference.md").read_text()
    assert len(options) > 30 and [name for name in [*options, *COMMANDS] if f"`{name}" not in reference] == []


def test_the_sandbox_for_a_strangers_script_hides_files_and_the_environment(project, root):
    (matrix,) = re.findall(r"(?s)```yaml\n(.*?)```", (root / "docs/running.md").read_text())
    stack = yaml.safe_load(matrix)["stacks"]["jail"]
    if not shutil.which("bwrap") or project.run(*stack["launcher"].split(), stack["python"], "-c", "").returncode:
        pytest.skip("needs a bubblewrap that works here, and the system's Python")
    project.write("matrix.yaml", matrix)
    project.repro("pry", f"import os\nassert 'MINE' not in os.environ and not os.path.exists({str(project.path)!r})")
    project.pytest(device="jail,cpu", env={"MINE": "1"})
    assert project.verdicts() == {"pry::default[jail]": "pass", "pry::default[cpu]": "fail"}

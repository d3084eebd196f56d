"""Checks that the manual's links lead somewhere, and that it agrees with the options and the import rules."""

import re
import shutil
import sys

import pytest
import tomlkit
import yaml

from pytest_kernrepro.cli import COMMANDS

LONG_PAGE = 120  # lines


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page, level="#+"):
    headings = re.findall(rf"(?m)^{level} (.*)", prose(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_links_lead_to_files_and_headings(root):
    broken = []
    for page in [*root.glob("*.md"), *root.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_no_page_has_two_headings_with_one_anchor(root):
    assert [page.name for page in root.glob("docs/*.md") if len(set(anchors(page))) < len(anchors(page))] == []


def test_a_long_page_starts_with_links_to_its_sections(root):
    for page in root.glob("docs/*.md"):
        if len(page.read_text().splitlines()) > LONG_PAGE:
            after_the_title = page.read_text().split("\n\n")[1]
            assert re.findall(r"\]\(#([^)]+)\)", after_the_title) == anchors(page, "##"), page.name


def test_pages_that_the_source_and_the_pipelines_name_exist(root):
    folders = ("pytest_kernrepro", "repros", "benchmarks", "ci", ".ci", ".github")
    files = [*root.glob("*.*"), *(path for folder in folders for path in (root / folder).rglob("*"))]
    texts = [path.read_text(errors="replace") for path in files if path.is_file() and path.suffix != ".pyc"]
    pages = {name for text in texts for name in re.findall(r"\bdocs/[\w-]+\.md", text)}
    assert pages and [name for name in pages if not (root / name).exists()] == []


def test_the_architecture_page_has_the_rooms_in_the_order_of_the_import_rules(root):
    contracts = tomlkit.parse((root / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    layers = {contract["containers"][0]: contract["layers"] for contract in contracts if contract["type"] == "layers"}
    tables = re.findall(r"(?m)^\| Room.*\n.*\n((?:\|.*\n)+)", (root / "docs/architecture.md").read_text())
    shown = [[" | ".join(re.findall(r"\w+", row.split("|")[1])) for row in table.splitlines()] for table in tables]
    assert shown == [layers["pytest_kernrepro"], layers["pytest_kernrepro.guest"]]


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
    (matrix,) = re.findall(r"(?s)```yaml\n(stacks:\n  jail:.*?)```", (root / "docs/running.md").read_text())
    stack = yaml.safe_load(matrix)["stacks"]["jail"]
    if not shutil.which("bwrap") or project.run(*stack["launcher"].split(), stack["python"], "-c", "").returncode:
        pytest.skip("needs a bubblewrap that works here, and the system's Python")
    project.write("matrix.yaml", matrix)
    project.repro("pry", f"import os\nassert 'MINE' not in os.environ and not os.path.exists({str(project.path)!r})")
    project.pytest(device="jail,cpu", env={"MINE": "1"})
    assert project.verdicts() == {"pry::default[jail]": "pass", "pry::default[cpu]": "fail"}

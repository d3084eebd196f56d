"""A script sees the files beside it as plain Python would, or gets an error that names the one it missed."""

import json
import os
import sys

import pytest

from pytest_kernrepro import corpus
from pytest_kernrepro.corpus import search
from pytest_kernrepro.model import KernreproError
from support.project import Project

HEADER = """
[tool.kernrepro.cases]
default = { args = %s }
[[tool.kernrepro.xfail]]
exit = 7
"""
PRELUDE = """\
import glob, os, subprocess, sys
from pathlib import Path
HERE = Path(__file__).resolve().parent
def use(path):
    with open(path) as file:
        if file.read().strip() == "7":
            sys.exit(7)
"""
DATA = ("odd.shapes", "sizes.json", "data/deep/n3.txt", "data/n2.txt", "sizes", "own_name.cfg", "a[1].txt", ".hidden")
#: Each of these exits 7 under plain Python. The second item is the file that its error names, if it gets one.
SCRIPTS = {
    "globbed": ("for path in HERE.glob('*.shapes'): use(path)", None),
    "glob_module": ("for path in glob.glob(os.path.join(os.path.dirname(__file__), 'data', '*.txt')): use(path)", None),
    "recursive": ("for path in Path('.').rglob('n3.*'): use(path)", None),
    "default_if_absent": ("path = HERE / 'sizes.json'\nif path.exists(): use(path)", None),
    "opened": ("use('a[1].txt')", None),
    "bare_name": ("sys.exit(int(open('sizes').read()))", None),
    "in_a_subfolder": ("use(HERE / 'data' / 'deep' / 'n3.txt')", None),
    "listed_subfolder": ("for path in (HERE / 'data/deep').iterdir(): use(path)", None),
    "own_name": ("use(Path(__file__).with_suffix('.cfg'))", None),
    "joined": ("for kind in ['json']: use(f'sizes.{kind}')", None),
    "argument": ("use(sys.argv[1].partition('=')[2])", None),
    "declared": ("FILES = ['data/*']\nuse('data/n%d.txt' % 2)", None),
    "overwrites": ("text = Path('sizes.json').read_text()\nopen('sizes.json', 'w')\nsys.exit(int(text))", None),
    "program": ("sys.exit(subprocess.run(['./tool.sh']).returncode)", None),
    "makes_a_folder": ("if not os.path.isdir('data'): os.mkdir('data')\nsys.exit(7)", None),
    "computed": ("use('data/n%d.txt' % 2)", "data/n2.txt"),
    "computed_if_present": ("name = 'SIZES.JSON'.lower()\nif os.path.isfile(name): use(name)", "sizes.json"),
    "computed_and_caught": ("try: use('ODD.SHAPES'.lower())\nexcept OSError: pass", "odd.shapes"),
    "computed_glob": ("for path in HERE.glob('*.SHAPES'.lower()): use(path)", "odd.shapes"),
    "listed": ("for name in os.listdir(HERE):\n    if name.endswith('.shapes'): use(name)", "odd.shapes"),
    "walked": ("for top, _, names in os.walk('data'):\n    for name in names: use(f'{top}/{name}')", "data/n2.txt"),
    "in_a_shell": ("if os.popen('cat odd.shapes').read(): sys.exit(7)", "odd.shapes"),
    "in_a_child": ("subprocess.run(['sh'], input=b'cat odd.shapes', check=True)\nsys.exit(7)", "odd.shapes"),
    "hidden": ("if os.path.exists('.hidden'): use('.hidden')", ".hidden"),
    "above": ("path = HERE.parent / 'above.txt'\nif path.exists(): use(path)", "../above.txt"),
}


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("beside"))
    # The launcher starts somewhere else, as a remote shell does.
    project.matrix(f"far: {{vendor: cpu, launcher: [env, -C, /], python: {sys.executable}}}")
    for name in (*DATA, "../above.txt"):
        project.write(f"repros/{name}", "7\n")
    project.write("repros/tool.sh", "#!/bin/sh\nexit 7\n").chmod(0o755)
    for name, (body, _) in SCRIPTS.items():
        project.repro(name, f"{PRELUDE}{body}\n", HEADER % (["--sizes=sizes.json"] if name == "argument" else []))
    project.pytest(device="far")
    return project, {result["repro"]: result for result in project.results()}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_data_file_travels_or_the_error_names_it(ran, name):
    result, missed = ran[1][name], SCRIPTS[name][1]
    assert result["verdict"] == ("error" if missed else "xfail"), result
    assert not missed or missed in result["reason"]


def test_a_script_cannot_damage_the_originals(ran):
    assert {(ran[0].path / "repros" / name).read_text() for name in DATA} == {"7\n"}


def hash_of(path):
    repro = corpus.load(path, "bug")
    return corpus.script_of(repro, corpus.files_of(repro)).hash


def test_only_a_file_that_the_script_reads_changes_its_hash(project):
    body = """
        '''See notes.txt'''
        OUT = "out.txt"
        sizes = json.load(open("sizes.json"))["token"]
        open(OUT, "w").write(f"{sizes}.json")
        torch.save(sizes, "dump.pt")
        print("notes.txt", glob.glob("*"), os.listdir("."), "results")
    """
    path = project.repro("bug", body)
    sizes = project.write("repros/sizes.json", "1")
    before = hash_of(path)
    for name in ("notes.txt", "out.txt", "dump.pt", "token", "other.json", "results/run.jsonl", ".git/HEAD", "huge"):
        project.write(f"repros/{name}", "x")
    os.truncate(path.parent / "huge", 1 << 32)
    assert hash_of(path) == before
    sizes.write_text("2")
    assert hash_of(path) != before


def test_the_shipped_scripts_have_the_hashes_that_were_recorded(root):
    lines = [json.loads(line) for path in root.glob("recorded/*.jsonl") for line in path.read_text().splitlines()]
    results = [line for line in lines if line["type"] == "result"]
    recorded = {result["script"] for result in results}
    assert [id for id in {each["repro"] for each in results} if hash_of(root / f"repros/{id}.py") not in recorded] == []


def test_a_needed_file_or_a_search_past_the_limit_is_refused(project, monkeypatch):
    os.truncate(project.write("repros/weights.bin", ""), 1 << 32)
    with pytest.raises(KernreproError, match=r"weights\.bin, it is larger than the limit of 64 MiB"):
        hash_of(project.repro("big", "open('weights.bin')"))
    monkeypatch.setattr(search, "MAX_SEARCHED", 2)
    with pytest.raises(KernreproError, match="a folder of their own"):
        hash_of(project.repro("wide", "Path().rglob('*.shapes')"))


def test_add_and_report_take_the_files_that_the_script_uses_and_no_others(project):
    project.write("home/bug.py", PRELUDE + SCRIPTS["globbed"][0])
    for name in ("odd.shapes", "taxes.json", "_private.py"):
        project.write(f"home/{name}", "7")
    assert project.kernrepro("add", "home/bug.py", "--name=new/bug", "--device=cpu").returncode == 0
    assert sorted(os.listdir(project.path / "repros/new")) == ["bug.py", "odd.shapes"]
    assert project.kernrepro("report", "home/bug.py", "--device=cpu", "--out=post").returncode == 0
    attached = set(os.listdir(project.path / "post"))
    assert "odd.shapes" in attached and not attached & {"taxes.json", "_private.py"}

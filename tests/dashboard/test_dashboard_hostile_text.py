"""Markup, shell syntax and paths in every field of invented results stay text in every file of the site."""

import json
import re
import shlex
import zipfile
from html import unescape
from html.parser import HTMLParser

from pytest_kernrepro.cli import main
from pytest_kernrepro.history import bisections, inventory
from pytest_kernrepro.history.inventory import Inventory, Variant
from pytest_kernrepro.history.writer import RunWriter
from pytest_kernrepro.model import Script
from support.nights import build, header, night

EVIL = "../'\"></pre></script><evil onevil=1>{x}{{7*7}}$(evil);`evil`\x1b[2J"


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.names, self.addresses = set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.names.update([tag, *dict(attributes)])
        self.addresses += [value for name, value in attributes if name in ("href", "src", "data-file")]


def write_results(project):
    quoted = json.dumps(EVIL)
    cases = (
        f'cases = {{ default = {{}}, eager = {{ args = [{quoted}], env = {{ A = {quoted} }}, role = "workaround" }} }}'
    )
    source = header(f"when = {{ device = {quoted} }}", cases) + f'"""{EVIL} https://example.org/<evil>"""\n'
    old, new = (build(f"{n}{EVIL}", EVIL, device=EVIL, arch=EVIL, sdk=EVIL, properties={EVIL: EVIL}) for n in (1, 2))
    test = f"{EVIL}t::test_a[{EVIL}]"
    texts = {"stack": EVIL, "title": EVIL, "url": f"javascript:{EVIL}", "log": EVIL, "header": source, "run_id": EVIL}
    others = {"kernel": {"kernel": EVIL, "config": EVIL}, "files": {EVIL: EVIL, "<evil>.py": EVIL}}
    fields = {test: {"bug": EVIL, "bug_title": EVIL, "bug_url": "javascript:evil", "reason": EVIL}}
    for days, on, verdict in ((2, old, "xfail"), (1, new, "fixed")):
        verdicts = {EVIL: verdict, f"{EVIL}::eager": "pass", f"{EVIL}::{EVIL}": "error", test: "xfail"}
        night(project, days, verdicts, on, fields=fields, **texts, **others)
    found = bisections.Bisection(EVIL, EVIL, "fixed", EVIL, EVIL, old.id, new.id, "hash", tried={EVIL: EVIL})
    bisections.record(project.path / "results", found, Script(EVIL, EVIL, EVIL, source, "hash"), (old, new))
    writer = RunWriter(project.path / "results")
    variant = Variant(EVIL, "fails", signature={EVIL: EVIL}, constexprs={EVIL: EVIL}, error=EVIL)
    inventory.write(writer, Inventory(EVIL, new.id, (variant,), (EVIL,), EVIL, gaps=(EVIL,)), new)
    writer.close(False, finished=True)


def test_hostile_text_stays_text_in_every_file(project):
    write_results(project)
    site = project.path / "out" / "site"
    assert main(["dashboard", f"--results={project.path / 'results'}", f"--out={site}"]) == 0
    files = [path for path in site.parent.rglob("*") if path.is_file()]
    assert all(re.fullmatch(r"site/[\w.+/-]+", str(path.relative_to(site.parent)), re.ASCII) for path in files)
    commands = set()
    for path in (path for path in files if path.suffix in (".html", ".svg")):
        text = path.read_text(encoding="utf-8")
        tags = Tags(text)
        assert not {"evil", "onevil"} & tags.names and "\x1b" not in text, path
        assert all(re.fullmatch(r"[\w./+@#?=&%-]+", each) for each in tags.addresses), path
        commands.update(map(unescape, re.findall(r'<pre class="command">(.*?)</pre>', text, re.DOTALL)))
    quoted = [word for command in commands for word in shlex.split(command) if "$(evil)" in word]
    assert len(quoted) == 3 and all("<evil onevil=1>" in word for word in quoted)
    for path in (site / "search-index.js", *site.glob("sides/*.js")):
        arguments = re.fullmatch(r"\(window.kernreproData \?\?= new Map\(\)\).set\((.*)\);\n", path.read_text())[1]
        assert "<evil onevil=1>" in str(json.loads(f"[{arguments}]"))
    for archive in site.glob("downloads/*/*.zip"):
        with zipfile.ZipFile(archive) as zipped:
            assert not [name for name in zipped.namelist() if "/" in name]

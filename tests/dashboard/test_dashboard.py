"""The site's files, on invented histories."""

import csv
import json
import re
from urllib.parse import unquote
from xml.etree import ElementTree

from pytest_kernrepro.cli import main
from support.nights import build, night


def site(project):
    assert main(["dashboard", f"--results={project.path / 'results'}", f"--out={project.path / 'site'}"]) == 0
    files = (path for path in (project.path / "site").rglob("*") if path.is_file())
    return {str(path.relative_to(project.path / "site")): path.read_text(encoding="utf-8") for path in files}


def words(page):
    return " ".join(re.sub(r"<[^>]*>", " ", page).split())


def test_every_link_leads_somewhere_whatever_the_names(project):
    names = ["a/b", "a--b", "../../up", "内核 一", "x?y#z", "_hidden", "long" * 99]
    night(project, 2, dict.fromkeys(names, "xfail"), stack="my stack/1", log="long line\n" * 2000)
    night(project, 1, dict.fromkeys(names, "fixed"), build("3.2"), stack="my stack/1")
    files = site(project)
    assert sum(name.startswith("repros/") for name in files) == len(names)
    assert {path.name for path in project.path.iterdir()} == {"matrix.yaml", "pytest.ini", "results", "site"}
    for name in (name for name in files if name.endswith(".html")):
        for target, anchor in re.findall(r'(?:href|src)="([^"#?]*)[^"#]*#?([^"]*)"', files[name]):
            page = (project.path / "site" / name).parent / target if target else project.path / "site" / name
            assert page.is_file()
            assert not anchor or f'id="{unquote(anchor)}"' in page.read_text(encoding="utf-8")


def test_a_reproducers_page_has_its_evidence_and_only_verified_workarounds(project):
    night(project, 1, {"a": "xfail", "a::eager": "pass", "b": "pass", "b::eager": "pass"}, url="https://example.org/1")
    night(project, 1, {"b": "xfail", "b::eager": "fail"}, build("3.2"), stack="other")
    night(project, 1, {"c": "xfail", "c::eager": "pass"}, build(mode="compile"), stack="cross")
    files = site(project)
    page = files["repros/a.html"]
    for fact in ("LLVM ERROR: boom", "in lowering", "print(&#39;a&#39;)", "NO_FUSION=1 python a.py --eager"):
        assert fact in page
    assert '<a href="https://example.org/1"' in page
    assert "eager Verified It ran clean where the bug is present: gpu." in words(page)
    assert "eager Not verified" in words(files["repros/b.html"]) and "It fails on other." in files["repros/b.html"]
    assert "values were not checked" in files["repros/c.html"] and "values were not checked" not in page


def test_a_build_page_says_what_changed_since_the_one_before(project):
    night(project, 2, {"a": "xfail", "a::eager": "pass"})
    night(project, 1, {"a": "fixed", "a::eager": "pass"}, build("3.2.0"))
    page = words(site(project)[f"builds/{build('3.2.0').id}.html"])
    for fact in (
        f"since build {build().id}",
        "fixed a default xfail (SIGABRT) fixed",
        "triton 3.1.0 3.2.0",
        "needs: a::eager",
    ):
        assert fact in page


def test_a_passing_control_does_not_make_a_square_green(project):
    night(
        project,
        1,
        {"a": "skip", "a::control": "pass", "b": "xfail", "b::big": "pass", "c": "xfail", "c::control": "fail"},
    )
    rows = re.findall(r"<tbody>\s*<tr>(.*?)</tr>", site(project)["index.html"], re.DOTALL)
    failing = "MetaX Seen failing"
    assert list(map(words, rows)) == [f"c {failing} fail 1/2", f"b {failing} xfail 1/2", "a Never run skip"]


def test_open_bugs_are_counted_per_vendor_and_mode_with_their_age(project):
    night(project, 90, {"removed": "xfail", "old": "xfail", "back": "xfail", "gone": "xfail"})
    night(project, 40, {"old": "error", "back": "fixed", "gone": "xfail"})
    night(project, 10, {"old": "skip", "back": "regressed", "gone": "fixed", "gone::control": "fail"})
    night(project, 1, {"old": "xfail", "back": "regressed", "gone": "pass"})
    night(project, 1, {"old": "xfail"}, stack="second")
    night(project, 1, {"old": "pass"}, build(mode="compile"), stack="cross")
    page = site(project)["bugs.html"]
    assert "MetaX Hardware 2 open" in words(page) and "MetaX Compile-only 0 open" in words(page)
    assert re.findall(r"(\w+) (\d+) days MetaX", words(page)) == [("old", "90"), ("back", "10")]
    assert re.search(r'aria-label="\d open on [\d-]+, at most 4, and 2 on', page)


def test_exports_and_badges_keep_text_as_text(project):
    night(project, 9, {"a": "pass"}, stack="silent")
    night(project, 2, {"=1+1": "pass"}, build(mode="compile"), stack="<b>&")
    night(project, 1, {"=1+1": "xfail"}, build(mode="compile"), stack="<b>&", title='\t@SUM(1),"x"\r\n')
    files = site(project)
    first, _ = csv.DictReader(files["status.csv"].splitlines())
    assert (first["repro"], first["title"], first["mode"]) == ("'=1+1", '\'@SUM(1),"x"', "compile")
    assert [row["kind"] for row in csv.DictReader(files["changes.csv"].splitlines())] == [
        "first good",
        "broken",
        "first good",
    ]
    assert json.loads(files["status.json"])["results"][0]["repro"] == "=1+1"
    assert {ElementTree.fromstring(text)[0].text for name, text in files.items() if name.startswith("badges/")} == {
        "<b>& (compile-only): 1 open bug",
        "silent (hardware): stale",
        "=1+1: open on 1 of 1 stack",
        "a: stale",
    }
    assert [(row["verdict"], row["shown"]) for row in csv.DictReader(files["changes.csv"].splitlines())] == [
        ("pass", "compiles"),
        ("xfail", "xfail"),
        ("pass", "pass"),
    ]


def test_an_updated_site_equals_a_new_one_and_spares_other_files(project):
    def pages():
        return {name: re.sub("<span data-written.*", "", text) for name, text in site(project).items() if "/" in name}

    dropped = night(project, 5, {"dropped": "xfail", "a": "pass"}, build("2.0"))
    night(project, 3, {"a": "xfail"})
    night(project, 2, {"a": "fixed"}, build("3.2"))
    pages()
    dropped.path.unlink()
    night(project, 2.5, {"a": "pass"})
    night(project, 1, {"a": "regressed"}, build("3.3"))
    project.write("site/CNAME", "example.org")
    updated = pages()
    assert (project.path / "site" / "CNAME").exists()
    (project.path / "site").rename(project.path / "before")
    assert updated == pages()


def test_somebody_elses_site_is_not_overwritten(project):
    night(project, 1, {"a": "pass"})
    theirs = project.write("docs/index.html", "<h1>Ours</h1>")
    done = project.kernrepro("dashboard", "--out=docs")
    assert done.returncode == 2 and "would be lost" in done.stderr and theirs.read_text() == "<h1>Ours</h1>"


def test_the_first_releases_addresses_and_columns_remain(project):
    night(project, 1, {"a/b": "xfail"})
    files = site(project)
    tops = ("index.html", "bugs.html", "builds.html", "data.html", "status.json", "changes.json")
    assert {*tops, f"builds/{build().id}.html", "badges/stacks/gpu.svg", "badges/repros/a--b.svg"} <= files.keys()
    assert 'id="default@gpu"' in files["repros/a--b.html"] and 'id="source"' in files["repros/a--b.html"]
    status = "repro,case,role,stack,vendor,mode,verdict,ending,build,label,time,stale,run,reason,title,url,"
    changes = "repro,case,role,stack,kind,cause,time,vendor,mode,verdict,build,verdict_before,build_before,"
    assert files["status.csv"].startswith(status) and files["changes.csv"].startswith(changes)

"""What the pages say of a bug, a vendor, a suite and an inventory. All hardware but that of `recorded/` is invented."""

import csv
import html
import json
import re
import shutil
import sys
import zipfile
from dataclasses import replace

import pytest

from pytest_kernrepro import corpus
from pytest_kernrepro.cli import main
from pytest_kernrepro.corpus.kept import kept_of
from pytest_kernrepro.history import inventory
from pytest_kernrepro.history.inventory import Inventory, Variant
from pytest_kernrepro.history.writer import RunWriter
from pytest_kernrepro.model import Result, Script
from support import phrases
from support.nights import ask, build, header, night


class Site:
    def __init__(self, results, path, *options):
        assert main(["dashboard", f"--results={results}", f"--out={path}", *options]) == 0
        self.path = path

    def text(self, name):
        return (self.path / name).read_text(encoding="utf-8")

    def words(self, name):
        return words(self.text(name))

    def answer(self, repro):
        return words(re.search(r'<h2 id="answer">(.*?)</h2>', self.text(f"repros/{repro}.html"), re.DOTALL)[1])

    def commands(self, name):
        return list(map(words, re.findall(r'<pre class="command">(.*?)</pre>', self.text(name), re.DOTALL)))

    def row(self, repro):
        """The bug's states, and the classes of its squares by stack."""
        row = (
            self.text("index.html")
            .partition(f'<th scope="row"><a href="repros/{repro}.html">')[2]
            .partition("</tr>")[0]
        )
        squares = {stack: kind for kind, stack in re.findall(r'class="chip ([^"]*)" title="([^"]*)"', row)}
        return [words(state) for state in re.findall(r'<span class="state [^>]*>(.*?)</span>', row)], squares


def words(page):
    return html.unescape(" ".join(re.sub(r"<[^>]*>", " ", page).split()))


def publish(project, *options):
    return Site(project.path / "results", project.path / "site", *options)


@pytest.fixture(scope="module")
def recorded(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    shutil.copytree(root / "recorded", folder / "results")
    return Site(folder / "results", folder / "site", "--stale-after=1e6")


@pytest.mark.parametrize(("repro", "vendor"), [("fla--kkt", "MetaX"), ("spacemit--smt_parallel", "SpacemiT")])
def test_a_bug_that_was_never_run_on_its_vendor_is_nowhere_green(recorded, repro, vendor):
    states, squares = recorded.row(repro)
    assert states == [f"{vendor} Reported, never run"] and squares[vendor] == "unrun"
    assert "pass" not in squares.values()
    assert recorded.answer(repro) == f"Reported on {vendor}, and never run on a stack that can show it."
    assert f"never run on {vendor}" in recorded.text(f"badges/repros/{repro}.svg")
    assert "No stack of this vendor has results" in recorded.text(f"vendors/{vendor.lower()}.html")


def test_the_recorded_fixes_are_named_and_columns_are_in_version_order(recorded):
    assert recorded.answer("mamba--layer_norm") == "Fixed in triton 3.0.0 on NVIDIA."
    assert "已在 triton 3.0.0 中修复" in recorded.text("zh/repros/mamba--layer_norm.html")
    assert recorded.row("amd--atomic_fences_swapped")[0] == ["AMD Fixed in triton 3.9"]
    # This one is gone on gfx942 in 3.8.0, but it also failed on gfx1201, where no later release was run.
    assert recorded.row("ascend--where_of_pointers")[0] == ["AMD Seen failing", "Ascend Seen failing"]
    assert "triton 3.8.0 2 fixed, 1 broken" in recorded.words("vendors/amd.html")
    unfixed, _, fixed = recorded.text("bugs.html").partition("Fixed, and still failing on older releases")
    assert "mamba--layer_norm" in fixed and "mamba--layer_norm" not in unfixed
    columns = re.findall(r'data-stack="([^"]+)"', recorded.text("index.html"))
    for row in (["gfx942-triton3.6", "gfx942-triton3.8", "gfx942"], ["xla-jax0.4.34", "xla-jax0.10"]):
        assert [name for name in columns if name in row] == row


def test_triton_reproducers_are_not_under_the_xla_stacks(recorded):
    assert not [stack for stack in recorded.row("nvidia--ptxas_cg_evict_last")[1] if stack.startswith("xla")]
    assert recorded.row("jax--zero_size_namedtuple")[1]["xla-jax0.4.34"] == "xfail"
    assert recorded.row("jax--pallas_select_n_integer")[1]["xla-jax0.10"] == "xfail"
    assert "1 open bug" in recorded.text("badges/stacks/xla-jax0.10.svg")


def test_a_failure_that_only_such_a_stack_shows_is_not_hidden(project):
    compiling = build(vendor="nvidia", mode="compile", device="", arch="80")
    night(project, 1, {"a": "xfail", "b": "pass"}, compiling, stack="xla", header="import triton\n")
    site = publish(project)
    assert site.row("a")[1] == {"xla": "xfail"} and site.row("b")[1] == {}


OLD, MID, NEW = build("3.1.0"), build("3.2.0"), build("3.3.0")
FAILS, STOPPED = "Seen failing", "Stopped failing, no fix known"
#: A header's entry, then each night's verdict, build and options, and the state that they come to.
HISTORIES = {
    "upgrade": ("", [("xfail", OLD), ("fixed", MID), ("fixed", NEW)], "Fixed in triton 3.2.0"),
    "back": ("", [("xfail", OLD), ("fixed", MID), ("regressed", NEW)], "Back again"),
    "back_and_accepted": ("", [("xfail", OLD), ("fixed", MID), ("xfail", NEW)], "Back again"),
    "downgrade": ("", [("xfail", MID), ("fixed", OLD)], STOPPED),
    "edit": ("", [("xfail", OLD), ("fixed", MID, {"edit": "2"})], STOPPED),
    "same_build": ("", [("xfail", OLD), ("fixed", OLD)], STOPPED),
    "switch": ("", [("xfail", OLD), ("fixed", build("3.1.0", switches={"NO_OPT": "1"}))], STOPPED),
    "error_after": ("", [("xfail", OLD), ("error", MID)], FAILS),
    "first_configs": ("", [("xfail", OLD), ("pass", MID, {"configs": "first"})], FAILS),
    "other_card": ("", [("xfail", OLD), ("pass", build("3.3.0", device="C600"), {"stack": "c600"})], FAILS),
    "newer_stack": ("", [("xfail", OLD), ("fixed", MID, {"stack": "new"})], "Fixed in triton 3.2.0"),
    "older_stack": ("", [("xfail", MID), ("fixed", OLD, {"stack": "old"})], FAILS),
    "promised": ('fixed = { triton = ">=3.2" }', [("xfail", OLD)], FAILS),
    "confirmed": ('fixed = { triton = ">=3.2" }', [("xfail", OLD), ("pass", NEW)], "Fixed in triton 3.2"),
    "only_compiled": (
        'fixed = { triton = ">=3.2" }',
        [("xfail", OLD), ("pass", build("3.3.0", mode="compile"), {"stack": "cross"})],
        FAILS,
    ),
    "not_affected": ('when = { vendor = "metax", triton = ">=3.3" }', [("pass", OLD)], "Reported, never run"),
    "only_errors": ('when = { vendor = "metax" }', [("error", OLD)], "Run, with no verdict"),
}


def test_only_a_newer_release_on_the_same_hardware_is_a_fix_fake_hardware(project):
    for name, (entry, nights, _) in HISTORIES.items():
        for number, (verdict, on, *options) in enumerate(nights):
            night(project, 2 - number / 2, {name: verdict}, on, header=header(entry), **dict(*options))
    site = publish(project)
    assert {name: site.row(name)[0] for name in HISTORIES} == {
        name: [f"MetaX {state}"] for name, (*_, state) in HISTORIES.items()
    }
    assert "said to be fixed in triton 3.2, which no run has confirmed" in site.words("repros/promised.html")


def test_a_bug_with_no_entry_is_not_green_where_it_could_not_show_fake_hardware(project):
    night(project, 1, {"a": "fail"})
    night(project, 1, {"a": "pass"}, build(vendor="amd"), stack="other")
    night(project, 1, {"a": "pass"}, build(vendor="nvidia", mode="compile"), stack="cross")
    night(project, 1, {"a": "pass"}, build(vendor="cpu", mode="interpret"), stack="cpu")
    site = publish(project)
    assert site.row("a")[1] == {"gpu": "fail red", "other": "pass", "cross": "pass idle", "cpu": "pass idle"}
    page = site.words("repros/a.html")
    assert "It has not been seen on AMD, CPU. It compiles for NVIDIA, where no kernel was run." in page


def test_a_command_names_kernrepro_where_the_script_needs_its_help_fake_hardware(project):
    night(project, 1, {"c": "xfail"}, build(vendor="cpu", mode="interpret"), stack="cpu", header="import triton\n")
    night(project, 1, {"a": "xfail", "a::eager": "pass"}, build(vendor="ascend"), edit="cuda")
    night(project, 1, {"b": "xfail"}, build(vendor="ascend"), edit="KERNREPRO_DEVICE or cuda")
    site = publish(project)
    assert site.commands("repros/a.html") == [
        f"kernrepro run a.py::{case} --device=ascend" for case in ("eager", "default")
    ]
    assert site.commands("repros/b.html")[-1] == "KERNREPRO_DEVICE=npu python b.py"
    plain = "KERNREPRO_DEVICE=cpu TRITON_INTERPRET=1 python c.py"
    assert site.commands("repros/c.html") == [plain, "kernrepro run c.py::default --device=cpu"]


def test_a_vendors_page_has_its_releases_and_the_time_to_each_fix_fake_hardware(project):
    acme = [build(version, "acme", sdk=sdk) for version, sdk in (("3.1", "1.9"), ("3.1", "1.10"), ("3.2", "1.10"))]
    night(project, 21.01, {"quick": "xfail", "slow": "xfail", "later": "pass", "edited": "xfail"}, acme[0])
    night(project, 17, {"quick": "fixed", "slow": "xfail", "later": "fail"}, acme[1])
    night(project, 17, {"edited": "fixed"}, acme[1], edit="2")
    night(project, 1, {"quick": "pass", "slow": "fixed", "later": "fail"}, acme[2])
    night(project, 1, {"theirs": "skip"}, acme[2], header=header('when = { vendor = "Zenith", zenith-rt = "<2" }'))
    site = publish(project)
    page = site.words("vendors/acme.html")
    assert "triton 3.2 1 fixed, 0 broken fixed slow sdk 1.10 1 fixed, 1 broken broken later fixed quick" in page
    assert "slow triton 3.2 20 days quick sdk 1.10 4 days" in page and "Median time to a fix 12 days" in page
    assert site.row("theirs")[0] == ["zenith Reported, never run"]


def test_a_download_runs_with_its_files_and_holds_data_only_if_asked(project):
    body = """
        from pathlib import Path
        import _helper
        here = Path(__file__).parent
        raise ValueError(f"{_helper.WORD} {(here / 'shape.json').read_text()} {(here / '_job/x.txt').read_text()}")
    """
    project.repro("lib/bug", body, "[[tool.kernrepro.xfail]]\nraises = 'ValueError'")
    project.write("repros/lib/_helper.py", "WORD = 'bad'  # s3cr3t-value")
    project.write("repros/lib/_unrelated.py", "print('private module')")
    project.write("repros/lib/shape.json", "[4]")
    project.write("repros/lib/_job/x.txt", "private tensor")
    assert project.pytest(env={"MY_TOKEN": "s3cr3t-value"}).returncode == 0
    archive = project.path / "site/downloads/lib--bug/bug.zip"

    site = publish(project)
    with zipfile.ZipFile(archive) as zipped:
        assert zipped.namelist() == ["bug.py", "_helper.py", "shape.json"] and b"s3cr3t" not in zipped.read(
            "_helper.py"
        )
    assert "It also needs _job/x.txt, which this site does not publish" in site.words("repros/lib--bug.html")
    stored = [path.read_text() for path in project.path.glob("results/texts/*/*")]
    assert not [text for text in stored if text == "private tensor" or "private module" in text]

    site = publish(project, f"--with-data={project.path / 'repros'}")
    [command] = site.commands("repros/lib--bug.html")
    command = command.removeprefix("unzip bug.zip && ")
    shutil.unpack_archive(archive, project.path / "visitor")
    done = project.run("sh", "-c", command.replace("python", sys.executable), cwd=project.path / "visitor")
    assert "ValueError: bad [4] private tensor" in done.stderr

    project.write("repros/lib/_job/x.txt", "another job's tensor")
    assert "_job/x.txt is not published" in project.kernrepro("dashboard", "--with-data=repros").stderr
    with zipfile.ZipFile(archive) as zipped:
        assert "_job/x.txt" not in zipped.namelist()


def test_a_file_of_ir_is_shown_as_its_author_wrote_it(project):
    ir = "// Two warps\n// disagree.\nmodule {\n  tt.func public @row_scan() { tt.return }\n}\n"
    path = project.write("repros/scan.ttir", f"// /// script\n// ///\n{ir}")
    writer = RunWriter(project.path / "results")
    result = Result("scan.ttir", "default", "sm90", build().id, "fail")
    writer.add(result, build(), kept_of(corpus.load(path, "scan.ttir"), {}))
    writer.add(replace(result, repro="odd"), build(), Script("odd", "", "", "\nIR = 1 +\n\ncompile_ir()\n", "hash"))
    writer.close(True)
    site = publish(project)
    page = site.words("repros/scan.ttir.html")
    assert "What its author says Two warps disagree." in page and "@row_scan" in page and "compile_ir" not in page
    assert "compile_ir" in site.text("downloads/scan.ttir/scan.ttir.py") and '"row_scan"' in site.text(
        "search-index.js"
    )
    assert "IR = 1 +" in site.text("repros/odd.html")


def test_names_from_results_stay_inside_downloads_and_commands(project):
    files = {"../up.py": "1", "/root.py": "2", "a\\b.py": "3", "sub/fine.py": "4"}
    night(project, 1, {"-rf $(x);'/../<b> `y`": "xfail"}, files=files)
    site = publish(project)
    [archive] = site.path.glob("downloads/*/*")
    with zipfile.ZipFile(archive) as zipped:
        assert (archive.name, zipped.namelist()) == ("_b___y_.zip", ["_b___y_.py", "sub/fine.py"])


@pytest.mark.heavy
def test_a_recorded_bisection_names_the_fix_and_replaces_no_result(project):
    stacks = {"old": "1.0", "new": "1.1"}
    project.matrix(
        "\n".join(f"{s}: {{vendor: cpu, env: {{PYTHONPATH: {project.path / v}}}}}" for s, v in stacks.items())
    )
    for version, body in (("1.0", "raise ValueError('bad layout')"), ("1.1", "pass")):
        project.write(f"{version}/kc.py", f"def build(): {body}")
        project.write(
            f"{version}/kc-{version}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: kc\nVersion: {version}\n"
        )
    project.repro(
        "bug", "import kc\nkc.build()", "dependencies = ['kc']\n[[tool.kernrepro.xfail]]\nraises = 'ValueError'"
    )
    assert project.kernrepro("bisect", "bug", "--device=old,new", "--record", "--timeout=99").returncode == 0
    assert publish(project).answer("bug") == "Fixed in kc 1.1 on CPU."
    project.pytest(device="old")
    assert [result["stack"] for result in ask(project, "status")["results"]] == ["old"]
    site = publish(project)
    assert site.answer("bug") == "Fixed in kc 1.1 on CPU." and "Still fails on old" in site.words("repros/bug.html")
    assert publish(project, "--device=old", f"--matrix={project.path}").answer("bug").startswith("Not fixed")
    project.repro(
        "bug", "import kc\nkc.build() or 1", "dependencies = ['kc']\n[[tool.kernrepro.xfail]]\nraises = 'ValueError'"
    )
    project.pytest(device="old")
    site = publish(project)
    assert site.answer("bug").startswith("Not fixed") and "another version of the script" in site.text(
        "repros/bug.html"
    )
    refused = project.kernrepro("bisect", "bug", "--device=old,new", "--record", "--match=other")
    assert refused.returncode == 2 and "may be another bug" in refused.stderr


def test_a_suite_is_shown_by_bug_and_by_file(project):
    tests = """
        import pytest
        @pytest.mark.parametrize("n", range(3))
        def test_known(n): raise ValueError(f"cannot tile {n}")
        def test_new(): raise KeyError("no such layout")
        def test_fine(): assert sum([1]) == 1
    """
    for name in ("a", "b"):
        project.write(f"suite/test_{name}.py", tests)
    entries = """
        [[xfail]]
        cases = ["*::test_known*"]
        title = "Tiling fails"
        raises = "ValueError"
        [[xfail]]
        cases = ["test_a.py::test_fine"]
        title = "Wrong sum"
        when = { vendor = "metax" }
        raises = "AssertionError"
    """
    project.write("suite/kernrepro-xfail.toml", entries)
    project.kernrepro("run", "suite", "--device=cpu")
    site = publish(project)
    page = site.words("suites.html")
    assert "10 tests 3 bugs 2 files" in page and "test_known" not in site.text("index.html")
    assert "Tiling fails CPU Seen failing 6 tests" in page and "Wrong sum MetaX Reported, never run 1 test" in page
    assert re.search(r"KeyError: 'no such layout' CPU Seen failing 2 tests", page)
    assert "2 open bugs" in site.text("badges/stacks/cpu.svg")
    [page] = (path for path in site.path.glob("bugs/*") if "<h1>KeyError" in path.read_text(encoding="utf-8"))
    assert site.commands(page) == ["kernrepro run suite/test_a.py::test_new --device=cpu"]
    assert len(list(csv.DictReader(site.text("status.csv").splitlines()))) == 10
    assert len(json.loads(site.text("status.json"))["results"]) == 10


def test_an_inventory_shows_how_shared_memory_and_spills_move_fake_hardware(project):
    for version, shared, spills in (("3.10.0", 49152, 12), ("3.9.0", 32768, 0)):
        on = build(version, "nvidia", "compile", device="", arch="90")
        scan = Variant("scan<T>", "compiles", 4, 3, shared, 168, spills, constexprs={"BLOCK": "64"})
        writer = RunWriter(project.path / "results")
        inventory.write(writer, Inventory("sm90", on.id, (scan,), ("pytest", "a b"), "2026-01-01"), on)
        writer.close(False, finished=True)
    site = publish(project)
    [variants] = site.path.glob("kernels/*.html")
    for page in (site.words("kernels.html"), words(variants.read_text(encoding="utf-8"))):
        assert re.search(
            r"Shared 32 KiB Registers 168 Spills 0 .*Shared 48 KiB \+16 Registers 168 Spills 12 \+12", page
        )
        assert "pytest 'a b'" in page and "scan<T>" in page


def test_every_phrase_has_its_chinese_with_the_same_fields(root):
    chinese = json.loads((root / "pytest_kernrepro/dashboard/zh.json").read_text(encoding="utf-8"))
    assert chinese.keys() == phrases.of_the_dashboard()
    assert [
        key for key, text in chinese.items() if set(re.findall(r"{\w+}", key)) != set(re.findall(r"{\w+}", text))
    ] == []

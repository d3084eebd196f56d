"""Files of Triton's IR as reproducers, on the real compiler."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_kernrepro import corpus
from pytest_kernrepro.corpus import edit, ir
from pytest_kernrepro.model import Entry, KernreproError, Signature
from support.properties import mangled, seeded

pytest.importorskip("triton")

REPROS = Path(__file__).parents[2] / "repros"
COPY = """\
module {
  tt.func public @copy(%src: !tt.ptr<f32>, %dst: !tt.ptr<f32>) {
    %value = tt.load %src : !tt.ptr<f32>
    tt.store %dst, %value : !tt.ptr<f32>
    tt.return
  }
}
"""
ASSEMBLY = """%odd = tt.elementwise_inline_asm "no.such.op $0, $1;" {constraints = "=r,r", packed_element = 1 : i32, \
pure = true} %value : f32 -> f32"""
REFUSED = COPY.replace("tt.store %dst, %value", f"{ASSEMBLY}\n    tt.store %dst, %odd")
OPEN_BUG = "// /// script\n// [[tool.kernrepro.xfail]]\n// when.mode = 'compile'\n// match = 'no.such'\n// ///\n"
WITH_OPTION = OPEN_BUG.replace("[[", "[tool.kernrepro.cases.a]\n// args = ['%s']\n// [[")
LAYOUT = '"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"'
LAID_OUT = COPY.replace("module", f'module attributes {{{LAYOUT}, "ttg.threads-per-warp" = 32 : i32}}')
ROOM = "!ttg.memdesc<262144xf32, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>, \
#ttg.shared_memory, mutable>"
MEGABYTE = f"%room = ttg.local_alloc : () -> {ROOM}\n    ttg.local_dealloc %room : {ROOM}"
PRINTED = '\n{-#\n  external_resources: {\n    mlir_reproducer: {\n      pipeline: "%s"\n    }\n  }\n#-}\n'


@pytest.fixture
def project(project):
    project.matrix(
        """
        cpu: {vendor: cpu}
        sm90: {vendor: nvidia, mode: compile, arch: 90}
        sm90-old: {vendor: nvidia, mode: compile, arch: 90, packages: [triton==3.6.0]}
        gfx942: {vendor: amd, mode: compile, arch: gfx942}
        gfx942-old: {vendor: amd, mode: compile, arch: gfx942, packages: [triton==3.6.0]}
        """
    )
    return project


def test_ir_with_a_header_is_compiled_and_what_cannot_be_compiled_as_meant_is_no_verdict(project):
    files = {
        "data.ttir": COPY,
        "open.ttir": OPEN_BUG + REFUSED,
        "new.ttir": "// /// script\n// ///\n" + REFUSED,
        "mended.ttir": OPEN_BUG + COPY,
        "laid_out.ttgir": "// /// script\n// ///\n" + LAID_OUT,
        "other_card.ttgir": OPEN_BUG + LAID_OUT.replace("cuda:90", "cuda:80"),
        "no_attributes.ttgir": OPEN_BUG + COPY,
        "other_syntax.ttir": OPEN_BUG + COPY.replace("tt.store", "tt.put"),
        "other_passes.mlir": OPEN_BUG + COPY + PRINTED % "builtin.module(tile-for-acme, cse)",
        "other_option.ttir": WITH_OPTION % "warps=2" + COPY,
        "other_value.ttir": WITH_OPTION % "enable_fp_fusion=false" + COPY,
        "no_kernel.ttir": OPEN_BUG + COPY.replace("public", "private"),
        "other_warps.mlir": OPEN_BUG + LAID_OUT.replace(', ttg.target = "cuda:90"', "").replace("= 32", "= 64"),
        "other_arch.ttir": WITH_OPTION % "arch=sm80" + COPY,
        "spent_option.ttgir": WITH_OPTION % "num_stages=1" + LAID_OUT,
        "spent_warps.mlir": WITH_OPTION % "num_warps=8" + LAID_OUT,
        "lit.mlir": OPEN_BUG + "// RUN: triton-opt %s -tritongpu-pipeline\n" + LAID_OUT,
        "too_large.ttgir": "// /// script\n// ///\n" + LAID_OUT.replace("tt.return", f"{MEGABYTE}\n    tt.return"),
    }
    for name, text in files.items():
        project.write(f"repros/{name}", text)
    done = project.pytest(device="sm90")
    results = {result["repro"]: result for result in project.results()}
    assert {name: each["verdict"] for name, each in results.items() if each["verdict"] != "skip"} == {
        "open.ttir": "xfail",
        "new.ttir": "fail",
        "mended.ttir": "fixed",
        "laid_out.ttgir": "pass",
        "too_large.ttgir": "fail",
    }
    assert set(results) == set(files) - {"data.ttir"}
    assert "laid out for cuda:80" in results["other_card.ttgir"]["reason"]
    assert "cannot read this IR" in results["no_attributes.ttgir"]["reason"]
    assert re.search(r"cannot parse this IR: .*other_syntax\.ttir\W+9:", results["other_syntax.ttir"]["reason"])
    assert "no pipeline with the printed passes" in results["other_passes.mlir"]["reason"]
    assert "'warps=2' sets no option" in results["other_option.ttir"]["reason"]
    assert "write True or False" in results["other_value.ttir"]["reason"]
    assert "it has no kernel" in results["no_kernel.ttir"]["reason"]
    assert "warps of 64 threads" in results["other_warps.mlir"]["reason"]
    assert "another target's result" in results["other_arch.ttir"]["reason"]
    assert all("has no effect" in results[name]["reason"] for name in ("spent_option.ttgir", "spent_warps.mlir"))
    assert "RUN line" in results["lit.mlir"]["reason"]
    assert "OutOfResources" in done.stdout
    assert project.kernrepro("lint").returncode == 0
    assert "\n+// [[tool.kernrepro.xfail]]\n" in project.kernrepro("accept", "--yes", "new.ttir").stdout
    accepted = (project.path / "repros" / "new.ttir").read_text()
    assert accepted.startswith("// /// script\n// [[tool.kernrepro.xfail]]") and accepted.endswith("// ///\n" + REFUSED)


@pytest.mark.heavy
def test_a_named_file_needs_no_header_and_add_and_report_take_it(project):
    project.write("hints.ttir", REFUSED)
    done = project.kernrepro("run", "hints.ttir", "--device=cpu,sm90")
    assert project.verdicts() == {"hints.ttir::default[cpu]": "skip", "hints.ttir::default[sm90]": "fail"}
    assert re.search(r"rerun +kernrepro run hints.ttir --device=sm90\n", done.stdout)
    assert project.kernrepro("add", "hints.ttir", "--device=sm90", "--name=ptxas/hints").returncode == 0
    added = (project.path / "repros" / "ptxas" / "hints.ttir").read_text()
    assert added.startswith("// /// script\n") and added.endswith("// ///\n" + REFUSED)
    assert project.kernrepro("report", "ptxas/hints.ttir", "--device=sm90", "--out=post").returncode == 0
    assert (project.path / "post" / "hints.ttir").read_text() == REFUSED
    project.kernrepro("run", "post/hints.py", "--device=sm90")
    assert list(project.verdicts().values()) == ["xfail"]
    refusal = project.kernrepro("reduce", "hints.ttir", "--device=sm90", "--out=small.py")
    assert refusal.returncode and "only Python can be reduced" in refusal.stderr


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("bug", "stack"), [("nvidia/cumsum_times_dot", "sm90"), ("amd/pipeline_four_stages", "gfx942")]
)
def test_the_reproducer_in_a_ci_log_fails_in_the_same_pass_and_bisects_to_the_same_release(project, bug, stack):
    project.kernrepro("report", REPROS / f"{bug}.py", f"--device={stack}-old", "--out=post")
    log = (project.path / "post" / "log.txt").read_text()
    project.write("ci.log", "".join(f"2026-01-31T23:59:59.1234567Z {line}\n" for line in log.split("\n")))
    assert project.kernrepro("add", "ci.log", f"--device={stack}-old").returncode == 0
    project.pytest(device=f"{stack}-old,{stack}")
    old, new = project.results()
    assert (old["repro"], old["verdict"], new["verdict"]) == ("ci.mlir", "xfail", "fixed")
    failing_pass = re.search(r"Pipeline failed while executing \[`\w+`", log)[0]
    assert any(failing_pass in text.read_text() for text in (project.path / "results" / "texts").rglob("*.txt"))
    found = project.kernrepro("bisect", "ci.mlir", f"--device={stack}", "--package=triton", "--versions=3.6.0..3.8.0")
    assert "fixed in 3.7.0" in found.stdout


def loaded(folder, text, name="kernel.ttir"):
    (folder / name).write_text(text, encoding="utf-8")
    return corpus.load(folder / name, "kernel")


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", r"ttir:1: there is no function"),
        (
            "\n// /// script\n// title = 1\n" + COPY,
            r"ttir:2: the header is not closed: start each of its lines with '//'",
        ),
        ("// /// script\n// [tool.kernrepro]\n// titel = 'x'\n// ///\n" + COPY, r"ttir:3: .*title"),
        ("# /// script\n# ///\n" + COPY, r"ttir:1: .* start each of its lines with '//'"),
        ("\n/// script\n///\n" + COPY, r"ttir:2: this looks like part of a header"),
        ("  tt.return\n" + PRINTED % "cse", r"ttir:3: MLIR's reproducer is cut short"),
    ],
)
def test_a_mistake_is_refused_with_its_line(tmp_path, text, error):
    with pytest.raises(KernreproError, match=error):
        loaded(tmp_path, text)


def test_a_log_may_have_blanks_after_its_lines_and_below_its_aliases(tmp_path):
    log = f"it failed\n#alias = 1\n\n{COPY}{PRINTED % 'cse'}".replace("\n", " \n")
    assert ir.held_by(loaded(tmp_path, log, "ci.log")).startswith("#alias = 1 \n \nmodule")


def test_a_forum_post_with_a_script_and_its_log_stays_a_script(tmp_path):
    post = f"```python\nimport triton\n```\nIt prints:\n```text\n{COPY}{PRINTED % 'cse'}```\n"
    assert ir.held_by(loaded(tmp_path, post, "post.md")) is None


@seeded
@given(st.text(st.sampled_from("'\"\\\n#[]/ é\r\x7fIR=a") | st.characters(codec="utf-8")), st.booleans())
def test_any_text_stays_text_and_accepting_keeps_the_hash(noise, has_header):
    path, body = Path("kernel.ttir"), f"{COPY}x{noise}x\n"
    text = OPEN_BUG * has_header + body
    before = corpus.parse(ir.as_script(text, path), path, "kernel")
    edited = ir.with_header_of(edit.add_entry(before.source, Entry(Signature(("new",)))), text, path)
    after = corpus.parse(ir.as_script(edited, path), path, "kernel")
    assert ir.held_by(before) == ir.held_by(after) == body and len(after.entries) == 1 + has_header
    assert corpus.script_of(before, {}).hash == corpus.script_of(after, {}).hash


@seeded
@given(mangled(OPEN_BUG + COPY + PRINTED % "cse"))
def test_a_damaged_file_is_read_or_refused(text):
    path = Path("kernel.mlir")
    try:
        source = corpus.parse(ir.as_script(text, path), path, "kernel").source
    except KernreproError as error:
        assert str(error).startswith("kernel.mlir:")
    else:
        compile(source, "kernel.py", "exec")

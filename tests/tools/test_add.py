"""`kernrepro add`, and the signatures that it derives."""

import pytest

from pytest_kernrepro import corpus
from pytest_kernrepro.logs.derive import derive
from pytest_kernrepro.model import Observation
from pytest_kernrepro.rules.signature import matches

NOISY_ABORT = """\
import os, sys, tempfile, time
print(f"{time.strftime('%H:%M:%S')} compiling", file=sys.stderr)
place = f"{tempfile.mktemp()}.mlir:{os.getpid()}:7"
print(f"{place}: error: cannot lower %{os.getpid()} at {hex(id(sys))} in {__file__}, line 12 of tile", file=sys.stderr)
os.abort()
"""


def entry_of(project, name):
    (entry,) = corpus.load(project.path / "repros" / f"{name}.py", name).entries
    return entry


def raised(message, name="AssertionError", log=""):
    return Observation(exit=1, exception=(f"builtins.{name}",), message=message, log=f"{log}{name}: {message}\n")


def test_the_next_run_is_xfail_and_another_failure_is_changed(project):
    script = project.write("incoming/bug.py", NOISY_ABORT)
    done = project.kernrepro(
        "add", script, "--device=cpu", "--name", "mlir/tile", "--title", 'A "tile"', "--url", "https://example.org/1"
    )
    assert done.returncode == 0 and "warning" not in done.stderr
    entry = entry_of(project, "mlir/tile")
    assert entry.signature.match == (r"error: cannot lower %\d+ at 0x\w+ in \S+, line \d+ of tile",)
    assert (entry.signature.signal, entry.when) == ("SIGABRT", {"vendor": ("cpu",), "mode": ("interpret",)})
    added = (project.path / "repros/mlir/tile.py").read_text()
    assert added.endswith(NOISY_ABORT) and script.read_text() == NOISY_ABORT
    project.write("repros/other.py", added.replace("cannot lower %{", "cannot fold %{"))
    project.pytest()
    assert project.verdicts() == {"mlir/tile::default[cpu]": "xfail", "other::default[cpu]": "changed"}


@pytest.mark.heavy
def test_a_real_compiler_bug_gets_its_dependencies_and_its_place(project):
    project.matrix("sm80: {vendor: nvidia, mode: compile, arch: 80}")
    script = """\
        import torch
        import triton
        import triton.language as tl

        @triton.jit
        def copy(p):
            tl.store(p, tl.load(p, cache_modifier=".cg", eviction_policy="evict_last"))

        copy[(1,)](torch.zeros(1, device="cuda"))
        """
    assert project.kernrepro("add", project.write("hint.py", script), "--device=sm80").returncode == 0
    repro = corpus.load(project.path / "repros/hint.py", "hint")
    (entry,) = repro.entries
    assert repro.dependencies == ("torch", "triton")
    assert (entry.when["arch"], entry.when["mode"], entry.when["triton"][0][:2]) == (("80",), ("compile",), ">=")
    assert "cannot be combined with modifier" in entry.signature.match[0]


def test_silent_crashes_and_twins_are_added_with_a_warning(project):
    script = project.write("crash.py", "import os, signal\nos.kill(os.getpid(), signal.SIGSEGV)\n")
    assert "warning: the output does not say why" in project.kernrepro("add", script, "--name=one").stderr
    assert "cannot tell this bug from one" in project.kernrepro("add", script, "--name=two").stderr
    assert entry_of(project, "two").signature.signal == "SIGSEGV"


def test_a_likely_mistake_in_the_script_is_added_with_a_warning(project):
    assert "mistake in the script" in project.kernrepro("add", project.write("bug.py", "open('data.pt')")).stderr


@pytest.mark.heavy
def test_a_hang_keeps_its_timeout(project):
    script = project.write("spin.py", "import time\ntime.sleep(999)\n")
    assert project.kernrepro("add", script, "--timeout=1").returncode == 0
    assert entry_of(project, "spin").signature.hang
    assert corpus.load(project.path / "repros/spin.py", "spin").timeout == 1


@pytest.mark.heavy
def test_a_header_is_kept_and_only_the_siblings_in_use_come_along(project):
    header = '# /// script\n# [tool.kernrepro.cases]\n# # why\n# a = {}\n# b = { args = ["b"] }\n# ///\n'
    script = project.write("in/bug.py", header + "import sys, _lib\nassert not sys.argv[1:], _lib.WHY\n")
    project.write("in/_lib.py", "WHY = 'the second tile is stale'\n")
    project.write("in/_private.py", "")
    assert project.kernrepro("add", script, "--name=x/bug", "--case=b", "--device=cpu").returncode == 0
    assert sorted(path.name for path in (project.path / "repros/x").iterdir()) == ["_lib.py", "bug.py"]
    added = (project.path / "repros/x/bug.py").read_text()
    assert project.kernrepro("add", "x/bug", "--case=b", "--device=cpu").returncode == 0  # in place, and declared
    assert (project.path / "repros/x/bug.py").read_text() == added and "# # why\n" in added
    project.pytest()
    assert project.verdicts() == {"x/bug::a[cpu]": "pass", "x/bug::b[cpu]": "xfail"}


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("body", "options", "said"),
    [
        ("raise SystemExit(77)", [], "cannot run on cpu"),
        ("import no_such_module", [], "no_such_module"),
        ("raise OSError(28, 'No space left on device')", [], "shows no bug"),
        ("def f(:", [], "not valid Python"),
        ("import os\nif not os.path.exists(MARK): open(MARK, 'w'); 1 / 0", [], "same way twice"),
        ("1 / 0", ["--name=../escape"], "cannot be a reproducer's id"),
        ("1 / 0", ["--name=taken"], "exists already"),
        ("1 / 0", ["--case=nope"], "no case 'nope'"),
        ("1 / 0", ["--timeout=nan"], "timeout"),
    ],
)
def test_refusals_write_nothing(project, body, options, said):
    project.repro("taken", "pass")
    script = project.write("in/bug.py", body.replace("MARK", repr(str(project.path / "mark"))))
    done = project.kernrepro("add", script, "--device=cpu", *options)
    assert done.returncode == 2 and said in done.stderr and "Traceback" not in done.stderr
    assert [path.read_text() for path in (project.path / "repros").iterdir()] == ["pass"]


def test_wrong_values_are_told_apart_unless_they_are_random():
    def wrong(count, worst):
        return raised(
            f"Tensor-likes are not close!\n\nMismatched elements: {count} / 64 (3.1%)\n"
            f"Greatest absolute difference: {worst} at index (0, 0) (up to 1e-05 allowed)"
        )

    steady = derive(wrong(32, 4.123456), wrong(32, 4.123461))
    assert [matches(steady, wrong(*each)) for each in [(32, 4.12349), (32, 9.0), (3, 4.123456)]] == [True, False, False]
    assert matches(derive(wrong(64, 1.5), wrong(64, 2.25)), wrong(63, 7e-3))


def test_a_bare_assert_is_known_by_its_source():
    def failed(source):
        return raised("", log=f'Traceback (most recent call last):\n  File "a.py", line 3, in <module>\n    {source}\n')

    signature = derive(failed("assert torch.equal(a, b)"))
    assert matches(signature, failed("assert torch.equal(a, b)")) and not matches(signature, failed("assert c"))


def test_a_harmless_error_line_is_not_taken_for_the_cause():
    signature = derive(raised("row 3 is stale", log="error: no display was found\n"))
    assert signature.match == ("row 3 is stale",)


def test_a_signature_holds_no_host():
    signature = derive(raised("torn on gpu-7.lab.example.com and 10.1.2.3:29500 at once"))
    assert matches(signature, raised("torn on ci.example.org and 10.9.9.9:1234 at once"))


def test_one_assertion_is_followed_across_endings_and_pinned_for_the_corpus():
    claim = (
        "python: /project/lib/Conversion/Scan.cpp:158: void add(mlir::Value): Assertion `n == values.size()' failed.\n"
    )

    def wrapped(kernel):
        return raised("PassManager::run failed", "RuntimeError", f"{claim}  tt.func public @{kernel}(%arg0: i32) {{\n")

    aborted = Observation(signal="SIGABRT", log=claim.replace("158", "97"))
    others = [wrapped("scan"), wrapped("other"), aborted]
    assert [matches(derive(wrapped("scan"), exact=False), each) for each in others] == [True, True, True]
    assert [matches(derive(wrapped("scan")), each) for each in others] == [True, False, False]


def test_a_failing_test_gets_an_entry_that_names_it(project):
    script = project.write("in/bug.py", "def test_fine(): pass\ndef test_it(): 1 / 0\n")
    assert project.kernrepro("add", script, "--device=cpu").returncode == 0
    (entry,) = corpus.load(project.path / "repros/bug.py", "bug").entries
    assert entry.cases == ("test_it",)

"""status, diff and log, on invented histories."""

import re

import pytest
from markdown_it import MarkdownIt

from support.nights import ask, build, latest, night

OLD, NEW = build("3.1.0", sdk="3.5"), build("3.2.0", sdk="3.8")


def changes(comparison):
    return {change["repro"]: change["kind"] for change in comparison["changes"]}


def events(project, repro):
    return [(c["kind"], c["cause"]) for line in ask(project, "log", repro)["timelines"] for c in line["changes"]]


def test_an_error_or_a_partial_run_does_not_erase_a_verdict(project):
    night(project, 2, {"a": "xfail", "b": "pass", "c": "pass"}, OLD)
    night(project, 1, {"a": "error", "c": "fail", "d": "error"}, NEW, ending=None)
    results = ask(project, "status")["results"]
    assert [(r["verdict"], r["build"]) for r in results] == [
        ("xfail", OLD.id),
        ("pass", OLD.id),
        ("fail", NEW.id),
        ("error", NEW.id),
    ]
    assert [bool(r["later_error"]) for r in results] == [True, False, False, False]
    table = project.kernrepro("status").stdout
    assert "a later run gave an error: the card fell off the bus" in table and "is partial: did not finish" in table


def test_a_stack_that_is_silent_or_gives_only_errors_is_stale(project):
    night(project, 10, {"a": "pass"}, stack="silent")
    night(project, 10, {"a": "pass"}, stack="sick")
    night(project, 0, {"a": "error"}, stack="sick")
    night(project, 1, {"a": "pass"}, stack="well")
    assert {s["stack"]: s["stale"] for s in ask(project, "status")["stacks"]} == {
        "silent": True,
        "sick": True,
        "well": False,
    }
    assert "10 days, stale" in project.kernrepro("status").stdout
    assert "stale" not in project.kernrepro("status", "--stale-after=14").stdout


def test_status_can_be_narrowed_to_stacks_and_reproducers(project):
    project.matrix("gpu: {vendor: metax, tags: [nightly]}")
    for stack in ("gpu", "far-1"):
        night(project, 1, {"fla/kkt": "xfail", "mamba/norm": "pass"}, stack=stack)
    assert latest(project, "--device=nightly", "fla") == {"fla/kkt[gpu]": "xfail"}
    assert latest(project, "--device=far-*", "norm") == {"mamba/norm[far-1]": "pass"}


@pytest.mark.parametrize(
    "args, message",
    [
        (["status", "--results=nowhere"], "has no results yet"),
        (["status", "--results=matrix.yaml"], "is a file"),
        (["status", "--device=tpu"], "no results for tpu"),
        (["log", "fla/kkk"], "did you mean 'fla/kkt'?"),
        (["log", "fla/kkt::other"], "no verdict on fla/kkt::other"),
        (["diff", "gpu"], "give two things"),
        (["diff", "gpu", "gpv"], "did you mean 'gpu'?"),
        (["diff", "gpu", "sick"], "nothing to compare"),
        (["diff", "--since=friday"], "is not a time like"),
    ],
)
def test_a_question_without_an_answer_is_refused(project, args, message):
    night(project, 1, {"fla/kkt": "xfail"})
    night(project, 1, {"fla/kkt": "error"}, stack="sick")
    done = project.kernrepro(*args)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr


def test_diff_of_builds_stacks_and_runs_agree(project):
    before = {"mends": "xfail", "mends::eager": "pass", "breaks": "pass", "moves": "xfail", "stays": "xfail"}
    after = {**before, "mends": "fixed", "breaks": "fail", "moves": "changed SIGSEGV"}
    first = night(project, 2, {**before, "stays::eager": "pass", "lost": "xfail"}, OLD, stack="old")
    second = night(project, 1, {**after, "stays::eager": "pass", "lost": "error"}, NEW, stack="new")
    for names in (("old", "new"), (OLD.id[:6], NEW.id), (first.id, second.path)):
        [found] = ask(project, "diff", *names, status=1)["comparisons"]
        assert changes(found) == {"mends": "fixed", "breaks": "broken", "moves": "changed"}
        assert [tuple(c.values()) for c in found["components"]] == [("sdk", "3.5", "3.8"), ("triton", "3.1.0", "3.2.0")]
        assert found["unneeded_workarounds"] == [{"repro": "mends", "case": "eager"}]
        assert [result["repro"] for result in found["only_in_a"]] == ["lost"]
    table = project.kernrepro("diff", "old", "new").stdout
    assert "1 broken, 1 changed, 1 fixed. 1 could not be compared. B is worse." in table and "mends::eager" in table
    assert table.split()[-4:] == ["lost::default", "xfail", "(SIGABRT)", "error"]


def test_diff_puts_the_worse_stack_first_and_the_quiet_ones_on_a_line(project):
    for stack, verdict in {"a": "pass", "b": "pass", "z": "fail"}.items():
        night(project, 2, {"one": "pass"}, stack=stack)
        night(project, 1, {"one": verdict}, stack=stack)
    night(project, 1, {"one": "pass"}, stack="new")
    summary = project.kernrepro("diff", "--markdown").stdout
    assert summary.startswith("### z at") and summary.count("###") == 1
    assert summary.endswith("No change: a, b\n\nNo earlier results to compare with: new\n")


@pytest.mark.parametrize(
    "before, after, kind, status",
    [
        ("xfail", "fixed", "fixed", 0),
        ("fixed", "pass", None, 0),
        ("fail", "xfail", None, 0),
        ("pass", "error", None, 0),
        ("fail", "skip", None, 0),
        ("flaky", "pass", None, 0),
        ("pass", "xfail", "broken", 1),
        ("pass", "regressed", "regressed", 1),
        ("pass", "flaky", "flaky", 1),
        ("fail", "fail SIGSEGV", "changed", 1),
        ("xfail", "changed", "changed", 1),
    ],
)
def test_diff_with_the_previous_run(project, before, after, kind, status):
    night(project, 2, {"a": before}, OLD)
    night(project, 1, {"a": after}, NEW)
    assert changes(ask(project, "diff", status=status)["comparisons"][0]).get("a") == kind


def test_diff_looks_past_a_partial_run_and_back_to_a_date(project):
    night(project, 5, {"a": "xfail", "b": "pass"})
    night(project, 2, {"a": "fixed"}, NEW, ending=None)
    night(project, 1, {"a": "fixed", "b": "fail"}, NEW)
    assert changes(ask(project, "diff", status=1)["comparisons"][0]) == {"b": "broken"}
    assert changes(ask(project, "diff", "--since=3d", status=1)["comparisons"][0]) == {"a": "fixed", "b": "broken"}


@pytest.mark.parametrize(
    "after, options",
    [
        ({"a::large": "error"}, {}),
        ({"a::large": "flaky"}, {}),
        ({}, {"edit": "2"}),
        ({}, {"on": build("3.2.0", mode="compile")}),
    ],
    ids=["a case erred", "a case wavers", "the script was edited", "it only compiled"],
)
def test_a_workaround_stays_until_the_fix_is_certain(project, after, options):
    night(project, 2, {"a": "xfail", "a::large": "xfail", "a::eager": "pass"})
    night(project, 1, {"a": "fixed", "a::large": "fixed", "a::eager": "pass", **after}, **{"on": NEW, **options})
    [found] = ask(project, "diff")["comparisons"]
    assert found["changes"] and not found["unneeded_workarounds"]


def test_a_verdict_left_from_an_earlier_build_is_named_as_that(project):
    night(project, 3, {"a": "xfail", "a::eager": "pass"}, OLD, stack="old")
    night(project, 2, {"a": "fixed"}, NEW, stack="new")
    night(project, 1, {"a": "error"}, build("4.0"), stack="new")
    table = project.kernrepro("diff", "old", "new").stdout
    assert f"B is from build {NEW.id}" in table and "a::eager" not in table.partition("Not compared")[0]


def test_log_has_only_the_transitions(project):
    verdicts = [
        "pass",
        "pass",
        "fail",
        "xfail",
        "error",
        "xfail",
        "fixed",
        "pass",
        "flaky",
        "pass",
        "flaky",
        "regressed",
    ]
    for day, verdict in enumerate(verdicts):
        night(project, 20 - day, {"a": verdict}, build(f"3.{day}"))
    assert [kind for kind, _ in events(project, "a")] == ["first good", "broken", "fixed", "flaky", "regressed"]
    table = project.kernrepro("log", "a").stdout
    assert "triton 3.5 -> 3.6" in table and "18.2% (2 of 11)" in table


def test_an_edit_of_the_script_is_not_blamed_on_the_build(project):
    night(project, 4, {"a": "xfail"}, OLD)
    night(project, 3, {"a": "fixed"}, OLD, edit="2")
    night(project, 2, {"a": "xfail"}, OLD, edit="2")
    night(project, 1, {"a": "fixed"}, NEW, edit="3")
    assert [cause for _, cause in events(project, "a")] == ["", "script", "neither", "build and script"]
    assert ask(project, "log", "a")["timelines"][0]["first_fixed_build"] is None
    assert "script edited" in project.kernrepro("log", "a").stdout
    assert "script edited" in project.kernrepro("diff").stdout


def test_no_table_says_pass_of_a_stack_that_only_compiles(project):
    night(project, 2, {"a": "xfail"}, build("3.1.0", mode="compile"))
    night(project, 1, {"a": "pass", "new": "pass"}, build("3.2.0", mode="compile"))
    for command in (["status"], ["diff"], ["log", "a"]):
        shown = project.kernrepro(*command).stdout
        assert "compiles" in shown and "pass" not in shown
    assert latest(project)["a[gpu]"] == "pass"
    project.kernrepro("dashboard", "--out=site")
    lists_of_every_verdict = re.compile(r'<details class="legend">.*?</details>|<select.*?</select>', re.DOTALL)
    pages = [lists_of_every_verdict.sub("", page.read_text()) for page in project.path.glob("site/**/*.html")]
    assert any(">compiles<" in page for page in pages) and not any(">pass<" in page for page in pages)


def test_status_lists_skips_only_for_the_reproducers_that_are_named(project):
    night(project, 1, {"ran": "pass", "elsewhere": "skip"})
    shown = project.kernrepro("status").stdout
    assert "ran::default" in shown and "elsewhere" not in shown and "1 skipped case not listed" in shown
    assert "elsewhere::default" in project.kernrepro("status", "elsewhere").stdout
    assert latest(project)["elsewhere[gpu]"] == "skip"


def test_a_stack_that_turns_compile_only_has_fixed_nothing(project):
    night(project, 2, {"a": "xfail"})
    night(project, 1, {"a": "pass"}, build(mode="compile"))
    assert [kind for kind, _ in events(project, "a")] == ["first bad", "first good"]
    assert "different modes" in project.kernrepro("diff").stdout


@pytest.mark.parametrize("command", [["status"], ["diff"], ["log", "*"]])
def test_other_peoples_text_stays_text(project, command):
    text = "\x1b[2J\x07\u202e<img src=x> ![a](b) *c* _d_ `e` | f\n# g @team"
    for days, verdict in ((2, "pass"), (1, "fail")):
        night(project, days, {text: verdict, "b": "error"}, build(sdk=text + verdict), title=text, log=text)
    assert not set(project.kernrepro(*command).stdout) & set("\x1b\x07\u202e")
    printed = project.kernrepro(*command, "--markdown").stdout
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(printed)
    pieces = [child for token in tokens for child in token.children or ()]
    assert "table_open" in {token.type for token in tokens} and {piece.type for piece in pieces} == {"text"}
    assert any("<img src=x> ![a](b) *c* _d_ `e` | f # g @\u200bteam" in piece.content for piece in pieces)


def test_diff_lists_the_cases_that_only_one_side_ran(project):
    many = {f"new{number}": "pass" for number in range(40)}
    night(project, 2, {"both": "pass", "dropped": "pass"}, OLD, stack="old")
    night(project, 1, {"both": "pass", "added": "xfail", **many}, NEW, stack="new")
    [found] = ask(project, "diff", "old", "new")["comparisons"]
    listed = [{result["repro"] for result in found[key]} for key in ("only_in_a", "only_in_b", "clean_only_in_b")]
    assert listed == [{"dropped"}, {"added"}, set(many)]
    table = " ".join(project.kernrepro("diff", "old", "new").stdout.split())
    assert "dropped::default pass not run" in table and all(f"{name}::default not run pass" in table for name in many)

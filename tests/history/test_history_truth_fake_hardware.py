"""No query and no page claims a fix on the word of another card, a wrong clock or a run of first configurations."""

import csv
import json
import random
import re
from urllib.parse import urlsplit

import pytest

from pytest_kernrepro.cli import main
from support.nights import build, night

PASCAL = build(vendor="nvidia", device="GTX 1080", arch="61")
HOPPER = build(vendor="nvidia", device="H100", arch="90")


def compiling(triton="3.1.0", **facts):
    return build(triton, "nvidia", "compile", device="", arch="90", **facts)


class Queries:
    """Runs the commands on a project's results."""

    def __init__(self, project, capsys):
        self.project, self.capsys, self.site = project, capsys, project.path / "site"
        self.published = set()

    def text(self, *args):
        self.exit = main([*map(str, args), f"--matrix={self.project.path}"])
        self.out, self.err = self.capsys.readouterr()
        return self.out

    def json(self, *args):
        return json.loads(self.text(*args, "--json"))

    def status(self):
        return {(r["case"], r["track"]): r["verdict"] for r in self.json("status")["results"]}

    def page(self, name):
        files = set(self.project.path.glob("results/*.jsonl"))
        if files != self.published:
            self.text("dashboard", "--out", self.site)
            self.published = files
        return (self.site / name).read_text(encoding="utf-8")

    def events(self):
        """What `log` and the dashboard say happened, which must be the same."""
        logged = [change for line in self.json("log", "bug")["timelines"] for change in line["changes"]]
        published = json.loads(self.page("changes.json"))["changes"]
        assert all(change in logged for change in published if change["repro"] == "bug")
        return [change["kind"] for change in logged if change["before"]]

    def diffs(self, *args):
        found = self.json("diff", *args)["comparisons"]
        return [c["kind"] for each in found for c in each["changes"]], [
            workaround["case"] for each in found for workaround in each["unneeded_workarounds"]
        ]

    def open_bugs(self, stack="gpu"):
        counted = int(re.search(r"(\d+) open bug", self.page(f"badges/stacks/{stack}.svg"))[1])
        assert ("No bug is open" in self.page("bugs.html")) == (counted == 0)
        return counted


@pytest.fixture
def ask(project, capsys):
    return Queries(project, capsys)


@pytest.mark.parametrize(
    "other",
    [
        HOPPER,
        build(vendor="nvidia", device="GTX 1070", arch="61"),
        build(vendor="nvidia", device="GTX 1080", arch="75"),
    ],
    ids=["another card", "another device of one architecture", "another architecture"],
)
def test_two_cards_under_one_name_are_two_histories(project, ask, other):
    for day in (4, 2):
        night(project, day, {"bug": "xfail", "bug::eager": "pass"}, PASCAL, run_id=f"old-{day}")
        night(project, day - 1, {"bug": "pass", "bug::eager": "pass"}, other, folder=project.path / "far")
    ask.text("merge", project.path / "far")
    assert ask.exit == 0 and "gpu has stood for different hardware" in ask.err
    assert [track for (_, track), verdict in ask.status().items() if verdict == "xfail"] == ["gpu (GTX 1080, arch 61)"]
    assert {result["stack"] for result in ask.json("status", "--device=gpu")["results"]} == {"gpu"}
    assert ask.diffs() == ask.diffs("--since=36h") == ([], [])
    assert ask.events() == [] and ask.open_bugs() == 1
    assert not any(line["first_fixed_build"] for line in ask.json("log", "bug")["timelines"])
    assert "open on 1 of 2 stacks" in ask.page("badges/repros/bug.svg")
    [across] = ask.json("diff", PASCAL.id, other.id)["comparisons"]
    assert [change["cause"] for change in across["changes"]] == ["hardware"] and not across["unneeded_workarounds"]

    night(project, 0, {"bug": "fixed", "bug::eager": "pass"}, build("3.2.0", "nvidia", device="GTX 1080", arch="61"))
    assert ask.diffs() == (["fixed"], ["eager"])
    assert ask.events() == ["fixed"] and ask.open_bugs() == 0


def test_a_card_that_could_not_be_named_once_stays_one_history(project, ask):
    night(project, 2, {"bug": "xfail"}, PASCAL)
    night(project, 1, {"bug": "xfail"}, build(vendor="nvidia", device=None, arch="61"))
    assert ask.status() == {("default", "gpu"): "xfail"} and not ask.err


@pytest.mark.parametrize(("days_ahead", "earlier"), [(400, False), (0.01, True)])
def test_a_clock_in_the_future_hides_no_regression(project, ask, days_ahead, earlier):
    if earlier:
        night(project, 2, {"bug": "pass", "bug::eager": "pass"}, build("1.1"))
    ahead = night(project, -days_ahead, {"bug": "pass", "bug::eager": "pass", "other": "pass"}, build("1.1"))
    night(project, 0.1, {"bug": "regressed", "bug::eager": "pass"}, build("1.2"))
    results = {(r["repro"], r["case"]): (r["verdict"], r["misdated"]) for r in ask.json("status")["results"]}
    assert results["bug", "default"] == ("regressed", False) and results["other", "default"] == ("pass", True)
    assert ahead.path.name in ask.err and "dated in the future" in ask.text("status")
    assert ask.diffs() == (["regressed"], []) and ask.exit == 1
    assert "fixed" not in ask.diffs("--since=1d")[0]
    assert ask.events() == ["regressed"] and ask.open_bugs() == 1


def test_a_failure_from_the_future_does_not_make_an_older_pass_a_fix(project, ask):
    night(project, 1, {"bug": "pass", "bug::eager": "pass"}, build("1.1"))
    night(project, -30, {"bug": "regressed", "bug::eager": "pass"}, build("1.2"))
    assert ask.diffs() == ([], []) and ask.events() == []
    assert "dated in the future" in ask.page("index.html")


@pytest.mark.parametrize(("failure", "clean"), [("xfail", "skip"), ("fail", "pass"), ("regressed", "fixed")])
def test_first_configurations_replace_no_failure_of_all(project, ask, failure, clean):
    night(project, 3, {"bug": failure, "bug::eager": "pass"}, compiling())
    night(project, 2, {"bug": clean, "bug::eager": "pass"}, compiling(), configs="first")
    night(project, 1, {"bug": clean, "bug::eager": "pass"}, compiling("3.2.0"), configs="first")
    assert ask.status()["default", "gpu"] == failure and "compiles, first config" in ask.text("status")
    assert ask.diffs() == ask.diffs("--since=60h") == ask.diffs(compiling().id, compiling("3.2.0").id) == ([], [])
    assert ask.events() == [] and ask.open_bugs() == 1
    assert "first config" in ask.page("repros/bug.html") and "first config" in ask.page("badges/stacks/gpu.svg")

    night(project, 0, {"bug": "fixed", "bug::eager": "pass"}, compiling("3.2.0"))
    assert ask.diffs() == (["fixed"], ["eager"]) and ask.events() == ["fixed"] and ask.open_bugs() == 0


def test_whatever_first_configurations_give_a_failure_of_all_stays_open(project, ask):
    chance = random.Random(13)
    last_full = {}
    for day in range(12):
        configs = chance.choice(["all", "first"])
        verdicts = {f"bug::{n}": chance.choice(["xfail", "fail", "pass", "error"]) for n in range(60)}
        verdicts = {name: chance.choice([v, v, "skip"]) if configs == "first" else v for name, v in verdicts.items()}
        night(project, 12 - day, verdicts, compiling(f"3.{day}"), configs=configs)
        last_full.update({name[5:]: v for name, v in verdicts.items() if configs == "all" and v != "error"})
        shown = ask.status()
        for case in (case for case, verdict in last_full.items() if verdict != "pass"):
            assert shown[case, "gpu"] in ("xfail", "fail"), (day, case)
        if day:
            changes = ask.json("diff")["comparisons"][0]["changes"]
            assert configs == "all" or "fixed" not in {change["kind"] for change in changes}
    changes = [change for line in ask.json("log", "bug")["timelines"] for change in line["changes"]]
    assert {change["after"]["configs"] for change in changes if change["kind"] == "fixed"} == {"all"}


def test_properties_and_the_failing_kernel_are_shown(project, ask):
    small = compiling(properties={"shared_memory_per_block": "65536"})
    night(project, 2, {"bug": "pass"}, compiling())
    night(project, 1, {"bug": "fail"}, small, kernel={"kernel": "scan<T>", "config": "BLOCK=64, num_warps=4"})
    for command in (["status"], ["diff"], ["log", "bug"]):
        assert "scan<T>(BLOCK=64, num_warps=4)" in ask.text(*command) and "shared_memory_per_block" in ask.out
    [result] = ask.json("status")["results"]
    assert (result["kernel"], result["properties"]) == ("scan<T>", small.properties)
    for name in ("repros/bug.html", f"builds/{small.id}.html"):
        page = ask.page(name)
        assert "scan&lt;T&gt;" in page and "BLOCK=64" in page and "shared_memory_per_block=65536" in page
    for name in ("status.csv", "changes.csv"):
        assert "BLOCK=64, num_warps=4" in [row["config"] for row in csv.DictReader(ask.page(name).splitlines())]


def test_any_test_id_is_a_case_name(project, ask):
    chance = random.Random(7)
    pieces = [
        "::",
        "/",
        "../",
        "*",
        "[",
        "]",
        "<b>",
        '"',
        "'",
        "#",
        "|",
        " ",
        "%41",
        "\\",
        "`",
        "é",
        "核",
        "@",
        "\x1b[2J",
    ]
    names = {f"test_x[{''.join(chance.choices(pieces, k=4))}]" for _ in range(40)}
    names |= {"TestNorm::test_half", "TestNorm::test_full[4-64]", f"test_long[{'9' * 400}]", "test_x[\udc80]"}
    night(project, 2, {f"bug::{name}": "xfail" for name in names})
    night(project, 1, {f"bug::{name}": "fixed" for name in names}, build("3.2.0"))
    assert {case for case, _ in ask.status()} == names and len(ask.diffs()[0]) == len(names)
    for name in sorted(names)[::4]:
        assert [line["case"] for line in ask.json("log", f"bug::{name}")["timelines"]] == [name]
    assert len(ask.json("log", "bug::TestNorm")["timelines"]) == 2
    for command in (["status"], ["diff"], ["log", "bug"]):
        assert "\x1b" not in ask.text(*command) and "TestNorm::test_full[4-64]" in ask.out
        assert "<b>" not in ask.text(*command, "--markdown") and ask.exit == 0
    page = ask.page("repros/bug.html")
    anchors = {urlsplit(link).fragment for link in re.findall(r'href="([^"]*@[^"]*)"', page)}
    assert len(anchors) == len(names) and anchors <= set(re.findall(r'id="([^"]*)"', page))
    assert "<b>" not in re.sub(r"<b>[^<]*</b>", "", page) and "\x1b" not in page
    assert all(re.fullmatch(r"[\w.+-]+", path.name, re.ASCII) for path in ask.site.rglob("*"))

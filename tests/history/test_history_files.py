"""The results folder under damage, copying, shards, full disks and several writers."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_kernrepro.cli import main
from pytest_kernrepro.history import folder, texts
from pytest_kernrepro.history.latest import cells, good_and_bad
from support.nights import ask, build, latest, night
from support.project import Project

WRITE = """
import resource, signal, sys
from pathlib import Path
from pytest_kernrepro.history.writer import RunWriter
from pytest_kernrepro.model import KernreproError, Observation, Result
writer = RunWriter(Path("results"), run_id="same")
def add(n):
    seen = Observation(log=f"{n} " * 99)
    writer.add(Result(f"r{n}", "default", sys.argv[1], None, "fail", observation=seen), None, None)
"""


def without_root_powers():
    """The start of a command for which file permissions hold."""
    if os.geteuid():
        return []
    drop = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    if not shutil.which("setpriv") or subprocess.run([*drop, "true"]).returncode:
        pytest.skip("root cannot give up its right to write anywhere")
    return drop


def test_a_torn_last_line_is_passed_over_in_silence(project):
    path = night(project, 1, {"a": "pass", "b": "fail"}, ending=None).path
    path.write_bytes(path.read_bytes()[:-20])
    status = ask(project, "status")
    assert [r["repro"] for r in status["results"]] == ["a"]
    assert not status["problems"] and not status["stacks"][0]["run"]["whole"]


def test_damaged_duplicated_and_newer_files_are_named_and_the_rest_load(project):
    good, hurt, newer = (
        night(project, 1, {name: "pass", f"{name}2": "fail"}).path for name in ("good", "hurt", "newer")
    )
    hurt.write_text(hurt.read_text().replace('"verdict": "fail"', '"verdict": ["fail"]'))
    newer.write_text(newer.read_text().replace('"format": 1', '"format": 2'))
    shutil.copy(good, good.with_name("a much longer name for a copy of it.jsonl"))
    good.with_name("noise.jsonl").write_bytes(bytes(range(256)) * 9)
    for _ in ("scanned", "from the index"):
        done = project.kernrepro("status", "--json")
        assert [r["repro"] for r in json.loads(done.stdout)["results"]] == ["good", "good2", "hurt"]
        assert f"{hurt.name}: damaged, 1 line left out (line 7: `verdict` cannot be ['fail'])" in done.stderr
        assert f"{newer.name}: format 2 is newer" in done.stderr
        assert f"copy of it.jsonl: a duplicate of {good.name}" in done.stderr
        assert "noise.jsonl: damaged" in done.stderr
    assert ask(project, "log", "good")["timelines"][0]["observed"] == 1


@pytest.mark.parametrize("kind", ["resutl", "end"])
def test_a_result_with_a_damaged_type_is_named_and_its_run_is_not_whole(project, kind):
    path = night(project, 1, {"a": "fail", "b": "pass"}).path
    path.write_text(path.read_text().replace('"type": "result"', f'"type": "{kind}"', 1))
    status = ask(project, "status")
    assert f"it is a result, but its `type` is '{kind}'" in str(status["problems"])
    assert [r["repro"] for r in status["results"]] == ["b"] and not status["stacks"][0]["run"]["whole"]


@pytest.mark.parametrize("encoding, end", [("utf-8-sig", "\n"), ("utf-16", "\r\n"), ("gbk", "\r\n"), ("utf-8", "\r")])
def test_a_file_that_was_saved_again_reads_the_same(project, encoding, end):
    path = night(project, 1, {"内核/归约": "xfail", "b": "error"}, log="设备已掉线,请检查驱动").path
    rewritten = [json.dumps(json.loads(line), ensure_ascii=False) for line in path.read_text().splitlines()]
    path.write_bytes(end.join([*rewritten, "", ""]).encode(encoding))
    status = ask(project, "status")
    assert [(r["repro"], r["reason"]) for r in status["results"]] == [("b", "设备已掉线,请检查驱动"), ("内核/归约", "")]
    assert not status["problems"]


def test_a_lone_file_and_a_minimal_line_load(project):
    path = night(project, 1, {"a": "xfail"}).path
    shutil.rmtree(path.with_name("texts"))
    minimal = {"type": "result", "repro": "b", "case": "kernel", "stack": "cpu", "build": "abc", "verdict": "pass"}
    project.write("results/theirs.jsonl", f'{{"type": "run", "format": 1}}\n{{"type": "new"}}\n{json.dumps(minimal)}\n')
    assert latest(project) == {"a[gpu]": "xfail", "b[cpu]": "pass"}
    done = project.kernrepro("dashboard")
    assert (done.returncode, done.stderr) == (0, "")
    assert "The log is not in the results folder" in (project.path / "site/repros/a.html").read_text(encoding="utf-8")


def test_the_index_never_changes_an_answer(project):
    index = project.path / "results" / ".cache" / "index"
    first = night(project, 2, {"a": "fail"}).path
    assert latest(project) == {"a[gpu]": "fail"}
    outdated, stamp = index.read_bytes(), first.stat()
    first.write_text(first.read_text().replace('"fail"', '"skip"'))
    os.utime(first, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert latest(project) == {"a[gpu]": "skip"}
    second = night(project, 1, {"a": "pass"}).path
    night(project, 3, {"a": "xfail"})
    for content in (outdated, outdated[:-3], outdated.replace(b"gpu", b"tpu"), b""):
        index.write_bytes(content)
        assert latest(project) == {"a[gpu]": "pass"}
    second.unlink()
    assert latest(project) == {"a[gpu]": "skip"}


def test_a_read_only_folder_answers_queries_and_refuses_a_run(project):
    night(project, 1, {"a": "pass"})
    project.repro("a", "open('/dev/null')")
    (project.path / "results").chmod(0o555)
    command = [*without_root_powers(), sys.executable, "-m", "pytest_kernrepro"]
    assert "a::default" in project.run(*command, "status").stdout
    assert not (project.path / "results" / ".cache").exists()
    done = project.run(*command, "run", "--device=cpu")
    assert done.returncode and "cannot write results to" in done.stdout + done.stderr


def test_a_full_disk_is_a_clear_error_and_costs_no_finished_result(project):
    script = f"""{WRITE}
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
add(0)
resource.setrlimit(resource.RLIMIT_FSIZE, (writer.path.stat().st_size + 50, resource.RLIM_INFINITY))
try:
    add(1)
except KernreproError as error:
    print(error)
resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
add(2)
writer.close(True)
"""
    assert "cannot write results to results: File too large" in project.run(sys.executable, "-c", script, "gpu").stdout
    status = ask(project, "status")
    assert [r["repro"] for r in status["results"]] == ["r0", "r2"]
    assert not status["problems"] and status["stacks"][0]["run"]["gaps"] == "did not finish"


def test_runs_that_write_at_once_lose_nothing(project):
    script = f"{WRITE}\ninput()\nfor n in range(200): add(n)\nwriter.close(True)"
    writers = [
        subprocess.Popen([sys.executable, "-c", script, s], cwd=project.path, stdin=subprocess.PIPE) for s in "ab"
    ]
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.close()
    folder.load(project.path / "results")
    assert [writer.wait() for writer in writers] == [0, 0]
    history = folder.load(project.path / "results")
    logs = [history.result(cell.ref).observation.log for cell in cells(history)]
    assert sorted(logs) == sorted([f"{n} " * 99 for n in range(200)] * 2) and not history.problems


@pytest.mark.parametrize(
    "one, other, alike",
    [
        ("#3 0x00007f3a12345678 abort", "#3 0x00007f99aaaa5678 abort", True),
        ("ptxas /tmp/tmpa1b2c3d4.ptx, line 9", "ptxas /tmp/tmp_9z8y7x6.ptx, line 9", True),
        ("F1225 07:22:06.123456   811 llvm.cc:12] no", "F0101 23:00:01.000001 92811 llvm.cc:12] no", True),
        ("got 0x7fc00000", "got 0x7f800000", False),
        ("got 0x3ff0000000000000", "got 0x7ff8000000000000", False),
        ("ptxas /tmp/tmpa1b2c3d4.ptx, line 9", "ptxas /tmp/tmpa1b2c3d4.ptx, line 10", False),
    ],
)
def test_which_logs_share_a_file(one, other, alike):
    assert (texts.log_name(one) == texts.log_name(other)) == alike


def test_a_shared_log_says_so(project):
    for days, verdict, address in ((3, "xfail", "7f0000001000"), (2, "xfail", "7f0000002000"), (1, "fixed", "")):
        night(project, days, {"a": verdict}, build(f"3.{days}"), log=f"#0 0x{address} in abort\n" * 9)
    history = folder.load(project.path / "results")
    _, bad = good_and_bad(history, "a", "default")
    assert [history.log_note(point)[:9] for point in bad] == ["", "Addresses"]


@pytest.mark.parametrize("run_id", ["job-7", None])
def test_shards_are_one_run_and_the_missing_ones_are_named(project, run_id):
    def shard(number, **options):
        night(
            project,
            1,
            {f"r{number}": "xfail"},
            folder=project.path / f"node{number}",
            run_id=run_id,
            shard=(number, 3),
            **options,
        )
        return f"node{number}"

    done = project.kernrepro("merge", shard(1), shard(3, ending=None))
    assert done.returncode == 1 and "shard 2/3 missing; shard 3/3 did not finish" in done.stdout
    assert "shard 2/3 missing" in project.kernrepro("status").stdout
    project.kernrepro("dashboard")
    assert "shard 2/3 missing" in (project.path / "site" / "index.html").read_text(encoding="utf-8")
    if run_id:  # only an id can tell a second try from the next run
        shutil.copytree(project.path / shard(2), project.path / "results" / "downloaded")
        [run] = ask(project, "merge", "node1", shard(3))["runs"]
        assert run["whole"] and len(latest(project)) == 3
        assert ask(project, "merge", "--run", run_id)["runs"] == [run]


def test_merge_keeps_what_it_can_and_overwrites_no_other_run(project):
    for name in ("one", "two"):
        path = night(
            project, 1, {name: "xfail"}, folder=project.path / name, ending={"whole": False, "finished": True}
        ).path
        path.rename(path.with_name("run.jsonl"))
    assert "selected cases only" in project.kernrepro("merge", "one").stdout
    done = project.kernrepro("merge", "one", "two/run.jsonl", "dead")
    assert done.returncode == 1 and "dead: it holds no result file" in done.stderr
    assert ask(project, "merge", "one", "two")["problems"] == []
    history = folder.load(project.path / "results")
    assert [history.source(cell.ref)[-7:] for cell in cells(history)] == ["'one')\n", "'two')\n"]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("mangled"))
    night(project, 2, {"a": "xfail", "a::eager": "pass", "b": "pass"}, build("3.0"))
    path = night(project, 1, {"a": "fixed", "a::eager": "pass", "b": "fail"}, shard=(1, 1)).path
    return path, path.read_text()


def places(value, path=()):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield (*path, key)
        yield from places(value[key], (*path, key))


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters(), max_size=5)
    | st.sampled_from(["../x", "\ud800", "9999-12-31"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["log", "x"]), inner),
    max_leaves=3,
)


@pytest.mark.heavy
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_no_mangling_of_one_file_stops_a_query(sound, data):
    path, text = sound
    lines = [json.loads(line) for line in text.splitlines()]
    for _ in range(data.draw(st.integers(1, 4))):
        *parents, key = data.draw(st.sampled_from(list(places(lines))))
        target = lines
        for step in parents:
            target = target[step]
        target[key] = data.draw(VALUES)
    content = "\n".join(map(json.dumps, lines)).encode()
    cut = data.draw(st.integers(0, len(content)))
    path.write_bytes(content[:cut] + data.draw(st.binary(max_size=3)) + content[cut:])
    site = ["dashboard", f"--out={path.parent.parent}/site"]
    for command in (["status"], ["diff", "--json"], ["log", "a", "--markdown"], site):
        assert main([*command, f"--results={path.parent}"]) in ((0, 1) if "diff" in command else (0,))

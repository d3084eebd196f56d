"""A suite's tests share a process, and yet each verdict is about its own test. The toy tests here need no compiler."""

import re
import signal
import subprocess
import sys
import time

import pytest

from support.far_sides import program
from support.suites import NO_PLUGINS, Suite

TROUBLE = """
import os, time
import pytest

SPOILED = []

def test_first_fails_once(runs): assert runs > 1
def test_a(): pass
def test_aborts(): os.abort()
def test_b(): pass
def test_spoils(): SPOILED.append(1)
def test_victim(): assert not SPOILED
def test_c(): assert not SPOILED
def test_comes_and_goes(runs): assert runs == 2
def test_d(): pass

@pytest.mark.parametrize("n", [1, 2, 3])
def test_red(n): raise RuntimeError(f"cannot lower {n}")

def test_e(): pass
def test_leaves(): os._exit(0)
def test_stops_pytest(): pytest.exit("enough")
def test_f(): pass
"""


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    suite = Suite(tmp_path_factory.mktemp("troubled"))
    suite.write("tests/test_trouble.py", TROUBLE)
    return suite, suite.go()


def test_trouble_costs_only_the_test_that_has_it(troubled):
    _, verdicts = troubled
    assert {case: verdict for case, verdict in verdicts.items() if verdict != "pass"} == {
        "test_first_fails_once": "flaky",
        "test_aborts": "fail",
        "test_comes_and_goes": "flaky",
        **{f"test_red[{n}]": "fail" for n in (1, 2, 3)},
        "test_leaves": "error",
        "test_stops_pytest": "error",
    }
    assert len(verdicts) == 16


def test_a_test_that_fails_only_after_others_passes_with_a_note(troubled):
    suite, _ = troubled
    assert len(set(suite.processes("test_victim"))) == 4
    assert "passed alone 3 times" in suite.reason("test_victim")
    assert "test_victim[cpu]: it passed alone" in suite.done.stdout
    assert len(suite.processes("test_c")) == 1


def test_a_red_test_costs_one_more_process_and_not_the_shared_one(troubled):
    suite, _ = troubled
    [shared] = suite.processes("test_d")
    assert suite.processes("test_e") == [shared]
    lone = [suite.processes(f"test_red[{n}]") for n in (1, 2, 3)]
    assert [first for first, _ in lone] == [shared] * 3
    assert len({second for _, second in lone} - {shared}) == 3


def here_or_sent(path, is_sent):
    launcher = f"launcher: {program('bwrap')} --dev-bind / / --tmpfs {path}/tests" if is_sent else ""
    return Suite(path, f"cpu: {{vendor: cpu, python: {sys.executable}, {NO_PLUGINS}, {launcher}}}")


@pytest.mark.parametrize("is_sent", [False, pytest.param(True, marks=pytest.mark.heavy)])
def test_files_share_a_process_and_fixtures_and_a_broken_file_is_one_result(tmp_path, is_sent):
    suite = here_or_sent(tmp_path, is_sent)
    suite.write("tests/a/test_aborts.py", "import os\nos.abort()\ndef test_never(): pass\n")
    suite.write("tests/b/conftest.py", "import pytest\n@pytest.fixture\ndef size(): return 4\n")
    suite.write("tests/b/test_one.py", "def test_one(server, size): pass\n")
    suite.write("tests/b/test_two.py", "def test_two(server, size): assert size == 4\n")
    suite.write("tests/test_three.py", "def test_three(server): pass  # `input` names no device\n")
    assert suite.go() == {"default": "fail", "test_one": "pass", "test_two": "pass", "test_three": "pass"}
    [process] = suite.processes("up")
    assert [suite.processes(word) for word in ("test_one", "test_two", "test_three", "down")] == [[process]] * 4


@pytest.mark.heavy
@pytest.mark.parametrize(
    "also, imports", [("", 4), ("threading.Timer(0.5, int).start()", 10)], ids=["safe", "a thread"]
)
def test_red_tests_are_forked_from_one_import_where_that_is_safe(tmp_path, also, imports):
    suite = Suite(tmp_path)
    source = f"""
        import pathlib, random, tempfile, threading
        import conftest, pytest

        conftest.tell("import")
        random.seed(1)
        SEEN, FOLDER = [], pathlib.Path(tempfile.mkdtemp())

        @pytest.mark.parametrize("n", range(8))
        def test_red(n):
            SEEN.append(n)
            conftest.tell(f"{{len(SEEN)}}-{{FOLDER.is_dir()}}-{{random.random():.2f}}")
            raise RuntimeError(f"cannot lower {{n}}")

        {also}
    """
    suite.write("tests/test_red.py", source)
    assert set(suite.go().values()) == {"fail"}
    assert [result["observation"]["message"] for result in suite.results()] == [f"cannot lower {n}" for n in range(8)]
    assert len(set(suite.processes("1-True-0.13"))) == 9
    # The shared process, a new interpreter, the first fork, and then the parent of the others.
    assert len(suite.processes("import")) == imports


@pytest.mark.heavy
@pytest.mark.parametrize("is_sent", [False, True])
def test_aborts_do_not_each_cost_an_import_of_the_file(tmp_path, is_sent):
    suite = here_or_sent(tmp_path, is_sent)
    suite.write("tests/late.py", "ODD = 1\n")
    source = """
        import os, conftest, pytest
        conftest.tell("import")

        @pytest.mark.parametrize("n", range(16))
        def test_it(n):
            import late
            assert n % 2 == late.ODD or os.abort()
    """
    suite.write("tests/test_aborts.py", source)
    assert list(suite.go().values()) == ["fail", "pass"] * 8
    assert len(suite.processes("import")) == 6  # as for other red tests, and twice more for the shared process
    assert "in test_it" in suite.done.stdout
    assert "pytest_pyfunc_call" not in suite.done.stdout


@pytest.mark.heavy
def test_an_own_xfail_is_not_run_again_though_its_text_blames_the_machine(tmp_path):
    suite = Suite(tmp_path)
    source = "import pytest\n@pytest.mark.xfail\ndef test_it(): raise OSError('No space left on device')\n"
    suite.write("tests/test_marked.py", source)
    assert suite.go() == {"test_it": "xfail"}
    assert len(suite.processes("test_it")) == 1


@pytest.mark.heavy
def test_files_with_one_name_and_a_hang(tmp_path):
    suite = Suite(tmp_path)
    suite.write("tests/a/test_same.py", "import time\ndef test_a(): pass\ndef test_hangs(): time.sleep(999)\n")
    suite.write("tests/b/test_same.py", "def test_b(): pass\n")
    assert suite.go("tests", "--timeout=2") == {"test_a": "pass", "test_hangs": "fail", "test_b": "pass"}
    assert len(suite.processes("test_b")) == 1


@pytest.mark.heavy
@pytest.mark.parametrize("order, verdicts", [(1, ["pass", "error"]), (-1, ["pass", "fail"])])
def test_a_crash_at_exit_is_not_lost(tmp_path, order, verdicts):
    suite = Suite(tmp_path)
    tests = ["def test_crashes(): atexit.register(os.abort)\n", "def test_other(): pass\n"]
    suite.write("tests/test_exit.py", "import atexit, os\n" + "".join(tests[::order]))
    assert list(suite.go().values()) == verdicts
    assert "SIGABRT" in suite.done.stdout


@pytest.mark.heavy
def test_isolation_gives_each_test_its_own_process(tmp_path):
    suite = Suite(tmp_path)
    suite.write("tests/test_two.py", "def test_a(): pass\ndef test_b(): pass\n")
    suite.go("tests", "--kernrepro-isolation=process")
    assert suite.processes("test_a") != suite.processes("test_b")


SELECTED = """
import os, pytest

@pytest.mark.parametrize("size", os.environ["SIZES"].split())
def test_size(size): assert size != "3"

@pytest.mark.slow
def test_slow(): pass

if os.environ["SIZES"] == "2 3":
    def test_only_there(): pass
"""


@pytest.mark.heavy
@pytest.mark.parametrize(
    "options, right",
    [
        (["-k", "only_there"], "test_only_there[b]"),
        (["-m", "slow"], "test_slow[a] test_slow[b]"),
        (["-x", "-k", "size or only"], "test_size[1][a] test_size[2][a] test_size[2][b] test_size[3][b]"),
        (["--lf"], "test_size[3][b]"),
        (["--deselect", "tests/test_some.py::test_s"], "test_only_there[b]"),
        (["tests/test_some.py::test_size[3]", "tests/test_some.py::test_slow[a]"], "test_size[3][b] test_slow[a]"),
        (["-n2", "-k", "size"], "test_size[1][a] test_size[2][a] test_size[2][b] test_size[3][b]"),
    ],
)
def test_selection_among_tests_that_differ_between_stacks(tmp_path, options, right):
    suite = Suite(tmp_path, "a: {vendor: cpu, env: {SIZES: '1 2'}}\nb: {vendor: cpu, env: {SIZES: '2 3'}}")
    suite.write("tests/test_some.py", SELECTED)
    suite.write("tests/test_more.py", "def test_more(): pass\n")
    if options == ["--lf"]:
        suite.go(device="a,b")
    paths = [] if options[0].startswith("tests") else ["tests"]
    suite.go(*paths, *options, "--deselect=tests/test_more.py", device="a,b")
    assert sorted(name.partition("::")[2] for name in suite.verdicts()) == right.split()


@pytest.mark.heavy
def test_a_killed_run_keeps_what_it_finished_and_leaves_no_process(tmp_path):
    suite = Suite(tmp_path)
    suite.write("tests/test_long.py", "import time\ndef test_a(): pass\ndef test_b(): time.sleep(999)\n")
    command = [sys.executable, "-m", "pytest_kernrepro", "run", "tests", "--device=cpu"]
    with subprocess.Popen(command, cwd=tmp_path, env=suite.env) as run:
        while run.poll() is None and not ((tmp_path / "diary").exists() and suite.processes("test_b")):
            time.sleep(0.1)
        run.send_signal(signal.SIGKILL)
    assert [row["verdict"] for row in suite.results()] == ["pass"]
    process = tmp_path / f"/proc/{suite.processes('test_b')[0]}"
    deadline = time.monotonic() + 20
    while process.exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not process.exists()


@pytest.mark.heavy
def test_shards_history_and_diff_know_each_test(tmp_path):
    suite = Suite(tmp_path)
    source = "import os, pytest\n@pytest.mark.parametrize('n', 'abcde')\ndef test_it(n): assert n != os.getenv('BAD')\n"
    suite.write("tests/test_some.py", source)
    shards = [suite.go("tests", f"--kernrepro-shard={k}/2", "--kernrepro-run-id=first") for k in (1, 2)]
    assert sorted([*shards[0], *shards[1]]) == [f"test_it[{n}]" for n in "abcde"]
    assert suite.kernrepro("merge", "--run", "first").returncode == 0
    suite.env["BAD"] = "c"
    assert suite.go("tests/test_some.py::test_it")["test_it[c]"] == "fail"
    changes = suite.kernrepro("diff").stdout
    assert re.search(r"test_some::test_it\[c\] +pass +fail", changes)
    assert "test_it[b]" not in changes
    assert re.search(r"test_it\[c\].* fail", suite.kernrepro("log", "tests/test_some.py").stdout)

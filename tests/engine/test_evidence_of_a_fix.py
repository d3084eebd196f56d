"""`fixed` and `pass` need evidence. Each table of scripts runs in one pytest process, on a toy compiler."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from support.project import Project

BROKEN = """
import os, time
def build(size=0): os.abort()
def fuse(*args): raise RuntimeError("cannot fuse")
def add(a, b): return a + b + 1
def link(): time.sleep(600)
init = os.abort
def reject(): os.abort()
"""
CURED = """
def build(size=0): pass
def fuse(*args): pass
def add(a, b): return a + b
def link(): pass
def init(): pass
def reject(): raise ValueError("this is not supported")
"""
COMMON = """
__version__ = "1"
def device_count(): return int(__import__("os").environ.get("CARDS", 1))
def prepare(): pass
def dump(): pass
def other(): raise RuntimeError("operands alias")
def compare(a, b): assert a == b, "they differ"
def assert_equal(a, b): assert a == b, "they differ"
"""
ABORT = "signal = 'SIGABRT'"
FUSE = "raises = 'RuntimeError'\nmatch = 'cannot fuse'"
FUSE_TEXT = "match = 'cannot fuse'"
SUM = "match = 'wrong sum'"
ASSERTS = "raises = 'AssertionError'"
EXITS = "exit = 1"
WRONG = "acmecc.add(1, 1) != 2"
CHILD = "[sys.executable, '-c', 'import acmecc; acmecc.{}']"
QUIET = "class Quiet:\n    def __enter__(self): pass\n    def __exit__(self, *error): return True\nwith Quiet():\n    "
MODULES = (
    "asyncio atexit concurrent.futures contextlib doctest io logging multiprocessing os subprocess sys threading "
    "traceback warnings acmecc"
)

#: Scripts that never reach their trigger: the signature, and the script.
UNREACHED = {
    "uncalled": (ABORT, "def check(): acmecc.build()"),
    "uncalled_and_prints": (ABORT, "def check(): acmecc.build()\nprint(acmecc.__version__)"),
    "only_a_class": (ABORT, "class Check:\n    def run(self): acmecc.build()\nCheck()"),
    "branch": (ABORT, "if acmecc.device_count() > 1:\n    acmecc.build()"),
    "branch_on_one_line": (ABORT, "if acmecc.device_count() > 1: acmecc.build()"),
    "conditional_expression": (ABORT, "acmecc.build() if acmecc.device_count() > 1 else None"),
    "short_circuit": (ABORT, "acmecc.device_count() > 1 and acmecc.build()"),
    "early_exit": (ABORT, "if acmecc.device_count() < 2:\n    sys.exit(0)\nacmecc.build()"),
    "early_return": (
        ABORT,
        "def main():\n    if acmecc.device_count() < 2:\n        return\n    acmecc.build()\nmain()",
    ),
    "empty_loop": (ABORT, "for size in range(1, acmecc.device_count()):\n    acmecc.build(size)"),
    "alias": (ABORT, "from acmecc import build as make\nif acmecc.device_count() > 1:\n    make()"),
    "sibling": (ABORT, "import _steps\n_steps.run()"),
    "check_not_made": (SUM, f"acmecc.prepare()\nif acmecc.device_count() > 1:\n    assert not {WRONG}, 'wrong sum'"),
    "coroutine": (ABORT, "async def main(): acmecc.build()\nmain()"),
    "generator": (ABORT, "(acmecc.build(size) for size in (1, 2))"),
    "timer": (ABORT, "t = threading.Timer(60, acmecc.build)\nt.daemon = True\nt.start()"),
    "exit_after_warmup": (ABORT, "acmecc.prepare()\nif acmecc.device_count() < 2: sys.exit(0)\nacmecc.build()"),
    "exit_in_helper": (
        ABORT,
        "def skip():\n    raise SystemExit\ndef run(): acmecc.build()\n"
        "acmecc.prepare()\nif acmecc.device_count() < 2:\n    skip()\nrun()",
    ),
    "import_after_warmup": (
        ABORT,
        "acmecc.prepare()\ntry:\n    import absent\n    acmecc.build()\nexcept ImportError:\n    pass",
    ),
}
#: Those that do other work, so that only the history of a machine with two cards tells.
UNREACHED_BY_HISTORY = {
    "after_other_work": (ABORT, "acmecc.prepare()\nif acmecc.device_count() > 1: acmecc.build()"),
    "second_call": (
        ASSERTS,
        "def run(most):\n    assert acmecc.add(1, 1) <= most\nrun(3)\nif acmecc.device_count() > 1:\n    run(2)",
    ),
    "in_native_code": (ABORT, "acmecc.prepare()\nif acmecc.device_count() > 1:\n    acmecc.init()"),
    "check_skipped": (ASSERTS, "y = acmecc.add(1, 1)\nif acmecc.device_count() > 1:\n    assert y == 2"),
    "exit_skipped": (EXITS, f"acmecc.prepare()\nif acmecc.device_count() > 1:\n    if {WRONG}:\n        sys.exit(1)"),
}
#: Scripts that reach it and exit with 0: the verdict on the broken release, the signature, and the script.
LOST = {
    "printed": ("xfail", SUM, f"print('wrong sum' if {WRONG} else 'ok')"),
    "logged": ("xfail", SUM, f"if {WRONG}:\n    logging.error('wrong sum')"),
    "warned": ("xfail", SUM, f"if {WRONG}:\n    warnings.warn('wrong sum')"),
    "log_not_shown": ("error", SUM, f"if {WRONG}:\n    logging.info('wrong sum')"),
    "redirected": (
        "error",
        SUM,
        f"with contextlib.redirect_stdout(io.StringIO()):\n    print('wrong sum' if {WRONG} else 'ok')",
    ),
    "status_dropped": ("error", EXITS, f"def main():\n    if {WRONG}:\n        return 1\n    return 0\nmain()"),
    "prints_traceback": ("changed", FUSE, "try:\n    acmecc.fuse()\nexcept Exception:\n    traceback.print_exc()"),
    "traceback_text": ("xfail", FUSE_TEXT, "try:\n    acmecc.fuse()\nexcept Exception:\n    traceback.print_exc()"),
    "swallowed": ("error", FUSE, "try:\n    acmecc.fuse()\nexcept Exception:\n    pass"),
    "suppressed": ("error", FUSE, "def run(): acmecc.fuse()\nwith contextlib.suppress(RuntimeError):\n    run()"),
    "with_swallows": ("error", FUSE, f"{QUIET}acmecc.fuse()"),
    "doctest_dropped": (
        "xfail",
        f"{EXITS}\nmatch = 'Failed example'",
        "def add():\n    '>>> acmecc.add(1, 1)\\n2'\ndoctest.testmod()",
    ),
    "finally_returns": (
        "error",
        FUSE,
        "def run():\n    try:\n        acmecc.fuse()\n    finally:\n        return\nrun()",
    ),
    "own_assert": ("error", ASSERTS, f"try:\n    assert not {WRONG}\nexcept AssertionError:\n    print('hm')"),
    "thread": ("changed", FUSE, "t = threading.Thread(target=acmecc.fuse)\nt.start()\nt.join()"),
    "exit_in_thread": ("error", EXITS, f"threading.Thread(target=lambda: sys.exit(int({WRONG}))).start()"),
    "future": ("error", FUSE, "with concurrent.futures.ThreadPoolExecutor() as pool:\n    pool.submit(acmecc.fuse)"),
    "pool": ("error", FUSE, "with multiprocessing.Pool(1) as pool:\n    pool.apply_async(acmecc.fuse).wait()"),
    "task": (
        "error",
        FUSE,
        "async def run(): acmecc.fuse()\nasync def main(): await asyncio.gather(run(), return_exceptions=True)\n"
        "asyncio.run(main())",
    ),
    "exit_handler": ("changed", FUSE, "atexit.register(acmecc.fuse)"),
    "exit_overruled": ("error", EXITS, f"atexit.register(os._exit, 0)\nsys.exit(int({WRONG}))"),
    "exit_in_finally": ("error", FUSE, "try:\n    acmecc.fuse()\nfinally:\n    os._exit(0)"),
    "status_256": ("error", EXITS, f"sys.exit(256 * ({WRONG}))"),
    "process": ("error", ABORT, "p = multiprocessing.Process(target=acmecc.build)\np.start()\np.join()"),
    "fork": ("error", ABORT, "if not os.fork():\n    acmecc.build()\n    os._exit(0)\nos.wait()"),
    "child": ("error", ABORT, f"subprocess.run({CHILD.format('build()')})"),
    "captured": ("error", FUSE, f"subprocess.run({CHILD.format('fuse()')}, capture_output=True)"),
    "shell": ("error", ABORT, "os.system(sys.executable + ' -c \"import acmecc; acmecc.build()\" 2>/dev/null >&2')"),
    "hang_in_thread": (
        "error",
        "hang = true",
        "t = threading.Thread(target=acmecc.link, daemon=True)\nt.start()\nt.join(1)",
    ),
}
#: Ordinary scripts, which are `xfail` on the broken release and `fixed` on the cured one.
SOUND = {
    "plain": (ABORT, "acmecc.build()"),
    "unused_function": (
        ABORT,
        "def debug(): acmecc.dump()\ndef main(): acmecc.build()\nif __name__ == '__main__': main()",
    ),
    "untaken_branch": (FUSE, "if os.environ.get('VERBOSE'):\n    acmecc.dump()\nacmecc.fuse()\nprint('mismatches: 0')"),
    "asserts": (SUM, f"assert not {WRONG}, 'wrong sum'"),
    "raises": (SUM, f"if {WRONG}:\n    acmecc.dump()\n    raise RuntimeError('wrong sum')"),
    "raises_on_one_line": (SUM, f"if {WRONG}: raise RuntimeError('wrong sum')"),
    "nested_report": (SUM, "y = acmecc.add(1, 1)\nif y != 2:\n    if y > 2:\n        raise ValueError('wrong sum')"),
    "reporter": (EXITS, f"def stop():\n    print('bad')\n    sys.exit(1)\nif {WRONG}:\n    stop()"),
    "exits_early_if_right": (SUM, f"if not {WRONG}:\n    sys.exit(0)\nraise SystemExit('wrong sum')"),
    "checks_again": (ASSERTS, "y = acmecc.add(1, 1)\nif y != 2:\n    acmecc.assert_equal(y, 2)"),
    "collects": (SUM, f"bad = []\nif {WRONG}:\n    bad.append(1)\nfor each in bad:\n    raise ValueError('wrong sum')"),
    "handler_exits": (
        EXITS,
        "try:\n    acmecc.fuse()\nexcept RuntimeError as error:\n    print(error)\n    sys.exit(1)",
    ),
    "handler_counts": (EXITS, "bad = 0\ntry:\n    acmecc.fuse()\nexcept Exception:\n    bad += 1\nsys.exit(bad)"),
    "optional_step": (ABORT, "try:\n    acmecc.other()\nexcept Exception:\n    pass\nacmecc.build()"),
    "optional_import": (
        ABORT,
        "try:\n    import absent\n    absent.go()\nexcept ImportError:\n    pass\nacmecc.build()",
    ),
    "cure_is_a_refusal": (ABORT, "try:\n    acmecc.reject()\nexcept ValueError:\n    print('refused')"),
    "progress_line": (f"{ABORT}\nmatch = 'building'", "print('building')\nacmecc.build()"),
    "in_a_thread": (ABORT, "def run(): acmecc.build()\nt = threading.Thread(target=run)\nt.start()\nt.join()"),
    "awaits_future": (FUSE, "with concurrent.futures.ThreadPoolExecutor() as p:\n    p.submit(acmecc.fuse).result()"),
    "runs_itself": (
        EXITS,
        "if sys.argv[1:]:\n    acmecc.build()\n"
        "else:\n    sys.exit(subprocess.call([sys.executable, __file__, 'x']) != 0)",
    ),
    "library_asserts": (ASSERTS, "y = acmecc.add(1, 1)\nsmall = y < 3\nacmecc.compare(small, True)\nprint(y)"),
    "exit_not_taken": (ABORT, "if not acmecc.device_count(): sys.exit(0)\nacmecc.build()\nsys.exit(0)"),
    "exits_or_dumps": (EXITS, f"if not {WRONG}:\n    sys.exit(0)\nacmecc.dump()\nsys.exit(1)"),
    "watchdog": (ABORT, "t = threading.Timer(60, os._exit, [1])\nt.daemon = True\nt.start()\nacmecc.build()"),
    "timer_fires": (ABORT, "threading.Timer(0, acmecc.build).start()"),
    "asks_a_tool": (ABORT, "subprocess.run(['false'])\nacmecc.build()"),
    "hot_loop": (ABORT, "def main():\n    for i in range(50_000):\n        pass\n    acmecc.build()\nmain()"),
}
#: Scripts whose entry does not fit what they do on either release.
OTHER = {
    "quoted_assert": ("changed", SUM, "assert acmecc.compare(1, 2), 'wrong sum'"),
    "quoted_raise": (
        "changed",
        f"raises = 'RuntimeError'\n{SUM}",
        "if acmecc.other(): raise RuntimeError('wrong sum')",
    ),
    "bare_assert": ("xfail", "match = 'prepare'", "assert acmecc.prepare()"),
    "swallows_another": ("error", FUSE, "try:\n    acmecc.other()\nexcept Exception as error:\n    print(error)"),
    "with_swallows_another": ("error", FUSE, f"{QUIET}acmecc.other()"),
    "prints_comparison": ("error", ASSERTS, f"print('wrong:', {WRONG})"),
    "returns_comparison": ("error", EXITS, f"def main():\n    return {WRONG}\nmain()"),
    "asserts_a_tuple": ("error", SUM, f"assert (not {WRONG}, 'wrong sum')"),
    "another_in_thread": ("error", ABORT, "threading.Thread(target=acmecc.other).start()"),
    "needs_arguments": (
        "error",
        ABORT,
        "import argparse\np = argparse.ArgumentParser()\np.add_argument('n')\np.parse_args()",
    ),
}


def install(project, release):
    project.write("site/acmecc.py", release + COMMON)
    shutil.rmtree(next(project.path.glob("site/*.dist-info"), project.path / "none"), ignore_errors=True)
    version = "1.0" if release is BROKEN else "1.1"
    project.write(f"site/acmecc-{version}.dist-info/METADATA", f"Name: acmecc\nVersion: {version}\n")


def toy_project(path, **keys):
    """A project whose stack has only the toy compiler. KERNREPRO_TEST_PYTHON names another Python to try."""
    project = Project(path)
    python = os.environ.get("KERNREPRO_TEST_PYTHON", sys.executable)
    subprocess.run([python, "-m", "venv", "--without-pip", path / "bare"], check=True)
    env = {"PYTHONPATH": str(path / "site"), **keys.pop("env", {})}
    project.matrix(f"cpu: {json.dumps({'vendor': 'cpu', 'python': f'{path}/bare/bin/python', 'env': env, **keys})}")
    project.write("repros/_steps.py", "import acmecc\ndef run():\n    if acmecc.device_count() > 1: acmecc.build()")
    install(project, BROKEN)
    return project


def write(project, name, signature, body):
    used = [module for module in MODULES.split() if re.search(rf"\b{module}\.", body)]
    entry = f"[[tool.kernrepro.xfail]]\n{signature}" if signature else ""
    project.repro(name, f"import {', '.join(used or ['os'])}\n{body}\n", f"dependencies = ['acmecc']\n{entry}")


def outcomes(project, *options, **env):
    project.pytest("-q", "--tb=no", *options, env=env)
    return {result["repro"]: (result["verdict"], result.get("reason", "")) for result in project.results()}


def differing(found, expected):
    return {name: found[name] for name in expected if found[name][0] != expected[name]}


def filled(tmp_path, *tables):
    project = toy_project(tmp_path)
    for name, (*_, signature, body) in (row for table in tables for row in table.items()):
        write(project, name, signature, body)
    return project


def test_a_trigger_that_is_not_reached_is_neither_fixed_nor_a_pass(tmp_path):
    project = filled(tmp_path, UNREACHED)
    project.repro("empty", "", f"[[tool.kernrepro.xfail]]\n{ABORT}")
    project.repro("empty_without_entry", '"""Nothing."""')
    for name in ("uncalled", "branch_on_one_line", "early_return"):
        write(project, f"{name}_without_entry", "", UNREACHED[name][1])
    found = outcomes(project)
    assert differing(found, dict.fromkeys(found, "error")) == {} and len(found) == len(UNREACHED) + 5
    assert "`build` at branch.py:8" in found["branch"][1] and "runs nothing" in found["empty"][1]


@pytest.mark.heavy
def test_the_history_tells_where_a_clean_run_must_pass(tmp_path):
    project = filled(tmp_path, UNREACHED_BY_HISTORY)
    assert differing(outcomes(project, CARDS="2"), dict.fromkeys(UNREACHED_BY_HISTORY, "xfail")) == {}
    for name, (signature, body) in UNREACHED_BY_HISTORY.items():  # a longer entry moves every line
        write(project, name, f"{signature}\nwhen = {{ vendor = 'cpu' }}", body)
    found = outcomes(project)
    assert differing(found, dict.fromkeys(found, "error")) == {}
    assert "second_call.py:12, where this case failed before" in found["second_call"][1]
    assert project.kernrepro("check", "second_call", "--device=cpu").returncode == 125
    install(project, CURED)
    assert differing(outcomes(project, CARDS="2"), dict.fromkeys(found, "fixed")) == {}


def test_a_failure_that_the_exit_status_loses_is_no_fix(tmp_path):
    project = filled(tmp_path, LOST, OTHER)
    found = outcomes(project)
    assert differing(found, {name: row[0] for name, row in {**LOST, **OTHER}.items()}) == {}
    assert "caught RuntimeError (cannot fuse) at swallowed.py:9" in found["swallowed"][1]
    assert "`args`" in found["needs_arguments"][1]


@pytest.mark.heavy
def test_scripts_that_would_lose_a_failure_are_fixed_when_there_is_none(tmp_path):
    project = filled(tmp_path, LOST)
    outcomes(project)
    install(project, CURED)
    assert differing(outcomes(project), dict.fromkeys(LOST, "fixed")) == {}


@pytest.mark.parametrize("history", [True, pytest.param(False, marks=pytest.mark.heavy)], ids=["history", "none"])
def test_a_cured_build_is_fixed(tmp_path, history):
    project = filled(tmp_path, SOUND)
    if history:
        assert differing(outcomes(project), dict.fromkeys(SOUND, "xfail")) == {}
    install(project, CURED)
    assert differing(outcomes(project), dict.fromkeys(SOUND, "fixed")) == {}


def test_a_swallowed_regression_is_no_pass(tmp_path):
    project = toy_project(tmp_path)
    write(project, "back", f"{FUSE}\nfixed = {{ acmecc = '>=1.0' }}", LOST["swallowed"][2])
    assert outcomes(project)["back"][0] == "error"


@pytest.mark.parametrize(
    ("keys", "env"),
    [
        pytest.param({}, {"PYTHONOPTIMIZE": "1"}, id="pytest", marks=pytest.mark.heavy),
        pytest.param({"env": {"PYTHONOPTIMIZE": "1"}}, {}, id="stack", marks=pytest.mark.heavy),
        pytest.param({"setup": "export PYTHONOPTIMIZE=2"}, {}, id="setup"),
    ],
)
def test_asserts_stay_on(tmp_path, keys, env):
    project = toy_project(tmp_path, **keys)
    write(project, "own", *SOUND["asserts"])
    write(project, "library", ASSERTS, "acmecc.compare(acmecc.add(1, 1), 2)")
    write(project, "asks", f"{SUM}\n[tool.kernrepro.cases]\noff.env.PYTHONOPTIMIZE = '1'", SOUND["asserts"][1])
    found = outcomes(project, **env)
    assert differing(found, {"own": "xfail", "library": "xfail", "asks": "error"}) == {}
    assert "PYTHONOPTIMIZE" in found["asks"][1]


@pytest.mark.heavy
def test_bisect_steps_round_a_release_that_never_reaches_the_bug(tmp_path):
    project = toy_project(tmp_path)
    write(project, "bug", *UNREACHED_BY_HISTORY["after_other_work"])
    project.write("cured/acmecc.py", CURED + COMMON)
    shutil.copytree(tmp_path / "site/acmecc-1.0.dist-info", tmp_path / "cured/acmecc-1.0.dist-info")
    stacks = {"old": ("site", 2), "middle": ("site", 1), "new": ("cured", 2)}
    python = f"{tmp_path}/bare/bin/python"
    rows = (
        f"{name}: {{vendor: cpu, python: {python}, env: {{PYTHONPATH: {tmp_path}/{site}, CARDS: '{cards}'}}}}"
        for name, (site, cards) in stacks.items()
    )
    project.matrix("\n".join(rows))
    answer = json.loads(project.kernrepro("bisect", "bug", "--device=old,middle,new", "--json").stdout)
    assert (answer["last_old"], answer["between"], answer["first_new"]) == ("old", ["middle"], "new")


@pytest.mark.heavy
def test_torch_scripts_on_a_made_up_card(project):
    pytest.importorskip("torch")
    entry = f"[[tool.kernrepro.xfail]]\n{FUSE}"
    start = "import torch\nx = torch.ones(2, device='cuda')\nnew = torch.cuda.get_device_capability() >= (99, 0)\n"
    project.repro("no_work", f"{start}if new:\n    print(x)")
    project.repro("work_skipped", f"{start}if new:\n    x.sum()")
    project.repro("other_way", f"{start}if new:\n    x.cumsum(0)\nelse:\n    x.sum()", entry)
    project.repro("only_a_type", f"{start}x.to(torch.bfloat16 if new else torch.half).sum()")
    compiled = "f = torch.compile(lambda x: x.sin() + 1, backend='eager', fullgraph=True)"
    project.repro("traced", f"import torch\n{compiled}\ntry:\n    f(torch.ones(2))\nexcept Exception:\n    pass", entry)
    expected = {"no_work": "skip", "work_skipped": "error", "other_way": "error", "only_a_type": "pass"}
    assert differing(outcomes(project), {**expected, "traced": "fixed"}) == {}

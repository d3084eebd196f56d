"""A fork gives the verdict that a new interpreter gives, and that plain `python script.py` deserves."""

import shutil
import sys

import pytest

ABORTS = '[[tool.kernrepro.xfail]]\nsignal = "SIGABRT"'
# Each starts with a heavy import, so that it is forked from a warm parent.
AWKWARD = {
    "env_before_imports": (
        "import os\nos.environ['OPENBLAS_NUM_THREADS'] = 'set'\nimport torch_probe\nassert torch_probe.SEEN == 'set'",
        None,
    ),
    "env_of_the_case": (
        "import sys, torch_probe\nassert torch_probe.SEEN == sys.argv[1]",
        "[tool.kernrepro.cases]\n"
        + "".join(
            f'{name} = {{ args = ["{n}"], env = {{ OPENBLAS_NUM_THREADS = "{n}" }} }}\n'
            for name, n in ("a1", "b2", "c2", "d2")
        ),
    ),
    "env_of_a_sibling": ("import _switch, torch_probe\nassert torch_probe.SEEN == 'sibling'", None),
    "atexit": ("import numpy, atexit, os\natexit.register(os.abort)", ABORTS),
    "destructor": ("import numpy, os\nclass A:\n    def __del__(self, abort=os.abort): abort()\na = A()", ABORTS),
    "destructor_in_a_cycle": (
        "import numpy, os\nclass A:\n    def __del__(self, abort=os.abort): abort()\na = A(); a.me = a",
        ABORTS,
    ),
    "destructor_held_by_a_package": (
        "import torch_probe, os\nclass A:\n    def __del__(self, abort=os.abort): abort()\n"
        "torch_probe.HELD.append(A())",
        ABORTS,
    ),
    "destructor_of_a_package": ("import torch_probe\ntorch_probe.HANDLE.poisoned = True", ABORTS),
    "c_exit_handler": ("import numpy, ctypes\nc = ctypes.CDLL(None)\nc['__cxa_atexit'](c.abort, None, None)", ABORTS),
    "thread": ("import numpy, os, threading\nthreading.Timer(0.2, os.abort).start()", ABORTS),
    "pool": (
        "import numpy, multiprocessing\ndef square(x): return x * x\nif __name__ == '__main__':\n"
        "    for method in ('fork', 'spawn'):\n        with multiprocessing.get_context(method).Pool(1) as pool:\n"
        "            assert pool.map(square, [3]) == [9]",
        None,
    ),
    "sibling": ("import numpy\nimport _helper\nassert _helper.ANSWER == 42", None),
    "argv_and_file": (
        "import numpy, os, sys, __main__\nassert sys.argv[1:] == ['-x', 'a b'] and __main__.__file__ == __file__\n"
        "assert os.path.samefile(sys.argv[0], __file__) and sys.path[0] == os.path.dirname(os.path.abspath(__file__))\n"
        "assert 'argv_and_file' in open(__file__).read() and __spec__ is None",
        '[tool.kernrepro.cases]\ndefault = { args = ["-x", "a b"] }',
    ),
    "signals": (
        "import numpy, signal\nassert signal.getsignal(signal.SIGCHLD) == signal.SIG_DFL\n"
        "assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL and signal.set_wakeup_fd(-1) == -1",
        None,
    ),
    "state": (
        "import numpy\nassert not hasattr(numpy, 'mark')\nnumpy.mark = 1",
        "[tool.kernrepro.cases]\na = {}\nb = {}",
    ),
    "printed_on_import": ("import torch_probe\nexit(3)", "[[tool.kernrepro.xfail]]\nmatch = 'probe loaded'"),
    "import_opens_the_fake_device": ("import os, torch_opens\nassert torch_opens.OWNER == os.getpid()", None),
    "import_starts_threads": ("import torch_threads\nassert torch_threads.THREAD.is_alive()", None),
    "import_aborts": ("import torch_aborts", ABORTS),
    "shadow/main": ("import numpy, json\nassert json.MINE", None),
}
PACKAGES = {
    "torch_probe": """
        import os
        SEEN, HELD = os.environ.get("OPENBLAS_NUM_THREADS"), []
        class Handle:
            poisoned = False
            def __del__(self, abort=os.abort):
                if self.poisoned:
                    abort()
        HANDLE = Handle()
        print("probe loaded")
    """,
    "torch_opens": "import os\nDEVICE, OWNER = os.open('/dev/zero', os.O_RDONLY), os.getpid()",
    "torch_threads": "from threading import *\nTHREAD = Thread(target=Event().wait, daemon=True)\nTHREAD.start()",
    "torch_aborts": "import os\nos.abort()",
}


@pytest.mark.heavy
def test_awkward_scripts_end_alike_forked_in_a_new_interpreter_and_without_us(project):
    for name, source in PACKAGES.items():
        project.write(f"site/{name}.py", source)
    project.env["PYTHONPATH"] = "site"
    project.write("repros/_helper.py", "ANSWER = 42")
    project.write("repros/_switch.py", "import os\nos.environ['OPENBLAS_NUM_THREADS'] = 'sibling'")
    project.write("repros/shadow/json.py", "MINE = True")
    for name, (body, header) in AWKWARD.items():
        project.repro(name, body, header)
    project.pytest()
    forked = project.verdicts()
    project.pytest("--kernrepro-isolation=process")
    assert forked == project.verdicts()
    assert {name: verdict for name, verdict in forked.items() if verdict not in ("pass", "xfail")} == {}
    for name, (_, header) in AWKWARD.items():
        if "cases" not in (header or ""):
            plain = project.run(sys.executable, f"repros/{name}.py").returncode
            assert forked[f"{name}::default[cpu]"] == ("xfail" if plain else "pass"), name


def test_cases_are_forked_with_new_seeds_and_a_clean_log(project):
    body = f"""
        import os, random, numpy, numpy.random, torch, triton
        with open({str(project.path / "drawn")!r}, "a") as file:
            print(os.getppid(), torch.mark, random.random(), numpy.random.rand(), torch.rand(1).item(), file=file)
    """
    project.write("site/torch_first.py", "import os, numpy.random, torch\ntorch.mark = os.getpid()")
    project.repro(
        "draw", body.replace("import os,", "import torch_first, os,"), "[tool.kernrepro.cases]\na = {}\nb = {}"
    )
    assert project.pytest(env={"PYTHONPATH": "site"}).returncode == 0
    first, second = (line.split() for line in (project.path / "drawn").read_text().splitlines())
    assert first[0] == first[1] == second[0] == second[1]
    assert all(one != other for one, other in zip(first[2:], second[2:], strict=True))
    assert not any("log" in result["observation"] or "texts" in result["observation"] for result in project.results())


@pytest.mark.heavy
@pytest.mark.parametrize("device", ["cpu", "sm61-triton2.3,sm90,gfx942-triton3.6"])
def test_the_whole_corpus_gets_the_same_verdicts_both_ways(project, root, device):
    shutil.copytree(root / "repros", project.path / "repros")
    shutil.copy(root / "matrix.yaml", project.path)
    verdicts = []
    for isolation in ("fork", "process"):
        assert project.pytest(f"--kernrepro-isolation={isolation}", device=device, timeout=3000).returncode == 0
        verdicts.append({name: found.replace("flaky", "xfail") for name, found in project.verdicts().items()})
    assert verdicts[0] == verdicts[1]


@pytest.mark.heavy
def test_a_parent_goes_on_from_one_that_has_done_the_first_imports(project):
    project.write("site/torch_first.py", f"open({str(project.path / 'imports')!r}, 'a').write('once ')\n")
    project.write("site/torch_second.py", "")
    project.matrix(f"cpu: {{vendor: cpu, env: {{PYTHONPATH: {project.path / 'site'}}}}}")
    project.repro("a", "import torch_first\nimport sys\nassert 'torch_second' not in sys.modules")
    project.repro("b", "import torch_first, torch_second")
    project.pytest("repros")
    assert list(project.verdicts().values()) == ["pass", "pass"]
    assert (project.path / "imports").read_text() == "once "

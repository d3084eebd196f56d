"""On a compile stack, a value that no kernel computed must neither fake a fix nor be blamed on the build."""

import json

import pytest

from support.project import Project

pytest.importorskip("triton")

KERNELS = """
import sys
import torch
import triton
import triton.language as tl

@triton.jit
def fill(out):
    tl.store(out + tl.arange(0, 16), 1.0)

@triton.jit
def rare(out, HINT: tl.constexpr = ""):
    tl.store(out + tl.arange(0, 16), 2.0)
"""
START = 'x = torch.zeros(16, device="cuda")\nfill[(1,)](x)\n'
LIBRARY = """
def refine(x):
    if x.max().item() > 0.5:
        rare[(1,)](x)

def count(x):
    return int(x.sum())

def each(x):
    rows = count(x)
    if not rows:
        return x
    rare[(1,)](x)

def validated(x):
    assert torch.isfinite(x).all()
    fill[(1,)](x)

def went_on(x):
    if (x == 1).all():
        fill[(1,)](x)

def mean(x):
    return 1 / count(x)

def positive(x):
    if (x < 0).any():
        raise ValueError("negative")

def last(n):
    return list(range(n))[-1]

def refuse(x):
    raise TypeError("refused")
"""
ENTRY = "[[tool.kernrepro.xfail]]\nwhen = { mode = 'compile' }\nsignal = 'SIGABRT'"
SKIPS_A_LAUNCH = {
    "branch": "if x.max().item() > 0.5:\n    rare[(1,)](x)\nelse:\n    fill[(1,)](x)",
    "tensor_test": "(rare if x.max() > 0.5 else fill)[(1,)](x)",
    "through_a_string": "way = 'a' if x.max() > 0.5 else 'b'\nif way == 'a':\n    rare[(1,)](x)",
    "constant": "hint = ''\nif x.max() > 0.5:\n    hint = 'cg'\nrare[(1,)](x, HINT=hint)",
    "table": "kernels = [fill, rare]\nkernels[int(x[0])][(1,)](x)",
    "constant_from_table": "rare[(1,)](x, HINT={True: 'cg', False: ''}[bool(x.any())])",
    "text": "if '1.' in str(x):\n    rare[(1,)](x)",
    "formatted": "if '1.' in f'{x}':\n    rare[(1,)](x)",
    "helper": "def big(): return x.max() > 0.5\ndef a(): rare[(1,)](x)\ndef b(): fill[(1,)](x)\na() if big() else b()",
    "loop_cut_short": "for hint in ('a', 'b'):\n    rare[(1,)](x, HINT=hint)\n    if x.max() < 0.5:\n        break",
    "selection": "for index in x.nonzero().tolist():\n    rare[(1,)](x)",
    "calls_library": "if x.max() > 0.5:\n    kernellib.validated(x)",
    "in_library": "kernellib.refine(x)",
    "library_returns_early": "kernellib.each(x)",
    "library_counts": "if kernellib.count(x):\n    rare[(1,)](x)",
}
CURED = {
    "checks": "assert (x == 1).all()\ntorch.testing.assert_close(x, torch.ones_like(x))\nprint(x.max().item())",
    "prints": "print(x, f'{x[0]:.2f}')\nshown = str(x)\nrare[(1,)](x[:16])\nprint(shown)",
    "keeps_workaround": (
        "def run(kernel):\n    kernel[(1,)](x)\n    return torch.allclose(x, x + 0)\n"
        "ok = run(rare) if '--other' in sys.argv else run(fill)\n"
        "if not ok:\n    print('mismatch', (x - 1).abs().max())\n    sys.exit(1)\n"
        "if '--other' in sys.argv:\n    rare[(1,)](x)"
    ),
    "checks_each_round": (
        "bad = []\nfor hint in ('a', 'b'):\n    rare[(1,)](x, HINT=hint)\n    error = (x - 2).abs().max().item()\n"
        "    print('ok' if error < 1e-3 else 'wrong')\n    if error > 1e-3:\n        bad.append(hint)\n        break\n"
        "sys.exit(len(bad))"
    ),
    "goes_towards_the_launch": "def main():\n    if x.sum() == 0:\n        return\n    rare[(1,)](x)\nmain()",
    "library_validates": "kernellib.validated(x)\nkernellib.went_on(x)",
}
FAILS_IN_LIBRARY = {
    "divides": ("error", "kernellib.mean(x)"),
    "validates": ("error", "kernellib.positive(x)"),
    "is_given_a_number": ("error", "kernellib.last(int(x.sum()))"),
    "gives_a_number": ("error", "assert kernellib.count(x) == 16"),
    "for_its_own_reason": ("fail", "kernellib.validated(x)\nkernellib.refuse(x)"),
    "on_known_values": ("fail", "kernellib.positive(-torch.ones(2))"),
}


def outcomes(path, scripts, header=None):
    project = Project(path)
    project.matrix(f"s: {{vendor: nvidia, mode: compile, arch: 80, env: {{PYTHONPATH: {json.dumps(f'{path}/site')}}}}}")
    project.write("site/kernellib.py", KERNELS + LIBRARY)
    for name, body in scripts.items():
        project.repro(name, f"{KERNELS}import kernellib\n{START}{body}\n", header)
    project.pytest("-q", "--tb=no", device="s")
    return {result["repro"]: (result["verdict"], result.get("reason", "")) for result in project.results()}


def test_a_launch_that_a_guess_may_have_skipped_rules_out_a_fix(tmp_path):
    found = outcomes(tmp_path, SKIPS_A_LAUNCH, ENTRY)
    assert {name: row for name, row in found.items() if "may have kept the launch" not in row[1]} == {}
    assert {row[0] for row in found.values()} == {"error"} and len(found) == len(SKIPS_A_LAUNCH)
    assert "kernellib.py:" in found["in_library"][1]


@pytest.mark.heavy
def test_a_script_that_only_checks_its_values_is_fixed(tmp_path):
    assert outcomes(tmp_path, CURED, ENTRY) == dict.fromkeys(CURED, ("fixed", ""))


@pytest.mark.heavy
def test_a_library_that_fails_on_a_guess_is_not_the_builds_failure(tmp_path):
    found = outcomes(tmp_path, {name: body for name, (_, body) in FAILS_IN_LIBRARY.items()})
    assert {name: row[0] for name, row in found.items()} == {name: row[0] for name, row in FAILS_IN_LIBRARY.items()}
    assert "a library used one at kernellib.py:" in found["divides"][1]


@pytest.mark.heavy
def test_check_calls_a_bug_gone_only_if_compiling_can_show_it(project):
    project.matrix("s: {vendor: nvidia, mode: compile, arch: 80}")
    project.repro("values", KERNELS + START + CURED["checks"], "[[tool.kernrepro.xfail]]\nraises = 'AssertionError'")
    check = ["check", "values", "--device=s"]
    done = project.kernrepro(*check)
    assert done.returncode == 125 and "may show only where kernels run" in done.stdout
    assert project.kernrepro(*check, "--signal=SIGABRT").returncode == 0
    done = project.kernrepro(*check, "--signal=SIGABRT", "--configs=first")
    assert done.returncode == 125 and "configs: first" in done.stdout
    project.pytest("--kernrepro-configs=first", device="s")
    assert project.verdicts() == {"values::default[s]": "skip"}

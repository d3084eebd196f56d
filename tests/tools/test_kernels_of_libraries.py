"""`kernrepro kernels` on unmodified libraries from PyPI."""

import json

import pytest

pytestmark = pytest.mark.heavy

FIGURES = ("name", "num_warps", "num_stages", "shared", "registers", "spills")


def listed(project, root, stack, job, *options):
    project.matrix(f"stack: {{vendor: nvidia, mode: compile, {stack}}}")
    script = root / "tests" / "guest" / "libraries" / f"{job}.py"
    done = project.kernrepro("kernels", "--device=stack", "--json", *options, "--", "python", script, timeout=3600)
    return done.returncode, json.loads(done.stdout)["stacks"]["stack"]


@pytest.mark.parametrize(
    ("job", "package"), [("liger_mlp", "liger-kernel==0.8.5"), ("fla_gated_delta", "fla-core==0.4.0")]
)
def test_the_list_is_the_one_that_the_card_compiled(project, root, job, package):
    status, stack = listed(project, root, f"arch: 90, packages: [triton==3.6.0, {package}]", job)
    on_card = json.loads((root / "tests" / "guest" / "libraries" / f"{job}.sm90.json").read_text())
    ours, theirs = ([[each[name] for name in FIGURES] for each in found["kernels"]] for found in (stack, on_card))
    assert (status, sorted(ours)) == (0, sorted(theirs))


@pytest.mark.parametrize(
    ("stack", "job", "error"),
    [
        ("arch: 75, packages: [triton==3.2.0, fla-core==0.4.0]", "fla_bfloat16", "'.bf16' requires .target sm_80"),
        ("arch: 90, packages: [fla-core==0.4.0]", "fla_gla", "lock pointers"),
    ],
    ids=["bfloat16 on Turing", "block pointers"],
)
def test_it_finds_what_a_library_cannot_compile(project, root, stack, job, error):
    status, found = listed(project, root, stack, job, "--configs=first")
    assert (status, found["gaps"]) == (1, []) and error in found["failures"][0]["error"]

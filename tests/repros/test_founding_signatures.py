"""What the founding headers expect of hardware that we lack, checked against the reporters' own logs."""

import pytest

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.model import Build, Observation
from pytest_kernrepro.rules import conditions, signature

RUNTIME_ERROR = {"exit": 1, "exception": ("builtins.RuntimeError", "builtins.Exception")}
XLA_ERROR = {"exit": 1, "exception": ("jaxlib.xla_extension.XlaRuntimeError", *RUNTIME_ERROR["exception"])}
CHILD_ERROR = {"exit": 1, "exception": ("subprocess.CalledProcessError", "builtins.Exception")}

FLA_KERNELS = ("fla/kkt", "fla/chunk_delta_h", "fla/chunk_o", "fla/wy_fast")
# Each log: how its process ended, and the reproducers of its bug.
LOGS = {
    "metax_fla_kkt.log": (RUNTIME_ERROR, {*FLA_KERNELS, "fla/gated_delta_rule"}),
    "metax_fla_kkt_traceback_only.log": (RUNTIME_ERROR, set()),
    "metax_jax_zero_size.log": (XLA_ERROR, {"jax/zero_size_namedtuple"}),
    "nvidia_mamba_shfl.log": ({"signal": "SIGABRT"}, {"mamba/layer_norm", "mamba/selective_state_update"}),
    "spacemit_smt_parallel.log": (CHILD_ERROR, {"spacemit/smt_parallel"}),
}


@pytest.fixture(scope="module")
def shipped(root):
    folder = root / "repros"
    return [
        corpus.load(path, corpus.repro_id(path, folder), vendors.distributions()) for path in corpus.discover(folder)
    ]


@pytest.mark.parametrize("name", LOGS)
def test_a_reporters_log_matches_its_own_bug_and_no_other(samples, shipped, name):
    ending, own = LOGS[name]
    seen = Observation(log=(samples / "logs" / name).read_text(), **ending)

    matching = {repro.id for repro in shipped if any(signature.matches(e.signature, seen) for e in repro.entries)}

    assert matching == own


def expected_to_fail(shipped, build):
    founding = ("fla/", "mamba/", "spacemit/", "jax/zero_size_namedtuple")
    return {
        f"{repro.id}::{case.name}"
        for repro in shipped
        if repro.id.startswith(founding)
        for case in repro.cases
        if not conditions.unmet(repro, case, build, "stack")
        for entry in repro.entries
        if entry.covers(case) and conditions.applies(entry, build, "stack")
        if not conditions.is_fixed(entry, build, "stack")
    }


METAX = {
    "torch": "2.8.0+metax3.5.3.9",
    "triton": "3.0.0+metax3.5.3.9",
    "jax": "0.4.34.dev20260402+maca",
    "numpy": "1.26.4",
}
JAX_ON_METAX = "jax/zero_size_namedtuple::jit"
ON_METAX = {
    *(f"{name}::{case}" for name in FLA_KERNELS for case in ("empty_pipeline", "no_maca_mma")),
    "fla/gated_delta_rule::default",
    JAX_ON_METAX,
}
SPACEMIT = {"torch": "2.8.0+spacemit.0", "triton": "3.6.0+spacemit.a5"}
UPSTREAM = {"torch": "2.11.0", "triton": "3.6.0", "jax": "0.11.2", "numpy": "2.4.6"}


@pytest.mark.parametrize(
    ("build", "cases"),
    [
        (Build("metax", "device", arch="80", sdk="3.5.3.18", packages=METAX), {*ON_METAX, "fla/kkt::default"}),
        (Build("metax", "device", arch="80", sdk="3.5.3.20", packages=METAX), ON_METAX),
        (
            Build("spacemit", "device", arch="spacemit-a100", packages=SPACEMIT),
            {"spacemit/smt_parallel::parallel_loop", "spacemit/smt_parallel::parallel_matmul"},
        ),
        (Build("metax", "compile", arch="80", sdk="3.5.3.18", packages=METAX), ON_METAX - {JAX_ON_METAX}),
        (Build("metax", "interpret", arch="x86_64", packages=METAX), set()),
        (Build("nvidia", "device", arch="90", packages=UPSTREAM), set()),
    ],
    ids=["reported-metax", "another-metax", "spacemit", "metax-compiler", "metax-interpreter", "h100"],
)
def test_a_described_build_is_expected_to_fail_only_where_the_reports_support_it(shipped, build, cases):
    assert expected_to_fail(shipped, build) == cases

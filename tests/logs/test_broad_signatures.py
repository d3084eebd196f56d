"""The signature by which the tests of one bug are grouped."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_kernrepro.logs.derive import derive_broad
from pytest_kernrepro.model import Observation
from pytest_kernrepro.rules.signature import matches
from support.properties import seeded


def raised(message, before="", name="RuntimeError"):
    log = f'{before}Traceback (most recent call last):\n  File "t.py", line 3, in f\n    go()\n{name}: {message}\n'
    return Observation(exit=1, exception=(f"builtins.{name}",), message=message, log=log)


def refused(statement, cause=""):
    chain = cause and f"{cause}\n\nThe above exception was the direct cause of the following exception:\n\n"
    return raised(f"at 2:4:\ndef kernel(x):\n    {statement}\n    ^", chain, "CompilationError")


def illegal(operation, types):
    said = f"k.py:9:1: error: failed to legalize operation '{operation}' that was explicitly marked illegal: {types}\n"
    return raised("PassManager::run failed", said)


def nested(function, reason):
    inner = f"CompilationError('def {function}(x):\\n    pass\\n', <ast.Call object at 0x7f43a22873a0>, {reason!r})"
    return raised(f"at 2:4:\ndef kernel(x):\n    {function}(x)\n    ^\n{inner}", name="CompilationError")


#: Each row is one bug.
BUGS = [
    [raised("no layout for (4,) in float16"), raised("no layout for (4, 64, 2) in bfloat16")],
    [raised("cannot lower tensor<64xf16> on cuda:0"), raised("cannot lower tensor<8x16xf32> on cuda:1")],
    [raised("error 0.25 is over 1e-05"), raised("error nan is over 0.01")],
    [raised("code F21004")],
    [raised("code F21005")],
    [illegal("tt.scan", "%2 = (tensor<8xf32>)"), illegal("tt.scan", "%14 = (tensor<8x4xi8>, tensor<4xi8>)")],
    [illegal("tt.dot", "%2 = (tensor<8xf32>)")],
    [refused(f"tl.{call}(x)", "ValueError: range must be a power of 2") for call in ("arange", "zeros")],
    [refused("tl.arange(x)", "TypeError: no such argument")],
    [
        refused("tl.static_assert(N < 1024)"),
        replace(failure := refused("tl.static_assert(N < 8)"), log=f"{failure.log}closing 3 files at exit\n"),
    ],
    [refused("tl.static_assert(EVEN)")],
    [nested(function, "ValueError('no such type')") for function in ("divide", "scale")],
    [nested("divide", "TypeError('no tensor')")],
]


def test_failures_share_a_signature_only_if_they_differ_in_nothing_but_parameters():
    signatures = [{derive_broad(failure) for failure in bug} for bug in BUGS]
    assert [len(each) for each in signatures] == [1] * len(BUGS)
    assert len(set().union(*signatures)) == len(BUGS)


@pytest.mark.parametrize("bug", BUGS)
def test_the_signature_of_one_test_matches_the_others(bug):
    assert derive_broad(bug[0]).match and matches(derive_broad(bug[0]), bug[-1])


_words = [
    "size",
    "(4, 8)",
    "[1.5, -inf]",
    "tensor<4x8xf16>",
    "/tmp/a/b.py:3",
    "-3",
    "1e-05",
    "'x'",
    "*",
    "é",
    "[[",
    "...",
]


@seeded
@given(st.lists(st.sampled_from(_words), max_size=40))
def test_any_message_is_matched_by_its_own_signature(words):
    failure = raised(" ".join(["bad", *words]))
    assert derive_broad(failure).match and matches(derive_broad(failure), failure)

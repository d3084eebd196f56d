"""Which variants count as worse than in an earlier inventory."""

from dataclasses import replace

import pytest

from pytest_kernrepro.history.inventory import Variant
from pytest_kernrepro.history.inventory_changes import changes

GOOD = Variant("scan", "compiles", 4, 3, 1024, 32, 0, {"x": "*fp16:16"}, {"N": "64"})
SPILLS = replace(GOOD, spills=6)
FAILS = replace(GOOD, status="fails")
TOO_LARGE = replace(GOOD, status="out of resources")
DROPPED = replace(TOO_LARGE, optional=True)


@pytest.mark.parametrize(
    ("before", "after", "kinds"),
    [
        ([GOOD], replace(GOOD, registers=64), []),
        ([GOOD], SPILLS, ["newly spills"]),
        ([SPILLS], replace(SPILLS, spills=8), []),
        ([GOOD], FAILS, ["newly fails"]),
        ([FAILS], FAILS, []),
        ([FAILS], GOOD, []),
        ([], FAILS, ["newly fails"]),
        ([GOOD], DROPPED, ["newly out of resources"]),
        ([DROPPED], TOO_LARGE, ["newly out of resources"]),
        ([TOO_LARGE], DROPPED, []),
        ([FAILS], replace(FAILS, signature={"x": "*bf16:16"}), ["newly fails"]),
        ([SPILLS], replace(SPILLS, num_warps=8), ["newly spills"]),
        ([SPILLS], replace(SPILLS, constexprs={"N": "64", "ADDED": "True"}), []),
    ],
)
def test_a_problem_is_new_unless_the_same_variant_had_it(before, after, kinds):
    assert [change.kind for change in changes(before, [after])] == kinds


def test_a_kernel_that_failed_before_does_not_excuse_its_namesake():
    known, new = replace(FAILS, error="known"), replace(FAILS, error="new")
    assert [(change.after, change.before) for change in changes([known, GOOD], [new, known])] == [(new, GOOD)]
    assert [(change.after, change.before) for change in changes([known], [new, known])] == [(new, None)]
    assert changes([GOOD, known], [known, GOOD]) == []

"""What a signature must not be found in."""

import pytest

from pytest_kernrepro.model import Observation
from pytest_kernrepro.rules.signature import searched_text

ENTRY = "[[tool.kernrepro.xfail]]\nmatch = 'wrong sum'"


def test_a_checks_message_in_a_traceback_is_not_the_check_failing(project):
    runs = {
        "known": "return 0",
        "other": "raise KeyError('other')",
        "sick": "raise RuntimeError('CUDA error: uncorrectable ECC error encountered')",
        "message": "raise RuntimeError(f'wrong sum: {None:.2f}')",
    }
    for name, body in runs.items():
        project.repro(name, f"def run():\n    {body}\nassert run() == 1, 'wrong sum'", ENTRY)
    project.repro("bare", "assert not len('wrong sum')", ENTRY)
    project.pytest()
    verdicts = {result["repro"]: result["verdict"] for result in project.results()}
    assert verdicts == {"known": "xfail", "other": "changed", "message": "changed", "sick": "error", "bare": "xfail"}


@pytest.mark.parametrize(
    "layout",
    ['  File "a.py", line 1, in f\n    {}\n{}\n', "=== FAILURES ===\n>       {}\nE       {}\n"],
    ids=["plain", "pytest"],
)
@pytest.mark.parametrize(
    ("statement", "exception", "counts"),
    [
        ("raise errors.Bad(wrong_sum)", "acme.errors.Bad: 3", True),
        ("raise Bad(wrong_sum + 1)", "TypeError: unsupported operand", False),
        ("raise TypeError(wrong_sum + 1)\n                    ~~~~~~~~~~^~~", "TypeError: unsupported operand", False),
        ("assert wrong_sum < 1", "AssertionError: 3", True),
        ("assert wrong_sum < 1", "TypeError: not supported", False),
    ],
)
def test_a_quoted_statement_counts_only_if_it_gave_the_exception(layout, statement, exception, counts):
    assert ("wrong_sum" in searched_text(Observation(exit=1, log=layout.format(statement, exception)))) == counts

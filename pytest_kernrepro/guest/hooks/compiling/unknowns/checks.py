"""Holds the functions that a rewritten script calls. With known values, each does exactly what Python would."""

from __future__ import annotations

import operator
import sys
from typing import Any, Callable

from ....case import notes
from ....wire import EXIT_SKIP
from .. import compile_state
from . import guesses
from .values import Unknown, is_unknown, mark_unknown, plain

#: The comparisons whose result Python may reduce to a plain `bool`, by the name of their syntax node.
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "In": lambda left, right: left in right,
    "NotIn": lambda left, right: left not in right,
    "Is": operator.is_,
    "IsNot": operator.is_not,
}

_looping: set[str] = set()
_guessing: set[str] = set()


def assume(value: Any, outcome: bool) -> Any:
    """Return `value` if it is known. Otherwise count a skipped check, and return `outcome`, which does not fail."""
    if not is_unknown(value):
        return value
    bool(value)  # an array of several elements is no test, whatever it holds
    guesses.value_read()
    compile_state.check_skipped()
    return outcome


def while_test(value: Any, loop: str) -> Any:
    """Decide the test of a `while`. With an unknown one, the loop goes round once."""
    if not is_unknown(value):
        _looping.discard(loop)
        return value
    guesses.value_read()
    _looping.symmetric_difference_update([loop])
    return loop in _looping


def loop_exit_test(value: Any, place: str) -> Any:
    """Decide the test of an `if` that ends a `while`. An unknown one goes on once, and then ends it."""
    again = while_test(guess(value, place), place)
    return not again if is_unknown(value) else value


def guess(value: Any, place: str) -> Any:
    """Return the test of an `if` that has no better way, and remember whether it was unknown."""
    (_guessing.add if is_unknown(value) else _guessing.discard)(place)
    return value


def flag(value: bool, place: str) -> Any:
    """Return a `True` or `False` that such an `if` assigns or returns, marked as unknown if its test was."""
    return mark_unknown(value) if place in _guessing else value


def compare(name: str, left: Any, right: Any) -> Any:
    if name.startswith("Is") and is_unknown(left):
        return mark_unknown(COMPARISONS[name](plain(left), right))
    result = COMPARISONS[name](left, right)
    if type(result) is not bool or not (is_unknown(left) or is_unknown(right)):
        return result
    return mark_unknown(name == "Eq" if name.endswith("Eq") else result)


def branch_test(value: Any, line: int, column: int) -> bool:
    """Record which way the test at this line and column goes, in an `if` or a conditional expression."""
    outcome = bool(value)
    guesses.branch_taken(outcome, is_unknown(value), line, column)
    return outcome


def negate(value: Any) -> Any:
    return mark_unknown(not value) if is_unknown(value) else not value


def join(left: Any, right: Callable[[], Any], decisive: bool) -> Any:
    """Return `left or right()` if `decisive`, else `left and right()`. A known operand that settles it wins."""
    if not is_unknown(left):
        return left if bool(left) == decisive else right()
    other = right()
    if not is_unknown(other) and bool(other) == decisive:
        return other
    return left if bool(left) == decisive else mark_unknown(other)


def choose(test: Any, yes: Any, no: Any, line: int, column: int) -> Any:
    """Return one of two constants, marked as unknown if the test is."""
    chosen = yes if branch_test(test, line, column) else no
    return mark_unknown(chosen) if is_unknown(test) else chosen


class Script:
    """Surrounds the whole script, and decides whether the way in which it ends is the build's doing."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            compile_state.refuse_clean_exit()
            return
        if isinstance(error, SystemExit):
            if error.code == EXIT_SKIP:
                return
            compile_state.exits_badly(error.code)
        place = "" if compile_state.failures else guesses.cause_of(error, lambda value: isinstance(value, Unknown))
        if place:
            notes.note(
                fault=f"the script needs values that no kernel computed: a library used one at {place}, and "
                f"{type(error).__name__} followed. Run it on a device, or give the library inputs that no kernel wrote"
            )
        if "torch" in sys.modules and not {"triton", "jax", "pypto"} & sys.modules.keys():
            notes.note(fault="the script uses no compiler, and failed on the processor that stands in for the device")

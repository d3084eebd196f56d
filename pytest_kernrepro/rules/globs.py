"""Writes globs that match a set of tests and no other, for the `cases` of an entry."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from pytest_kernrepro.model import Entry, KernreproError, Signature

#: A glob that gives values for some parameters must stand for this many tests, or else they are named.
_WORTH_A_GLOB = 3


def function_of(test: str) -> str:
    """Return a test's name or node id without its parameters."""
    start = test.find("[", test.find(".py::") + 1)  # a folder's name may have a bracket too
    return test if start < 0 else test[:start]


def matching(globs: Iterable[str], tests: Iterable[str]) -> list[str]:
    return list(filter(Entry(Signature(), cases=tuple(globs)).names, tests))


def narrowest(wanted: Collection[str], known: Iterable[str], complete: Collection[str]) -> list[str]:
    """Return globs that match all the `wanted` tests and none of the other `known` ones.

    A `*` stands only for parameters, and only in the functions that are `complete`: all of whose tests are known.
    """
    chosen = set(wanted)
    functions: dict[str, list[str]] = {function_of(test): [] for test in sorted(chosen)}
    for test in sorted(chosen.union(known)):
        functions.get(function_of(test), []).append(test)
    globs: list[str] = []
    for function, tests in functions.items():
        members = [test for test in tests if test in chosen]
        others = [test for test in tests if test not in chosen]
        found = list(_for_function(function, members, others)) if function in complete else members
        refuse_wildcards(found, others)
        globs += found
    return globs


def refuse_wildcards(names: Iterable[str], others: Iterable[str]) -> None:
    """Raise `KernreproError` if a `*` in one of the names would match one of the other tests."""
    if covered := matching(names, others):
        raise KernreproError(
            f"an entry would read the * in a test's name as a wildcard, and cover {covered[0]} too; "
            "give that parameter an id without one, as in pytest.param(..., id=...)"
        )


def _for_function(function: str, members: Sequence[str], others: Sequence[str]) -> Iterator[str]:
    if len(members) == 1 or function in members:
        yield from members
    elif not others:
        yield f"{function}[*]"
    else:
        yield from _by_parameters(function, members, others)


def _by_parameters(function: str, members: Sequence[str], others: Sequence[str]) -> Iterator[str]:
    """Cover the members with globs such as `test[*-bf16-*]`, which give only the values that all their tests share.

    Sets of tests are the bits of an integer, with the members lowest, since a function can have thousands.
    """
    rows = [test[len(function) + 1 : -1].split("-") for test in (*members, *others)]
    having: dict[tuple[int, int, str], int] = defaultdict(int)
    for number, row in enumerate(rows):
        for place, value in enumerate(row):
            having[len(row), place, value] |= 1 << number
    left = (1 << len(members)) - 1
    while left:
        first = (left & -left).bit_length() - 1
        row = rows[first]
        sets = [having[len(row), place, value] for place, value in enumerate(row)]
        covered = _widest(sets, len(members)) or 1 << first
        parts = (value if tests & covered == covered else "*" for value, tests in zip(row, sets, strict=True))
        glob = f"{function}[{'-'.join(parts)}]"
        # In an id with more dashes, a `*` can stand for several parameters.
        longer = (test for test, other in zip(others, rows[len(members) :], strict=True) if len(other) > len(row))
        if (covered & left).bit_count() < _WORTH_A_GLOB or matching([glob], longer):
            glob, covered = members[first], 1 << first
        yield glob
        left &= ~covered


def _widest(sets: Sequence[int], members: int) -> int:
    """Intersect some of the sets so that many of the lowest `members` bits remain and no other does, or return 0."""
    best = 0
    for start in range(len(sets)):  # the result depends on which set is the first to be left out
        kept = list(range(len(sets)))
        for place in (*kept[start:], *kept[:start]):
            without = [each for each in kept if each != place]
            if without and not _intersection(sets, without) >> members:
                kept = without
        found = _intersection(sets, kept)
        best = max(best, 0 if found >> members else found, key=int.bit_count)
    return best


def _intersection(sets: Sequence[int], places: Iterable[int]) -> int:
    found = -1
    for place in places:
        found &= sets[place]
    return found

"""Groups the results of tests into bugs: by the entry that decided them, or else by how they fail."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol, TypeVar

from pytest_kernrepro.model import Verdict

_Item = TypeVar("_Item")


class Judged(Protocol):
    """Has the fields of a `Result` that say which bug it shows."""

    @property
    def verdict(self) -> Verdict: ...
    @property
    def bug(self) -> str: ...
    @property
    def signature(self) -> str: ...


class BugKey(NamedTuple):
    """Tells one bug from another. Exactly one of the two is set."""

    bug: str  # the id of an entry
    signature: str  # how a failure that no entry describes looks


def key_of(result: Judged) -> BugKey | None:
    """Return which bug a test's result is about. A script is a bug of its own, so its results have no key."""
    if result.signature:
        return BugKey("", result.signature)
    return BugKey(result.bug, "") if result.bug else None


def by_bug(items: Iterable[_Item], result_of: Callable[[_Item], Judged]) -> dict[BugKey, list[_Item]]:
    """Return the items of each bug in their own order, the largest bug first. Items without a bug are left out."""
    groups: dict[BugKey, list[_Item]] = {}
    for item in items:
        if key := key_of(result_of(item)):
            groups.setdefault(key, []).append(item)
    return dict(sorted(groups.items(), key=lambda group: (-len(group[1]), group[0])))

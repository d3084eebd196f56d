"""Orders and matches versions as vendors print them, many of which are not valid PEP 440."""

from __future__ import annotations

import operator
import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

_Tokens = tuple[tuple[int, int | str], ...]  # a word is (0, word) and sorts below a number, (1, number)

_FINAL, _POST = 0, 1
# No "c": in MACA's `3.8.0.3-c600u` it starts the name of a card.
_PRE = {"dev": -4, "a": -3, "alpha": -3, "b": -2, "beta": -2, "pre": -1, "preview": -1, "rc": -1}
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}
_CLAUSE = re.compile(r"(===?|[!~<>]=|[<>]|)\s*([\w*?\[](?:[\w*?\[\].+:()/ -]|(?<=\[)!)*)")


class Key(NamedTuple):
    family: str  # the letters before the first number: "gfx"
    release: tuple[int, ...]
    phase: int
    rest: _Tokens
    local: _Tokens


def _tokens(text: str) -> _Tokens:
    found = re.findall(r"([0-9]{1,40})|([^\W\d_]+)", text.lower())
    return tuple((1, int(number)) if number else (0, word) for number, word in found)


@lru_cache(maxsize=4096)
def _parts(version: str) -> Key:
    """Return the key, with the release's trailing zeros still there."""
    public, _, local = version.partition("+")
    tokens = _tokens(public)
    start = next((index for index, (numeric, _) in enumerate(tokens) if numeric), len(tokens))
    end = next((index for index in range(start, len(tokens)) if not tokens[index][0]), len(tokens))
    family = "".join(str(word) for _, word in tokens[:start])
    rest = tokens[end:]
    phase = _PRE.get(str(rest[0][1]), _POST) if rest else _FINAL
    release = tuple(int(number) for _, number in tokens[start:end])
    return Key("" if family == "v" else family, release, phase, rest[1:] if phase < _FINAL else rest, _tokens(local))


def key(version: str) -> Key:
    """Return a sort key for any text: dev < a < b < rc < final < post, then the part after `+` in natural order."""
    parts = _parts(version)
    release = parts.release
    while release and release[-1] == 0:
        release = release[:-1]
    return parts._replace(release=release)


@lru_cache(maxsize=4096)
def clauses(spec: str) -> tuple[tuple[str, str], ...]:
    """Return each comparison as (operator, bound), with "" for a bare value, or raise ValueError with the reason."""
    found = []
    for text in re.split(r"[,，]|(?<=[\w*])\s+(?=[<>=!~])", spec.strip().rstrip(",")):
        clause = _CLAUSE.fullmatch(text.strip())
        if not clause:
            raise ValueError("write a version, or comparisons such as '>=3.5,<3.8'")
        sign, bound = clause[1].replace("===", "=="), clause[2]
        if sign not in ("", "==", "!=") and (is_glob(bound) or " " in bound or not _parts(bound).release):
            raise ValueError(f"'{sign}' needs one plain version after it")
        if sign == "~=" and len(_parts(bound).release) < 2:
            raise ValueError("'~=' needs a version of two parts or more")
        found.append((sign, bound))
    if sum(not sign for sign, _ in found) > 1:
        raise ValueError("a comma means 'and'; write alternatives as a list")
    return tuple(found)


def satisfies(version: str, spec: str) -> bool:
    """Return whether every comparison in `spec` holds. An empty spec always does."""
    return not spec.strip() or all(compare(version, sign, bound) for sign, bound in clauses(spec))


def has_ordered_local(version: str) -> bool:
    """Return whether the part after `+` is a version, as `+metax3.8.1.0` is. `+cpu` and `+git89458660` are not."""
    local = version.partition("+")[2]
    return bool(re.search(r"\d\.\d|\.a?\d|dtk\d", local)) and not re.search(r"git|[0-9a-f]{7}", local)


def is_glob(text: str) -> bool:
    return any(character in text for character in "*?[")


def compare(version: str, sign: str, bound: str) -> bool:
    """Make one comparison. A bound without a `+` part ignores the version's."""
    if sign == "!=":
        return not compare(version, "==", bound)
    if is_glob(bound):
        stem = bound.removesuffix(".*")
        if not is_glob(stem):
            return _starts_with(version, stem)
        return any(fnmatchcase(each.lower(), bound.lower()) for each in (version, version.partition("+")[0]))
    if not sign:
        return _starts_with(version, bound)
    if sign == "~=":
        series = ".".join(map(str, _parts(bound).release[:-1]))
        return compare(version, ">=", bound) and _starts_with(version, _parts(bound).family + series)
    have, want = key(version if "+" in bound else version.partition("+")[0]), key(bound)
    return have.family == want.family and bool(_ORDER[sign](have, want))


def _starts_with(version: str, prefix: str) -> bool:
    """Compare part by part, so that `3.1` covers `3.1.2` and not `3.10`."""
    have, want = _parts(version), _parts(prefix)
    if "+" in prefix:
        return key(version)[:4] == key(prefix)[:4] and have.local[: len(want.local)] == want.local
    if want.phase != _FINAL:
        return key(version)[:3] == key(prefix)[:3] and have.rest[: len(want.rest)] == want.rest
    padded = have.release + (0,) * len(want.release)
    return have.family == want.family and padded[: len(want.release)] == want.release

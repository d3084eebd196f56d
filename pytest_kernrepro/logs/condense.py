"""Cuts a large log down to the parts that can matter, in time and memory that grow only with its size.

Those parts are its two ends and the surroundings of the first and last places of each wanted text. Each text has a
share of its own, so a million errors of one kind do not crowd out one of another.
"""

from __future__ import annotations

import codecs
import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice

from pytest_kernrepro.files.text import encoding_of
from pytest_kernrepro.logs.wanted import Wanted, letters_of, quartets_in
from pytest_kernrepro.model import KernreproError
from pytest_kernrepro.rules.signature import found, plain

#: A log up to this size needs no cutting.
SMALL = 256 << 10

_CHUNK = 512 << 10
_OVERLAP = 2000
_HEAD, _TAIL, _TRACEBACK = 4 << 10, 24 << 10, 24 << 10
#: The most that is kept on each side of one place, and around all places together.
_AROUND, _AROUND_ALL = 1000, 200 << 10
_PLACES = 3
#: So few texts are quicker to search for one by one.
_FEW = 20
_DECORATIONS = ("\x1b", "\r", "[rank", "[default", " pid=")
_WARNING = re.compile(rb"Warning|WARN|warning|INFO|DEBUG")


def condensed(data: bytes, wanted: Iterable[Wanted]) -> str:
    """Return the parts of the log that matter, in their order."""
    log = _as_plain_utf8(data)
    candidates = _candidates(log, list(wanted))
    places = {*_first_places(log, candidates), *_last_places(log, candidates)}
    reach = min(_AROUND, _AROUND_ALL // (2 * len(places) + 1))
    spans = [(0, _HEAD), (len(log) - _TAIL, len(log)), *((at - reach, at + reach) for at in places)]
    if (traceback := log.rfind(b"most recent call")) >= 0:  # Its frames tell where the error was raised.
        spans.append((traceback - reach, traceback + _TRACEBACK))
    return "\n".join(log[start:end].decode("utf-8", "replace") for start, end in _whole_lines(log, spans))


def _as_plain_utf8(data: bytes) -> bytearray:
    """Decode the log piece by piece, since one string for all of it would take up to four bytes a character."""
    start = next((at for at in range(0, len(data), _CHUNK) if not data[at : at + _CHUNK].isascii()), 0)
    ends = range(start + _CHUNK, start + 2 * _CHUNK, 4)  # Two ASCII bytes end a character in every encoding.
    end = next((at for at in ends if data[at - 2 : at].isascii()), ends.stop)
    decode = codecs.getincrementaldecoder(encoding_of(data[start:end]))("ignore").decode
    log = bytearray()
    rest = ""
    for at in range(0, len(data), _CHUNK):
        text = rest + decode(data[at : at + _CHUNK])
        end = text.rfind("\n") + 1 or len(text)
        text, rest = text[:end], text[end:]
        log += (plain(text) if any(each in text for each in _DECORATIONS) else text).encode()
    log += rest.encode()
    return log


def _candidates(log: bytearray, wanted: list[Wanted]) -> dict[int, list[Wanted]]:
    """Map the start of each chunk to the texts whose letters it contains."""
    quartets = frozenset(quartet for text in wanted for quartet in text.quartets)
    alphabet = frozenset(letter for text in wanted for letter in text.alphabet)
    candidates = {}
    for start in range(0, len(log), _CHUNK):
        letters = _Chunk(log, start).letters
        absent = {letter for letter in alphabet if letter not in letters}
        possible = [text for text in wanted if absent.isdisjoint(text.alphabet)]
        present = quartets_in(letters, quartets) if len(possible) > _FEW else quartets
        holds = cache(letters.__contains__)
        candidates[start] = [text for text in possible if text.may_be_among(present) and all(map(holds, text.parts))]
    return candidates


def _first_places(log: bytearray, candidates: dict[int, list[Wanted]]) -> Iterator[int]:
    """Yield the first few places of each text, and as many outside warnings, which must not hide an error."""
    anywhere: Counter[Wanted] = Counter()
    outside_warnings: Counter[Wanted] = Counter()
    for start, texts in candidates.items():
        chunk = _Chunk(log, start)
        for text in (text for text in texts if outside_warnings[text] < _PLACES):
            places = chunk.first_places(text)
            if anywhere[text] < _PLACES:
                yield from places
            anywhere[text] += len(places)
            places = chunk.without_warnings.first_places(text) if places else []
            outside_warnings[text] += len(places)
            yield from places


def _last_places(log: bytearray, candidates: dict[int, list[Wanted]]) -> Iterator[int]:
    """Yield places at or near the last one of each text."""
    done: set[Wanted] = set()
    for start, texts in reversed(candidates.items()):
        if done.issuperset(texts):
            continue
        whole = _Chunk(log, start)
        ends = [_Chunk(log, start, max(len(whole.data) - size, 0)) for size in (4 << 10, 16 << 10, 128 << 10)]
        for text in (text for text in texts if text not in done and whole.first_places(text)):
            done.add(text)
            yield from next(filter(None, (chunk.first_places(text) for chunk in (*ends, whole))))


class _Chunk:
    def __init__(self, log: bytearray, start: int, skipped: int = 0) -> None:
        self._log = log
        self._start = start + skipped
        self.data = bytes(log[self._start : start + _CHUNK + _OVERLAP])

    @cached_property
    def letters(self) -> bytes:
        return letters_of(self.data)

    @cached_property
    def text(self) -> str:
        return self.data.decode("utf-8", "surrogateescape")

    @cached_property
    def without_warnings(self) -> _Chunk:
        """Return a copy in which warnings and indented lines, which are mostly quoted source, are blank."""
        copy = _Chunk(self._log, self._start)
        lines = self.data.split(b"\n")
        if self._start and len(lines[0]) < _OVERLAP:  # The chunk before has the whole of this line.
            lines[0] = b" " * len(lines[0])
        copy.data = b"\n".join(
            [b" " * len(line) if line and (line[0] == 32 or _WARNING.search(line, 0, 100)) else line for line in lines]
        )
        return copy

    def first_places(self, wanted: Wanted) -> list[int]:
        """Return the first few offsets in the log at which this chunk has the text."""
        if wanted.pattern is None:
            hits = islice(wanted.in_letters.finditer(self.letters), _PLACES)
            return [self._start + self._offset_of_letter(hit.start()) for hit in hits]
        places: list[int] = []
        at = 0
        with contextlib.suppress(KernreproError):  # Triage itself reports a regex that never finishes.
            while len(places) < _PLACES and (hit := found(wanted.pattern, self.text[at:])):
                places.append(self._start + len(self.text[: at + hit.start()].encode("utf-8", "surrogateescape")))
                at += hit.end()
        return places

    def _offset_of_letter(self, index: int) -> int:
        low, high = 0, len(self.data)
        while high - low > 1:
            middle = (low + high) // 2
            count = len(letters_of(self.data[low:middle]))
            low, high, index = (low, middle, index) if index < count else (middle, high, index - count)
        return low


def _whole_lines(log: bytearray, spans: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Sort the spans, and join those that touch. Each grows to the ends of its lines, if those are near."""
    joined: list[tuple[int, int]] = []
    for start, end in sorted((max(start, 0), end) for start, end in spans):
        # Quoted source is known by the line above it, so a span starts with a line that is not indented.
        earlier = [line.end() for line in re.finditer(rb"\n(?=\S)", log[max(start - 500, 0) : start + 1])]
        start = max(start - 500, 0) + earlier[-1] if earlier else start
        end = max(end, log.find(b"\n", end, end + 500))
        if joined and start <= joined[-1][1] + 1:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined

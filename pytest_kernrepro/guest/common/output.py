"""Keeps a bounded log of output of any size."""

from __future__ import annotations

import re
from typing import Iterable

#: So many bytes are kept from the start, where compilers print the cause, and as many from the end.
KEPT = 128 * 1024
_HITS_PER_WORD = 8
_BEFORE, _AFTER = 500, 1000
_ALWAYS_WATCHED = ("error", "Error", "ERROR", "Assertion", "out of memory")
# Freezing the warm parent's heap makes nanobind report leaks at exit, which a plain run does not.
_FROZEN_LEAKS = re.compile(
    r"^nanobind: (?:leaked \d+ .*\n(?: - .*\n)*|this is likely caused .*\n(?:See https.*\n?)?)", re.M
)


class Log:
    """Keeps the start and the end of a stream, and from between them the lines that hold a watched word."""

    def __init__(self, watch: Iterable[str] = ()) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self._middle: list[bytes] = []
        self._dropped = 0
        self._hits_left = {word.encode(): _HITS_PER_WORD for word in (*watch, *_ALWAYS_WATCHED)}

    def add(self, data: bytes) -> None:
        self._tail += data
        if len(self._tail) > 8 * KEPT:
            self._shorten()

    def _shorten(self) -> None:
        if not self._head:
            self._head = self._tail[: self._boundary(KEPT)]
            del self._tail[: len(self._head)]
        cut = self._boundary(len(self._tail) - KEPT)
        for word in self._hits_left:
            self._keep_lines_with(word, cut)
        del self._tail[:cut]
        self._dropped += cut

    def _boundary(self, near: int) -> int:
        """Return a place to cut that splits no line, or at least no word: half a secret would not be recognised."""
        end = near + KEPT // 8
        return self._tail.find(b"\n", near, end) + 1 or self._tail.find(b" ", near, end) + 1 or near

    def _keep_lines_with(self, word: bytes, cut: int) -> None:
        end = 0
        while self._hits_left[word]:
            at = self._tail.find(word, end, cut + len(word))
            if at < 0:
                return
            start, end = self._around(at, at + len(word))
            self._hits_left[word] -= 1
            piece = bytes(self._tail[start:end])
            if piece not in self._middle:
                self._middle.append(piece)

    def _around(self, start: int, end: int) -> tuple[int, int]:
        """Widen a span to whole lines, or at least to whole words, so that no secret is cut in half."""
        low, high = max(0, start - _BEFORE), end + _AFTER
        first = self._tail.find(b"\n", low, start) + 1 or low and (self._tail.find(b" ", low, start) + 1 or start)
        return first, self._tail.rfind(b"\n", end, high) + 1 or self._tail.rfind(b" ", end, high) + 1 or end

    def text(self, forked: bool = False) -> str:
        if len(self._tail) > (2 if self._head else 3) * KEPT:
            self._shorten()
        if self._dropped:
            gap = f"[... {self._dropped} bytes left out, but for the lines below ...]\n".encode()
            pieces = [bytes(self._head), gap, *self._middle, b"[...]\n"]
            data = b"".join(piece if piece.endswith(b"\n") else piece + b"\n" for piece in pieces) + self._tail
        else:
            data = bytes(self._tail)
        text = data.decode("utf-8", "backslashreplace")
        return _FROZEN_LEAKS.sub("", text) if forked else text

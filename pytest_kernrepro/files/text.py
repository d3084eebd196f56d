"""Reads and writes text files in any common encoding and with any line ends, and formats text for messages."""

from __future__ import annotations

import codecs
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from pytest_kernrepro.model import KernreproError

MIB = 1 << 20
#: What a terminal would obey, HTML forbids or reorders the text around it. Tabs and line feeds are not among them.
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_SAMPLE = 1 << 16


def decode(data: bytes, declared: str | None = None) -> str:
    """The text, with "\\n" line ends and no byte order mark. `declared` is the encoding that the file claims."""
    text = data.decode(encoding_of(data, declared), "replace").lstrip("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(data: bytes, declared: str | None = None) -> str:
    """The most likely codec. It leaves a byte order mark in the text, so that encoding gives the same bytes back."""
    for mark, name in _MARKS:
        if data.startswith(mark):
            return name
    even, odd = data[:_SAMPLE:2].count(0), data[1:_SAMPLE:2].count(0)
    if max(even, odd) > max(min(len(data), _SAMPLE) // 8, 4 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    if declared and _decodes(data, declared):
        return declared
    return "utf-8" if _decodes(data, "utf-8") else _legacy_encoding(data)


def _decodes(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except (ValueError, LookupError):
        return False
    return True


def _legacy_encoding(data: bytes) -> str:
    """Tells UTF-8 with a few bad bytes, GBK and Western text apart."""
    foreign = b"\n".join(re.findall(rb"(?:[\x80-\xff][\x30-\x7e]?){1,3000}", data)[:_SAMPLE])
    as_utf8 = foreign.decode("utf-8", "replace")
    bad = as_utf8.count("\ufffd")
    if len(re.findall("[^\x00-\x7f]", as_utf8)) - bad > bad:
        return "utf-8"
    # Common Chinese characters have the high bit in both bytes; an accented letter stands alone among plain ones.
    paired = len(re.findall(rb"[\xa1-\xf7][\xa1-\xfe]", foreign))
    if 4 * paired >= len(re.findall(rb"[\x80-\xff]", foreign)) and (
        foreign.decode("gb18030", "replace").count("\ufffd") * 4 <= paired
    ):
        return "gb18030"
    return "cp1252" if _decodes(data, "cp1252") else "latin-1"


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with open(path, "rb") as file:
            # Asking for `limit` bytes at once would allocate them, which costs more than reading a small file.
            data = file.read(min(_SAMPLE, limit + 1))
            if len(data) == _SAMPLE:
                data += file.read(limit + 1 - _SAMPLE)
    except OSError as error:
        raise KernreproError(f"{path}: cannot be read: {error.strerror or error}") from None
    if len(data) > limit:
        size = f"{limit // MIB} MiB" if limit >= MIB else f"{limit} bytes"
        raise KernreproError(f"{path}: is larger than the limit of {size}")
    return data


def read_text(path: Path, limit: int) -> str:
    return decode(read_bytes(path, limit))


def encode_like(original: bytes, text: str, declared: str | None = None) -> bytes:
    """`text`, an edit of `decode(original)`, in the original's encoding. Lines around the edit keep their own ends."""
    encoding = encoding_of(original, declared)
    before = original.decode(encoding, "surrogateescape")
    mark = "\ufeff" if before.startswith("\ufeff") else ""
    kept = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", before.lstrip("\ufeff"))
    old, new = (re.findall(r".*\n|.+", each) for each in (decode(original, declared), text))
    head = _common_length(old, new)
    tail = _common_length(old[head:][::-1], new[head:][::-1])
    ending = re.search(r"\r\n?|\n", "".join(kept[max(head - 1, 0) : head + 1]))
    edited = "".join(new[head : len(new) - tail]).replace("\n", ending[0] if ending else "\n")
    return "".join([mark, *kept[:head], edited, *kept[len(kept) - tail :]]).encode(encoding, "surrogateescape")


def _common_length(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def write_atomic(path: Path, data: bytes | str) -> None:
    """Replace the file whole or not at all. Its permissions stay, and a symbolic link stays one."""
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".kernrepro-{os.urandom(6).hex()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(scratch, "xb") as file:
                file.write(data.encode("utf-8", "backslashreplace") if isinstance(data, str) else data)
            if target.exists():
                scratch.chmod(stat.S_IMODE(target.stat().st_mode))
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise KernreproError(f"{path}: cannot be written: {error.strerror or error}") from None


def with_spaces(text: str, blanks: str = "\xa0\u3000") -> str:
    """Replace those blanks with spaces, except inside quotes. Web pages and Chinese keyboards give the default ones."""
    return re.sub(rf"""("(?:[^"\\\n]|\\.)*"|'[^'\n]*')|[{blanks}]""", lambda found: found[1] or " ", text)


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return the end of a message about an unknown word: the choice that was probably meant, or all choices."""
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word[:100].lower(), by_lower, n=1, cutoff=0.65)
    if close:
        return f"did you mean {by_lower[close[0]]!r}?"
    names = list(by_lower.values())
    return f"choose from {', '.join(names[:30])}{', ...' if names[30:] else ''}" if names else "there are none"


def flattened(text: str) -> str:
    """Replace each tab, line end and unprintable character with a space."""
    return UNPRINTABLE.sub(" ", text).replace("\t", " ").replace("\n", " ")


def quoted(value: object) -> str:
    """Format a user's value for a message, short and free of control characters."""
    text = repr(value)
    return text if len(text) <= 100 else f"{text[:97]}..."


def shown_path(path: Path) -> str:
    """Return the path relative to the working folder, if it is inside it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)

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

#: The encodings that the library chooses from, and the most "chaos" that it may find in the text that each gives.
#: Symbols count as chaos too, so the limit is low only where bytes may well be valid by chance.
_ENCODINGS = {"utf_8": 2, "utf_16": 2, "utf_32": 2, "gb18030": 0.4, "utf_16_le": 0.4, "utf_16_be": 0.4, "cp1252": 0.1}
_BLOCK = 1 << 16
_LONG_ASCII_RUN = re.compile(rb"[\x01-\x7f]{20,}")


def decode(data: bytes, declared: str | None = None) -> str:
    """Return the text, with "\\n" line ends and no byte order mark. `declared` is the encoding that the file claims."""
    text = data.decode(encoding_of(data, declared), "replace").lstrip("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def encoding_of(data: bytes, declared: str | None = None) -> str:
    """Return the codec that charset-normalizer finds, or UTF-8 if it finds none."""
    from charset_normalizer import from_bytes

    claimed = codecs.lookup(declared or "utf-8").name
    matches = from_bytes(
        (f"coding: {claimed}\n".encode() if declared else b"") + _sample(data),
        cp_isolation=[claimed, *_ENCODINGS],
        preemptive_behaviour=bool(declared),
        threshold=2,  # Only text that is full of NULs has more chaos than this.
        language_threshold=2,  # Code and logs are in no human language, so none may count.
    )
    # The library's own order would turn the valid UTF-8 of "Δ≤ε" into the Western "Î”â‰¤Îµ".
    fitting = [each for name in (claimed, "utf-8") for each in matches if codecs.lookup(each.encoding).name == name]
    fitting += [each for each in matches if each.chaos <= _ENCODINGS.get(each.encoding, 0)]
    return fitting[0].encoding if fitting else "utf_8"


def _sample(data: bytes) -> bytes:
    """Return the first stretch that is not plain ASCII, since the library would look at only five short pieces."""
    blocks = ((at, data[at : at + _BLOCK]) for at in range(0, len(data), _BLOCK))
    start = next((at for at, block in blocks if not block.isascii() or 0 in block), len(data))
    # Each cut keeps whole characters in every encoding, for the library rules out one that fails anywhere.
    ends = range(start + 2 * _BLOCK, start + 3 * _BLOCK, 4)
    end = next((at for at in ends if data[at - 2 : at].isascii()), ends.stop)
    sample = _LONG_ASCII_RUN.sub(lambda run: run[0][:8] + run[0][-8 - len(run[0]) % 4 :], data[start:end])
    # To the library, colours, progress bars and the zeros that a crash leaves are signs of a wrong encoding.
    return re.sub(rb"[\x08\x1b]", b" ", sample).replace(b"\0" * 4, b"") + b" " * (len(sample) % 2)


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with open(path, "rb") as file:
            # Asking for `limit` bytes at once would allocate them, which costs more than reading a small file.
            data = file.read(min(_BLOCK, limit + 1))
            if len(data) == _BLOCK:
                data += file.read(limit + 1 - _BLOCK)
    except OSError as error:
        raise KernreproError(f"{path}: cannot be read: {error.strerror or error}") from None
    if len(data) > limit:
        size = f"{limit // MIB} MiB" if limit >= MIB else f"{limit} bytes"
        raise KernreproError(f"{path}: is larger than the limit of {size}")
    return data


def read_text(path: Path, limit: int) -> str:
    return decode(read_bytes(path, limit))


def encode_like(original: bytes, text: str, declared: str | None = None) -> bytes:
    """Encode `text`, an edit of `decode(original)`, as the original was. Lines around the edit keep their bytes."""
    encoding = encoding_of(original, declared)
    if encoding in ("utf_16", "utf_32"):  # These would write this machine's byte order.
        encoding += "_le" if original.startswith(codecs.BOM_LE) else "_be"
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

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

#: With a Western code page among these, or with no list, the library would garble Chinese.
_ENCODINGS = ("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030")
_BLOCK = 1 << 16


def decode(data: bytes, declared: str | None = None) -> str:
    """Return the text, with "\\n" line ends and no byte order mark. `declared` is the encoding that the file claims."""
    text = data.decode(encoding_of(data, declared), "replace").lstrip("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def encoding_of(data: bytes, declared: str | None = None) -> str:
    """Return the codec that charset-normalizer finds. That is UTF-8 if UTF-8 fits, or if nothing does."""
    from charset_normalizer import from_bytes

    fitting = from_bytes(
        data.replace(b"\x1b", b" "),  # The library would count a log's colours as signs of a wrong encoding.
        cp_isolation=[declared or "utf_8", *_ENCODINGS],
        preemptive_behaviour=bool(declared),
        threshold=0.3,
    )
    # The library's best match for the valid UTF-8 of "föö" is Chinese.
    return "utf_8" if not fitting or any(each.encoding == "utf_8" for each in fitting) else fitting[0].encoding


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


def write_atomic(path: Path, data: bytes | Iterable[str]) -> None:
    """Replace the file whole or not at all. Its permissions stay, and a symbolic link stays one."""
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".kernrepro-{os.urandom(6).hex()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(scratch, "xb") as file:
                for piece in [data] if isinstance(data, bytes | str) else data:
                    file.write(piece.encode("utf-8", "backslashreplace") if isinstance(piece, str) else piece)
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

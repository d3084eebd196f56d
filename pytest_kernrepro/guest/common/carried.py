"""Turns a file that is no Python source into the text in which it is hashed and sent with a script, and back."""

from __future__ import annotations

import binascii

#: Ends the names of captured tensors' files. They go in Base64, since escaping their bytes is ten times as slow.
CAPTURED = ".raw.gz"
#: Starts the text of such a file. Its NUL shows, as in other binary files, that there is nothing to read in it.
_BASE64 = "\0base64\0"


def text_of(name: str, data: bytes) -> str:
    if name.endswith(CAPTURED) or data.startswith(_BASE64.encode()):
        return _BASE64 + binascii.b2a_base64(data, newline=False).decode()
    return data.decode("utf-8", "surrogateescape")


def bytes_of(text: str) -> bytes:
    if text.startswith(_BASE64):
        return binascii.a2b_base64(text[len(_BASE64) :])
    return text.encode("utf-8", "surrogateescape")

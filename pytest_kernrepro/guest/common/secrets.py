"""Removes secrets from text before it is stored or shown."""

from __future__ import annotations

import json
import re
from typing import Mapping
from urllib.parse import quote, unquote

MASK = "***"

_SECRET_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|COOKIE|(API|ACCESS|PRIVATE)KEY|AUTHORIZATION|WEBHOOK)"
    r"(_|\d|$)|(^|_)(KEY|(SSH)?PASS|AUTH|PAT|JWT|DSN)(_|\d|$)|_PWD?$",
    re.IGNORECASE,
)
_NAMES_A_PLACE = re.compile(r"_(FILE|PATH|DIR|SOCK)$|^GIT_CONFIG_KEY_", re.IGNORECASE)
# Masking these would garble a log, and with it the signatures that are matched against it.
_ORDINARY = re.compile(r".{0,3}|\d{1,5}|true|false|none|null|auto|default|enabled|disabled", re.IGNORECASE)
_COLOUR = re.compile(r"\x1b\[[\d;:]*[mK]")
_URL_LOGIN = re.compile(r"(?<=://)([^\s/?#'\"<>]{1,2000})(?=@)")
# In a variable, people leave out the scheme of a proxy, and do not escape the `#` or `/` of a password.
_LOOSE_PASSWORD = re.compile(r"://[^\s/:@]{1,200}:(?!\d+[/,;])(\S{1,2000})@")
_URL_QUERY = re.compile(
    r"([?&][\w-]{0,40}(?:token|key|secret|password|signature|sig|credential|auth)=)([^\s&#'\"<>]+)", re.IGNORECASE
)
_WELL_KNOWN = re.compile(
    r"\b(?:gh[opsur]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|hf_[A-Za-z0-9]{30,}|AKIA[0-9A-Z]{16}"
    r"|xox[abpr]-[\w-]{20,}|pypi-[\w-]{50,}|sk-[\w-]{32,})"
)


def is_secret(name: str) -> bool:
    """Return whether an environment variable's name says that its value is a secret."""
    return bool(_SECRET_NAME.search(name)) and not _NAMES_A_PLACE.search(name)


def uncoloured(text: str) -> str:
    """Remove colour codes, which can split a secret, and whose last letter hides where a path or a token starts."""
    return _COLOUR.sub("", text)


def redact(text: str, environ: Mapping[str, str]) -> str:
    """Return the text without the secrets of this environment, the logins in URLs, and well-known kinds of token."""
    if not text:
        return text
    text = uncoloured(text)
    for secret in sorted(_secrets(environ), key=len, reverse=True):
        text = text.replace(secret, MASK)
    text = _URL_QUERY.sub(r"\1" + MASK, _URL_LOGIN.sub(MASK, text))
    return _WELL_KNOWN.sub(MASK, text)


def _secrets(environ: Mapping[str, str]) -> set[str]:
    found = set()
    for name, value in environ.items():
        if is_secret(name):
            found.add(value)
            found.update(line.strip() for line in value.splitlines() if len(line.strip()) >= 16)
        if name.lower().endswith("_proxy") and "://" not in value:
            value = f"http://{value}"
        if "://" in value:
            found.update(_LOOSE_PASSWORD.findall(value))
            for login in _URL_LOGIN.findall(value):
                user, _, password = login.partition(":")
                found.add(unquote(password or (user if len(user) >= 16 else "")))
            found.update(unquote(token) for _, token in _URL_QUERY.findall(value))
    return {
        spelling
        for secret in found
        if not _ORDINARY.fullmatch(secret)
        for spelling in (secret, repr(secret)[1:-1], json.dumps(secret)[1:-1], quote(secret, "", errors="replace"))
    }

"""Removes user names, home paths, host names and secrets from what is about to be published."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from pytest_kernrepro import vendors
from pytest_kernrepro.guest.common.secrets import MASK, redact

#: These name nobody, and are also words that a log or a script needs.
_COMMON = frozenset(
    {"root", "user", "admin", "ubuntu", "debian", "test", "runner", "docker", "dev", "app", "work", "build", "data"}
    | {"host", "localhost", "local", "node", "server", "worker", "master", "main", "home", "tmp", "default", "kernel"}
    | {"python", "torch", "triton", "jax", "numpy", "cuda", "cpu", "gpu", "npu"}
    | {"max", "min", "sum", "linux", "device"}
)
_END = r"(?![\w-])"
_HOME = re.compile(r"(?:/(?:home\d?|Users)/|\b[A-Z]:\\+Users\\+)([\w@-]+(?:\.[\w-]+)*)")
#: An e-mail address, a login, or a shell's prompt. Python's `xs@self.weight` is none of them.
_LOGIN = re.compile(
    r"(?<![\w.+-])([\w.+-]{2,64})@"
    r"([a-zA-Z][\w-]*(?:\.[\w-]+)*\.(?:com|org|net|edu|gov|dev|local|internal|(?!to|mm)[a-z]{2})\b(?![(\w])"
    r"|[\w.-]+(?=:[~/]| [~/]))"
)
_INTERNAL = re.compile(
    r"(?<=://)[\w.-]+\.(?:local|internal|intra|lan|corp)\b(?:\.[\w-]+)*"
    r"|(?<=://\*\*\*@)[\w.-]+"  # a server that needs a login
    r"|(?i:\b(?:fe80|fd[0-9a-f]{2}):(?::?[0-9a-f]{1,4}:?){2,7})(?<!:)"
    # Four numbers may as well be a version, as MACA's and cuDNN's are. So 10.x counts only where an address stands.
    r"|(?<![\w.])(?:192\.168|172\.(?:1[6-9]|2\d|3[01]))\.\d+\.\d+\b"
    r"|(?<![\w.])\d+\.\d+\.\d+\.\d+(?=:\d{2,5}\b|<\d+>|['\"], \d{2,5}\))"
)
_ADDRESS = re.compile(r"(://|@|(?i:(?:\b|_)(?:ip|addr|address|host|inet))['\"]?[=: ] ?['\"]?)\d+\.\d+\.\d+\.\d+\b")
#: The part of a host's name that its neighbours share: `example.com`, `example.edu.cn`.
_DOMAIN = re.compile(r"\.([\w-]+\.(?:(?:com?|edu|ac|org|net|gov)\.[a-z]{2}|[a-z]{2,}))$")
_CREDENTIAL = re.compile(
    r"((?:TOKEN|(?i:password|passwd|secret|(?:secret|api|access)[_-]?key|(?:auth|access|api|hf)[_-]token))"
    r"""["']?\]? ?[=:] ?(?:["']|(?<=\w=)(?![\w.]+[(\[]))"""
    r"""|\bAuthorization["']?: ["']?\w+ |\bBearer |--(?:token|password)[= ])"""
    r"""(?!\d+\b|<)[^\s"',;)]{6,}"""
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----.{0,8000}?-----END [A-Z ]*PRIVATE KEY-----", re.DOTALL)


class Scrubber:
    """Replaces private details with plain words, so that a script still parses afterwards."""

    def __init__(
        self, machines: Sequence[Mapping[str, list[str]]], environs: Sequence[Mapping[str, str]], texts: Iterable[str]
    ):
        """`machines` are answers of `private_names`. More names are learnt from the paths and logins in `texts`."""
        users, homes, hosts = (
            {name for each in machines for name in each[kind]} for kind in ("users", "homes", "hosts")
        )
        for text in texts:
            users.update(_HOME.findall(text))
            hosts.update(host for _, host in _LOGIN.findall(text) if "." not in host)
        # In a signature the dots are escaped.
        domains = {name.replace(".", dot) for host in hosts for name in _DOMAIN.findall(host) for dot in (".", r"\.")}
        hosts.update([host.partition(".")[0] for host in hosts])
        self._environs = environs
        self._replacements = [
            (_any_of((home.rstrip("/") for home in homes if len(home) > 4), r"(?<![\w.])", _END), "/home/user"),
            (_HOME, "/home/user"),
            (_LOGIN, "user@host"),
            (_INTERNAL, "host"),
            (_ADDRESS, r"\1host"),
            (_any_of(domains, r"(?<![\w.-])(?:[\w-]{1,63}\\?\.){0,8}", _END), "host"),
            (_any_of(_distinctive(hosts), r"(?<![^\W_])", r"(?:(?:\.[a-z][\w-]*){2,}(?![\w(]))?(?![^\W_])"), "host"),
            (_any_of(_distinctive(users), r"(?<![^\W_])", r"(?![^\W_])"), "user"),
            (
                _any_of(users - {"", *_COMMON, *vendors.names()}, r"(?<=[/_])", r"(?=/)"),
                "user",
            ),  # short ones, in paths only
        ]

    def __call__(self, text: str) -> str:
        for environ in self._environs:
            text = redact(text, environ)
        text = _CREDENTIAL.sub(rf"\1{MASK}", _PRIVATE_KEY.sub(MASK, text))
        for pattern, stand_in in self._replacements:
            text = pattern.sub(stand_in, text)
        return text


def _distinctive(names: Iterable[str]) -> list[str]:
    common = {*_COMMON, *vendors.names()}
    return [name for name in names if len(name) > 2 and not name.isdigit() and name.lower() not in common]


def _any_of(words: Iterable[str], before: str, after: str) -> re.Pattern[str]:
    choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    return re.compile(f"{before}(?:{choices}){after}", re.IGNORECASE)

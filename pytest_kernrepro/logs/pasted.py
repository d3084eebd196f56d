"""Repairs a log that a forum, a mail program or a chat has reformatted."""

from __future__ import annotations

import html
import re
import unicodedata
import warnings
from itertools import pairwise

from pytest_kernrepro.rules.signature import plain

_TYPOGRAPHY = str.maketrans(
    {
        **dict.fromkeys("‘’‚′", "'"),
        **dict.fromkeys("“”„″", '"'),
        **dict.fromkeys("–—", "--"),
        **dict.fromkeys("‐‑−", "-"),
        **dict.fromkeys("\u2028\u2029\x85", "\n"),
        **dict.fromkeys("\u200b\u200c\u200d\u2060\ufeff\xad\0"),
        "×": "x",
    }
)
_BREAK = re.compile(r"<br ?/?>\n?|</(?:p|div|li|pre)>\n?", re.IGNORECASE)
_TAG = re.compile(
    r"</?(?:p|div|span|pre|code|em|strong|b|i|li|ol|ul|blockquote|details|summary)(?: [^<>\n]{0,300})?>"
    r"|</a>|<a href[^<>\n]{0,999}>|\[/?(?:code|quote)(?:=[^\]\n]{0,80})?\]"
)
_ENTITY = re.compile(r"&(?:amp;)*(#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-z]{2,8});")
_STRAY_COLOUR = re.compile(r"(?:\\x1b|\\u001b|\\033|\\e|\^\[|[␛←\ufffd])\[[\d;]*[mK]|\[\d{1,2}(?:;\d{1,3})*m(?!s)")
_QUOTE_MARKS = re.compile(r"^(?: ?>)+ ?|^[a-z][\w.-]+ {1,30}\| ", re.MULTILINE)
#: What only ever starts a line.
_START = (
    r'\[rank\d+\]:|\(\w+ pid=\d|Traceback \(most recent|File "|LLVM ERROR|loc\("|\[(?:ERROR|INFO|WARNING|EVENT)\]'
    r"|(?:\w+\.)*[A-Z]\w*(?:Error|Exception):|[EFWI]\d{4} \d\d:|\d{4}-\d\d-\d\d[ T]\d\d:|\[\d\d:\d\d:\d\d|#\d+ +0x"
    r"|ptxas (?:fatal|info)|(?:\w+: )?[\w/.+-]+:\d+:(?:\d+:)? |Stack dump|PLEASE submit"
    r"|During handling of|The above exception"
)
_BUILT_IN = r"(?<!Xla)(?<!Jax)(?:Runtime|Import|Type|Value|OS|Assertion)Error:"
_STARTS_LINE = re.compile(rf"\s*(?:{_START}|\^|error:|note:)")
_SEAM = re.compile(
    rf'(?<=\s)(?={_START})|(?<=\S)(?=\[rank\d+\]:|Traceback \(most recent|File "|{_BUILT_IN})|(?<=[)^])(?={_START})'
)
#: A heading that pytest pads to the width of the terminal.
_RULED = re.compile(r"([=_-])\1+ .* \1{2,}$")
_GLUED = re.compile(r'call last\):.*\S|", line \d+, in .*(?:File "|Error:)')

#: What forums add, drop or swap: spacing, emphasis, quotes, escapes and dashes.
_FRAGILE = " \t\n_*`'\"\\~-"
_FRAGILE_RUN = re.compile(f"(?<=\\d)(\\s+)(?=\\d)|[{re.escape(_FRAGILE)}]+")
_ATOM = re.compile(
    r"(?P<syntax>\(\?(?:P<\w+>|P=\w+\)|<?[=!]|[a-zA-Z-]*[:)]|>)|[()|]|\\[1-9])"
    r"|(?P<atom>\[\^?\]?(?:\\.|[^\]\\])*\]|\\x..|\\u....|\\.|.)(?P<count>(?:[*+?]|\{[\d,]+\})\??)?",
    re.DOTALL,
)
_NOT_INSIDE_A_NUMBER = r"(?!(?<=\d)\d)"


def repair(text: str, may_be_wrapped: bool = True) -> str:
    """Return the log as the program printed it, as far as that can be known."""
    text = _TAG.sub("", _BREAK.sub("\n", text))
    text = _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]};"), text)
    if text.count("\\n") > 2 * text.count("\n"):  # pasted from JSON or a repr
        text = re.sub(r"(?:\\r)?\\n", "\n", text).replace('\\"', '"').replace("\\t", "\t")
    text = unicodedata.normalize("NFKC", text.translate(_TYPOGRAPHY))
    text = re.sub(r"\\(?=[_*`\[\]<>#])", "", _QUOTE_MARKS.sub("", text))
    lines = _unwrapped(text.split("\n")) if may_be_wrapped else text.split("\n")
    alone = sum(bool(line.strip(" `")) for line in lines) == 1
    lines = [_SEAM.sub("\n", line) if alone or _GLUED.search(line, 0, 4000) else line for line in lines]
    return plain(_STRAY_COLOUR.sub("", plain("\n".join(lines))))


def _unwrapped(lines: list[str]) -> list[str]:
    """Join lines that a fixed width has broken: the next word would not have fitted, and it starts nothing new."""
    width = max((len(line) for line in lines if " " in line.strip() and not _RULED.match(line)), default=0)
    if not 30 <= width <= 200:
        return lines
    broken = [
        bool(after.strip()) and len(line.rstrip()) + len(after.split()[0]) >= width and not _STARTS_LINE.match(after)
        for line, after in pairwise(lines)
    ]
    # Lines of progress are all of one length, and differ only in their numbers.
    shapes = [re.sub(r"[\d\s]", "", line) for line in lines]
    repeated = {shape for shape, after in pairwise(shapes) if shape == after}
    repeated.update(shape for shape, line in zip(shapes, lines, strict=True) if _RULED.match(line))
    broken = [cut and repeated.isdisjoint(pair) for cut, pair in zip(broken, pairwise(shapes), strict=True)]
    if sum(broken) < 2:  # the longest line of any log looks broken
        return lines
    mid_word = all(len(line) >= width for line, cut in zip(lines, broken, strict=False) if cut and line[-1:] != " ")
    full = sum(len(line) == width for line in lines)
    mid_word = mid_word or 2 * full > sum(broken)
    joined = [[lines[0]]]
    for (line, after), cut in zip(pairwise(lines), broken, strict=True):
        if cut and (not mid_word or len(line) >= width - 1):
            joined[-1].append(after if mid_word and len(line) == width else f" {after.lstrip()}")
        else:
            joined.append([after])
    return ["".join(parts) for parts in joined]


def squashed(text: str) -> str:
    """Return the text without the characters that a forum may have changed. Numbers stay apart."""
    return _FRAGILE_RUN.sub(lambda run: " " if run[1] else "", text)


def loosened(pattern: str) -> str | None:
    """Rewrite a signature's pattern to match `squashed` text. Return None if nothing of it would be left."""
    loose = _ATOM.sub(lambda token: token["syntax"] or _loose(token["atom"], token["count"] or ""), pattern)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compiled = re.compile(re.sub(r"^(?:\.\{0,\d+\}\?)+", "", loose), re.MULTILINE)
    except re.error:
        return None
    return None if compiled.search("") else compiled.pattern


def _loose(atom: str, count: str) -> str:
    if atom in ("^", "$", r"\b", r"\A", r"\Z"):
        return _NOT_INSIDE_A_NUMBER
    if atom in ("*", "+", "?", "{"):  # a group's own count
        return atom + count
    if atom in (" ", r"\ ", r"\s", r"\n", r"\t"):
        return " ?"
    if atom[-1] in _FRAGILE and len(atom) <= 2:
        return ""
    if not _takes_fragile(atom):
        return atom + count
    # Line ends are gone, so nothing else would stop a wildcard.
    return f"{atom}{{0,400}}?" if count[:1] in ("*", "+", "{") else f"{atom}?"


def _takes_fragile(atom: str) -> bool:
    try:
        return atom != r"\w" and re.search(atom, _FRAGILE) is not None
    except re.error:
        return False

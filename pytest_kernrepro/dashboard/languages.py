"""Puts the site's phrases into each of its languages. Text that comes from results is never translated."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import resources

from markupsafe import Markup, escape

from pytest_kernrepro.history import display


@dataclass(frozen=True, eq=False)
class Language:
    tag: str
    name: str
    folder: str  # of its pages
    between_items: str  # of a list in a sentence
    phrases: Mapping[str, str]  # by their English text

    def say(self, phrase: str, /, **values: object) -> Markup:
        """Return the phrase as HTML, with the escaped values in its `{fields}`."""
        text = _as_html(self.phrases.get(phrase, phrase))
        return text.format(**values) if values else text

    def count(self, number: int, noun: str) -> str:
        phrase = self.phrases.get(f"{{number}} {noun}")
        return phrase.format(number=f"{number:,}") if phrase else display.count(number, noun)

    def duration(self, elapsed: float) -> str:
        number, _, unit = display.duration(elapsed).partition(" ")
        return self.phrases.get(f"{{number}} {unit}", f"{{number}} {unit}").format(number=number)

    def listed(self, items: Iterable[object]) -> Markup:
        return escape(self.between_items).join(items)  # type: ignore[arg-type]


_as_html = functools.lru_cache(maxsize=1024)(escape)


@functools.cache
def every() -> tuple[Language, ...]:
    chinese = json.loads((resources.files(__package__) / "zh.json").read_bytes())
    return Language("en", "English", "", ", ", {}), Language("zh-CN", "中文", "zh/", "、", chinese)

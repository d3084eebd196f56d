"""Renders a template in each language, and writes the pages and the scripts that hold their data."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import resources
from types import SimpleNamespace
from typing import Any

import jinja2

from pytest_kernrepro import __version__
from pytest_kernrepro.dashboard import ages, evidence, grid, hardware, languages, names, news
from pytest_kernrepro.dashboard.facts import Facts
from pytest_kernrepro.dashboard.languages import Language
from pytest_kernrepro.dashboard.output import Output
from pytest_kernrepro.files.text import UNPRINTABLE
from pytest_kernrepro.history import components
from pytest_kernrepro.history.display import minute, shown_verdict
from pytest_kernrepro.history.timeline import place_of
from pytest_kernrepro.model import digest
from pytest_kernrepro.rules.signature import describe, plain

#: Thousands of pages repeat these fragments, and rendering each anew would double the time.
_REPEATED = (
    "chip",
    "configs",
    "mode",
    "stack",
    "build_link",
    "grid_head",
    "legend",
    "why",
    "menu",
    "outcome",
    "failing_row",
)


class Pages:
    def __init__(self, facts: Facts, out: Output, sections: Sequence[str]) -> None:
        """`sections` names the optional pages that the menu has."""
        self.out = out
        self._values = {language: _values(facts, language, sections) for language in languages.every()}
        package = resources.files(__package__)
        sources = [each.read_bytes() for each in sorted((package / "templates").iterdir(), key=str)]
        self.design = digest(repr([__version__, sections, sources, [each.phrases for each in languages.every()]]))
        for asset in (package / "static").iterdir():
            out.put(asset.name, asset.read_text(encoding="utf-8"))
        out.put(".nojekyll", "")  # or GitHub Pages leaves out the names that begin with "_"
        for language in languages.every():
            out.put(f"{language.folder}phrases.js", as_script("phrases", list(language.phrases.items())))

    def put(self, page: str, template: str, **values: Any) -> None:
        for language in languages.every():
            self.out.put(language.folder + page, self._render(language, page, template, lambda: values))

    def keep(self, page: str, template: str, fingerprint: str, values: Callable[[], dict[str, Any]]) -> None:
        """Write the page unless it is up to date, in which case `values` is not called."""
        values = cache(values)
        for language in languages.every():
            render = partial(self._render, language, page, template, values)
            self.out.keep(language.folder + page, self.design + fingerprint, render)

    def _render(self, language: Language, page: str, template: str, values: Callable[[], dict[str, Any]]) -> str:
        root = "../" * page.count("/")
        top = root + "../" * language.folder.count("/")
        own = {"page": page, "root": root, "top": top, **self._values[language], **values()}
        return UNPRINTABLE.sub("\ufffd", _templates().get_template(f"{template}.html").render(own))


def as_script(name: str, data: object) -> str:
    """Return a script that hands over some data, since a page that is opened as a file cannot fetch any."""
    text = json.dumps(data, separators=(",", ":"))
    return f"(window.kernreproData ??= new Map()).set({json.dumps(name)}, {text});\n"


def _values(facts: Facts, language: Language, sections: Sequence[str]) -> dict[str, Any]:
    history = facts.history
    values = {
        "facts": facts,
        "history": history,
        "sections": sections,
        "language": language,
        "t": language.say,
        "count": language.count,
        "duration": language.duration,
        "listed": language.listed,
        "mode_of": cache(lambda batch: place_of(history, batch)[2]),
        "columns_for": partial(grid.columns_for, facts),
        "why_of": partial(news.why, history),
    }
    macros = vars(_templates().get_template("parts.html").make_module(values))
    values["parts"] = SimpleNamespace(**{**macros, **{name: cache(macros[name]) for name in _REPEATED}})
    return values


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update(slug=names.slug, minute=minute, day=lambda time: minute(time)[:10], plain=plain)
    templates.filters.update(shown_verdict=shown_verdict, vendor_title=hardware.title, describe=describe)
    templates.tests["web_link"] = names.is_web_link
    templates.globals.update(names=names, ages=ages, news=news, hardware=hardware, components=components)
    templates.globals.update(languages=languages.every(), timeline_blocks=evidence.timeline_blocks)
    return templates

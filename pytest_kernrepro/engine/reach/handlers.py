"""Finds where a script may catch its own failure."""

from __future__ import annotations

import ast
from typing import Any

from pytest_kernrepro.engine.reach import syntax
from pytest_kernrepro.engine.reach.outline import QUESTIONS, Outline, Site
from pytest_kernrepro.model import CORE_PACKAGES

#: A handler for one of these cannot mean one particular, proper rejection.
_BROAD = {"Exception", "BaseException", "RuntimeError", "AssertionError", "AttributeError", "SystemExit"}


def spans(outline: Outline) -> list[Site]:
    """Return the body of each `try` and `with` after which the script can go on from an exception."""
    catching = (node for node in outline.files if _can_catch(outline, node))
    return [_body(outline, node) for node in catching if not outline.is_compiled(node)]


def hidden_triggers(outline: Outline, triggers: list[Site]) -> list[Site]:
    """Return the triggers, and the calls that lead to them, whose every exception the script would hide.

    Where the triggers are not known, the script's last work stands for them.
    """
    hiding = [_body(outline, node) for node in outline.files if _hides_anything(outline, node)]
    if not hiding:
        return []
    triggers = triggers or _last_work(outline, hiding)
    calls = [node for node in outline.files if isinstance(node, ast.Call)]
    for _ in outline.functions:
        holders = {name for name, node in outline.functions.items() if overlaps(_body(outline, node), triggers)}
        more = {outline.site_of(call) for call in calls if syntax.last_name(call) in holders} - set(triggers)
        if not more:
            break
        triggers = [*triggers, *sorted(more)]
    return [site for site in triggers if overlaps(site, hiding)]


def overlaps(site: Site, others: list[Site] | tuple[Site, ...]) -> bool:
    return any(site.file == each.file and site.first <= each.last and each.first <= site.last for each in others)


def _last_work(outline: Outline, hiding: list[Site]) -> list[Site]:
    """Return the work after which the script does none outside a handler. Any before that may be optional."""
    chief = [work for work in outline.work if work.packages - set(CORE_PACKAGES)] or outline.work
    in_the_open = [
        work.node.lineno
        for work in chief
        if not overlaps(outline.site_of(work.node), hiding)
        if not any(isinstance(each, syntax.Function) for each in outline.ancestors(work.node))
    ]
    return [outline.site_of(work.node) for work in chief if work.node.lineno > max(in_the_open, default=0)]


def _can_catch(outline: Outline, node: ast.AST) -> bool:
    if isinstance(node, ast.With | ast.AsyncWith):
        # Watching slows a run down, so a package's mere settings, such as `no_grad`, are trusted.
        managers = [item.context_expr for item in node.items]
        is_setting = all(outline.is_from_package(m) and QUESTIONS.fullmatch(syntax.last_name(m)) for m in managers)
        return not is_setting and not any(map(syntax.expects_failure, (node, *outline.ancestors(node))))
    if not isinstance(node, syntax.Try) or syntax.expects_failure(node):
        return False
    return any(map(syntax.leaves, node.finalbody)) or any(not syntax.fails(each.body) for each in node.handlers)


def _hides_anything(outline: Outline, node: ast.AST) -> bool:
    if not _can_catch(outline, node):
        return False
    if not isinstance(node, syntax.Try):
        own_exit_returns = any(map(syntax.leaves, getattr(outline.functions.get("__exit__"), "body", ())))
        return own_exit_returns or any(_BROAD & syntax.names_in(item) for item in getattr(node, "items", ()))
    caught = [handler.type for handler in node.handlers if not syntax.fails(handler.body)]
    return any(map(syntax.leaves, node.finalbody)) or any(not each or _BROAD & syntax.names_in(each) for each in caught)


def _body(outline: Outline, node: Any) -> Site:
    return Site(outline.files[node], node.body[0].lineno, node.body[-1].end_lineno)

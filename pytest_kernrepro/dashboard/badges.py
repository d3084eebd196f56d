"""Draws the badges of stacks and reproducers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape

from rich.cells import cell_len

from pytest_kernrepro.dashboard import hardware
from pytest_kernrepro.dashboard.facts import Facts
from pytest_kernrepro.dashboard.names import MODES, slug
from pytest_kernrepro.dashboard.reproducers import Reproducer
from pytest_kernrepro.history.display import count, one_line, with_configs
from pytest_kernrepro.history.records import CLEAN, FAILING, OBSERVED, State

_GREEN, _AMBER, _RED, _GREY = "#1a7f37", "#9a6700", "#cf222e", "#6e7781"


def stack_names(facts: Facts) -> list[str]:
    return sorted({name for each in facts.statuses for name in (each.stack, each.track)})


def every(facts: Facts) -> Iterator[tuple[str, str]]:
    """Yield the path and the picture of each badge."""
    for name in stack_names(facts):
        yield f"badges/stacks/{slug(name)}.svg", _of_stack(facts, name)
    for each in facts.reproducers:
        yield f"badges/repros/{slug(each.id)}.svg", _of_reproducer(facts, each)


def _of_stack(facts: Facts, name: str) -> str:
    """Return the badge of a track, or of a stack name, which counts the bugs on all its hardware."""
    statuses = [status for status in facts.statuses if name in (status.stack, status.track)]
    build = facts.history.build(max(statuses, key=lambda status: status.run.time).build)
    mode = build.mode if build else ""
    label = f"{name} ({MODES[mode][0].lower()})"
    if all(status.stale(facts.stale_before) for status in statuses):
        return _badge(label, "stale")
    own = ((c.ref.state, facts.placing.of(c)) for c in facts.cells if name in (c.ref.batch.stack, c.ref.batch.track))
    states = [s for s, column in own if column.mode == mode and column.place not in facts.bugs.left_out[s.repro]]
    if not any(state.verdict in CLEAN | FAILING for state in states):
        return _badge(label, "no verdict")
    bugs = {facts.bugs.link_of(state) for state in states if _shows_bug(state)}
    return _badge(label, count(len(bugs), "open bug"), states)


def _of_reproducer(facts: Facts, reproducer: Reproducer) -> str:
    """Return a reproducer's badge. A stale failure still counts, and a stale clean run does not."""
    label, left_out = reproducer.id, facts.bugs.left_out[reproducer.id]
    refs = [cell.ref for cell in reproducer.cells if facts.placing.of(cell).place not in left_out]
    refs = [ref for ref in refs if ref.state.role == "bug" and ref.state.verdict in OBSERVED]
    failing = [ref for ref in refs if _shows_bug(ref.state)]
    fresh = [ref for ref in refs if ref.batch.time >= facts.stale_before]
    if refs and not fresh:
        return _badge(label, "stale")
    standings = [each for bug in facts.bugs.in_file(reproducer) for each in facts.standings[bug]]
    unrun = {each.vendor for each in standings if each.state in ("reported", "untried")}
    if not failing and (named := ", ".join(map(hardware.title, sorted(unrun - {""})))):
        return _badge(label, f"never run on {named}")
    if not refs or not failing and (unrun or any(each.state == "unjudged" for each in standings)):
        return _badge(label, "no verdict")
    stacks = count(len({ref.batch.track for ref in (*fresh, *failing)}), "stack")
    message = f"open on {len({ref.batch.track for ref in failing})} of {stacks}" if failing else f"not seen on {stacks}"
    is_stale = bool(failing) and not set(failing) & set(fresh)
    return _badge(label, message + ", stale" * is_stale, [ref.state for ref in (*fresh, *failing)])


def _shows_bug(state: State) -> bool:
    return state.role == "bug" and state.verdict in FAILING | {"flaky"}


def _colour(states: Sequence[State]) -> str:
    if any(state.verdict in FAILING - {"xfail"} for state in states):
        return _RED
    return _AMBER if any(map(_shows_bug, states)) else _GREEN if states else _GREY


def _badge(label: str, message: str, states: Sequence[State] = ()) -> str:
    # A count of failures may be too low where only each autotuner's first configuration was compiled.
    message = with_configs(message, "first" if any(state.partial for state in states) else "all")
    label, message = one_line(label, 60), one_line(message, 60)
    left, right = (round(6.3 * cell_len(text)) + 14 for text in (label, message))
    label, message = escape(label), escape(message)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + right}" height="20" role="img">'
        f"<title>{label}: {message}</title>"
        f'<rect width="{left + right}" height="20" rx="3" fill="{_colour(states)}"/>'
        f'<path d="M3 0H{left}V20H3a3 3 0 0 1-3-3V3a3 3 0 0 1 3-3" fill="#424a53"/>'
        '<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">'
        f'<text x="7" y="14" textLength="{left - 14}" lengthAdjust="spacingAndGlyphs">{label}</text>'
        f'<text x="{left + 7}" y="14" textLength="{right - 14}" lengthAdjust="spacingAndGlyphs">{message}</text>'
        "</g></svg>\n"
    )

"""Lays out the grid of reproducers by stacks that ends the terminal's output."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_kernrepro.history.display import shown_verdict
from pytest_kernrepro.model import Stack, Verdict

#: A cell shows the verdict that comes first here among those of the reproducer's cases.
_WORST_FIRST: tuple[Verdict, ...] = ("regressed", "fail", "changed", "error", "fixed", "flaky", "xfail", "pass", "skip")
_MODES = {"device": "hardware", "interpret": "interpreter", "compile": "compile only"}
_FEW_ROWS = 20
_MOST_ROWS = 100

#: The verdicts of the cases, by row name and then by stack name.
Cells = dict[str, dict[str, list[Verdict]]]
#: A piece of a line, and the verdict that colours it.
Piece = tuple[str, Verdict | None]


def lines(cells: Cells, stacks: Sequence[Stack], width: int) -> Iterator[list[Piece]]:
    """Yield the grid's lines. Stacks that do not fit the width go into further blocks."""
    rows = sorted(cells)
    if len(rows) > _MOST_ROWS:
        rows = [row for row in rows if any(set(each) - {"pass", "skip"} for each in cells[row].values())]
    first = max(map(len, rows), default=0) + 2
    for number, block in enumerate(_blocks(cells, stacks, width - first) if rows else ()):
        here = {row: {verdict for stack, _ in block for verdict in cells[row].get(stack.name, ())} for row in rows}
        skipped = [row for row in rows if here[row] == {"skip"}] if len(rows) > _FEW_ROWS else []
        shown = [row for row in rows if here[row] and row not in skipped]
        if number:
            yield [("", None)]
        yield [("".ljust(first) + "".join(stack.name.ljust(size) for stack, size in block), None)]
        yield [("".ljust(first) + "".join(_mode(stack).ljust(size) for stack, size in block), "skip")]
        for row in shown:
            pieces = [(_cell(cells[row].get(stack.name, []), stack), size) for stack, size in block]
            yield [(row.ljust(first), None), *((text.ljust(size), verdict) for (text, verdict), size in pieces)]
        if skipped:
            yield [(f"and {len(skipped)} with every case skipped; `-rs` shows why", "skip")]
    if len(rows) < len(cells):
        yield [(f"{len(cells) - len(rows)} that only passed or were skipped are not shown", "skip")]


def _mode(stack: Stack) -> str:
    return "processor" if (stack.vendor, stack.mode) == ("cpu", "device") else _MODES[stack.mode]


def _cell(verdicts: Sequence[Verdict], stack: Stack) -> Piece:
    if not verdicts:
        return "", None
    verdict = min(verdicts, key=_WORST_FIRST.index)
    word = shown_verdict(verdict, stack.mode)
    count = verdicts.count(verdict)
    return (word if count == len(verdicts) else f"{word} {count}/{len(verdicts)}"), verdict


def _blocks(cells: Cells, stacks: Sequence[Stack], room: int) -> list[list[tuple[Stack, int]]]:
    blocks: list[list[tuple[Stack, int]]] = []
    for stack in stacks:
        texts = [_cell(row[stack.name], stack)[0] for row in cells.values() if stack.name in row]
        if texts:
            size = max(map(len, [stack.name, _mode(stack), *texts])) + 2
            if not blocks or sum(other for _, other in blocks[-1]) + size > room:
                blocks.append([])
            blocks[-1].append((stack, size))
    return blocks

"""The builds in the order in which each stack met them."""

from __future__ import annotations

from dataclasses import dataclass, field

from pytest_kernrepro.history.compare import Side
from pytest_kernrepro.history.folder import History
from pytest_kernrepro.history.records import Sheet
from pytest_kernrepro.model import digest


@dataclass(eq=False)
class Stay:
    """One build's time on record."""

    id: str
    before: Stay | None  # what its first stack held until then
    sheets: list[Sheet] = field(default_factory=list)
    after: list[str] = field(default_factory=list)

    @property
    def side(self) -> Side:
        return Side(self.id, self.sheets)

    @property
    def stacks(self) -> list[str]:
        return sorted({sheet.track for sheet in self.sheets})

    @property
    def runs(self) -> int:
        return len({sheet.run for sheet in self.sheets})


def stays(history: History) -> dict[str, Stay]:
    found: dict[str, Stay] = {}
    held: dict[str, Stay] = {}
    for sheet in history.sheets:
        if sheet.build is None:
            continue
        if sheet.build not in found:
            found[sheet.build] = Stay(sheet.build, held.get(sheet.track))
            if sheet.track in held:
                held[sheet.track].after.append(sheet.build)
        held[sheet.track] = found[sheet.build]
        found[sheet.build].sheets.append(sheet)
    return found


def fingerprint(history: History, stay: Stay) -> str:
    """Changes whenever the build's page would."""
    sheets = [*stay.sheets, *(stay.before.sheets if stay.before else ())]
    files = [(s.file, s.track, s.build, s.code, s.run, s.misdated, history.checksums[s.file]) for s in sheets]
    return digest(repr((files, stay.after, history.build(stay.id) is None)))

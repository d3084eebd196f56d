"""Describes the card that a stack presents."""

from __future__ import annotations

from ...case import giveup
from ...wire import CardSettings


class Card:
    def __init__(self, settings: CardSettings) -> None:
        self.kind, self.properties = settings["kind"], settings["properties"]
        self.torch_version = settings["torch_version"]

    @property
    def capability(self) -> tuple[int, int]:
        """Return the compute capability as torch reports it: (8, 6) for sm_86, and (9, 4) for gfx942."""
        if "major" not in self.properties:
            giveup.cannot_run(f"the script asks for a compute capability, and {self.properties['name']} has none")
        return self.properties["major"], self.properties["minor"]


def lacking_property(name: str) -> str:
    """Return the words for a property that the card was not given. A library may ask with a default and go on."""
    message = f"the device that this stack presents has no property {name!r}: set it in `properties`, or use a card"
    giveup.error_if_it_fails(message)
    return message

"""The card that a stack presents."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Mapping

from ...case import giveup


@dataclass(frozen=True)
class Card:
    kind: str  # torch's name for such a device: "cuda" or "npu"
    properties: Mapping[str, Any]  # under the names that `torch.cuda.get_device_properties` uses

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Card:
        return cls(settings["kind"], settings["properties"])

    def __hash__(self) -> int:
        return hash(self.properties["name"])

    @property
    def capability(self) -> tuple[int, int]:
        """As torch reports it: (8, 6) for sm_86, and (9, 4) for gfx942."""
        if "major" not in self.properties:
            giveup.cannot_run(f"the script asks for a compute capability, and {self.properties['name']} has none")
        return self.properties["major"], self.properties["minor"]

    @property
    def is_amd(self) -> bool:
        return str(self.properties.get("gcnArchName", "")).startswith("gfx")


def lacking_property(name: str) -> str:
    """Return the words for a property that the card was not given. A library may ask with a default and go on."""
    message = f"the device that this stack presents has no property {name!r}: set it in `properties`, or use a card"
    giveup.excuse(message)
    return message

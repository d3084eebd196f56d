"""Stands in for a device's random generator, from whose seed and offset a library's kernels draw their own numbers."""

from __future__ import annotations

import struct
import sys
from typing import Any

_STATE = struct.Struct("<QQ")


class _Generator:
    """Has the seed of the processor's generator, since torch's own random operations run there."""

    _offset = 0

    def manual_seed(self, seed: int) -> _Generator:
        sys.modules["torch"].default_generator.manual_seed(seed)
        self._offset = 0
        return self

    def initial_seed(self) -> int:
        return int(sys.modules["torch"].default_generator.initial_seed())

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> None:
        self._offset = offset

    def get_state(self) -> Any:
        torch = sys.modules["torch"]
        return torch.tensor(list(_STATE.pack(self.initial_seed(), self._offset)), dtype=torch.uint8, device="cpu")

    def set_state(self, state: Any) -> None:
        seed, offset = _STATE.unpack(bytes(state.tolist()))
        if seed != self.initial_seed():
            self.manual_seed(seed)
        self._offset = offset


GENERATOR = _Generator()

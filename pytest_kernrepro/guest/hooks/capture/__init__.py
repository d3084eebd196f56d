"""The hook behind `kernrepro capture`. It records the launch in which a process fails, dies or hangs."""

from __future__ import annotations

from ... import wire


def install(settings: wire.CaptureSettings) -> None:
    pass

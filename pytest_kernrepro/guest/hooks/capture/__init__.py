"""The hook behind `kernrepro capture`. It records the step in which a process fails, dies or hangs.

A *step* is one launch or one JAX computation. Its record has a `name`, and then its `launch` or its `computation`,
or a `refusal` that says why it cannot stand alone. `data` names the folder with its tensors' values, and
`on_device` says that the kernel had been compiled and started. `call_raises` names the exception that a mistake in
the job's own call would raise.
"""

from __future__ import annotations

from ... import wire
from . import computations, outcomes, triton_steps


def install(settings: wire.CaptureSettings) -> None:
    outcomes.install()
    triton_steps.install(settings)
    computations.install(settings)

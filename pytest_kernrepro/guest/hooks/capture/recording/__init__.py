"""The hook behind `kernrepro capture --kernel`. It saves the inputs and outputs of each distinct launch."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import hashlib
import json
import os
import shutil
import sys
import time
from typing import Any, Callable, Iterator, Sequence

from .... import wire
from ....case import imports, launches, records, trials
from ....case.launches import Launch
from ....case.patch import wrap
from ....common import files
from ....common.launch_data import BEFORE, EXPECTED, MIB, NOT_CHOSEN, NOT_RECORDED, RECORDED, RECORDING_ENDED
from .. import data
from ..describe import CannotStandAlone, Described, describe, inductor
from .distinct import Seen

MOST_LAUNCHES = 500
MOST_BYTES = 1024 * MIB


def install(settings: wire.RecordingSettings) -> None:
    trials.watch()
    recorder = _Recorder(settings["kernels"], settings["variables"])
    launches.subscribe(launches.RECORD, recorder.on_launch)
    imports.after(
        "torch._inductor.runtime.triton_heuristics",
        lambda module: wrap(getattr(module, "CachingAutotuner", None), "run", recorder.on_inductor_run, optional=True),
    )


@functools.lru_cache(maxsize=None)
def _tell_once(kind: str, kernel: str, why: str = "") -> None:
    records.add({"kind": kind, "kernel": kernel, "why": why})


class _Recorder:
    def __init__(self, globs: Sequence[str], variables: Sequence[str]) -> None:
        self._globs, self._variables = globs, variables
        self._seen, self._count, self._has_ended = Seen(), 0, False

    def on_launch(self, launch: Launch, carry_on: Callable[[], Any]) -> Any:
        if trials.is_running() or launch.kwargs.get("warmup"):
            return carry_on()
        return self._record(launch.name, lambda: launch if self._seen.is_new(launch) else None, carry_on)

    def on_inductor_run(self, run: Any, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Record a kernel that Inductor launches by itself. It may be about to time several configurations."""

        def if_new() -> Launch | None:
            is_new = self._seen.is_new_call(tuner, dict(enumerate(args)), constants=())
            return inductor.as_launch(tuner, tuner.launchers[0].config, args) if is_new else None

        carry_on = functools.partial(run, tuner, *args, **kwargs)
        if kwargs.get("benchmark_run"):
            return carry_on()
        return self._record(str(getattr(getattr(tuner, "fn", None), "__name__", "kernel")), if_new, carry_on)

    def _record(self, kernel: str, if_new: Callable[[], Launch | None], carry_on: Callable[[], Any]) -> Any:
        described = None
        with self._harmless(kernel):
            launch = if_new() if self._wants(kernel) else None
            if launch:
                found = describe(launch, self._variables)
                before, described = data.read(found, "all"), found
        result = carry_on()
        if described:
            with self._harmless(kernel):
                self._keep(described, before, data.read(described, "all"))
        return result

    def _wants(self, kernel: str) -> bool:
        if not any(fnmatch.fnmatchcase(kernel, glob) for glob in self._globs):
            _tell_once(NOT_CHOSEN, kernel)
            return False
        # Nothing runs while a graph is captured, and a copy to the host would spoil the capture.
        return not self._has_ended and not _is_capturing_a_graph()

    @contextlib.contextmanager
    def _harmless(self, kernel: str) -> Iterator[None]:
        try:
            yield
        except data.NoRoom as error:
            self._has_ended = True
            _tell_once(RECORDING_ENDED, kernel, str(error))
        except data.TooLarge as error:
            _tell_once(NOT_RECORDED, kernel, f"{error}; record the job with smaller tensors")
        except (data.NotSaved, CannotStandAlone) as error:
            _tell_once(NOT_RECORDED, kernel, str(error))
        except Exception as error:  # A fork of torch or Triton may differ anywhere.
            _tell_once(NOT_RECORDED, kernel, f"{type(error).__name__}: {error}")

    def _keep(self, described: Described, before: dict[str, bytes], after: dict[str, bytes]) -> None:
        """Write the launch's files, unless another rank has written those of the same launch."""
        name = hashlib.sha256(json.dumps(described.record, sort_keys=True).encode()).hexdigest()[:16]
        folder = os.path.join(records.folder(), name)
        processes = os.path.dirname(os.path.dirname(records.folder()))
        if any(os.path.isdir(os.path.join(processes, each, wire.FILES, name)) for each in files.names_in(processes)):
            return
        if self._count == MOST_LAUNCHES:
            raise data.NoRoom(f"a recording holds at most {MOST_LAUNCHES} launches")
        changed = {each + EXPECTED: values for each, values in after.items() if values != before[each]}
        data.write({**{each + BEFORE: values for each, values in before.items()}, **changed}, folder)
        used = files.size_of(processes)
        if used > min(MOST_BYTES, shutil.disk_usage(processes).free):  # The job may need the disk for itself.
            shutil.rmtree(folder, ignore_errors=True)
            limit = f"{MOST_BYTES // MIB:,} MiB" if used > MOST_BYTES else "half of the disk's free space"
            raise data.NoRoom(f"a recording takes at most {limit}")
        self._count += 1
        records.add({"kind": RECORDED, "launch": described.record, "folder": name, "time": time.time()})


def _is_capturing_a_graph() -> bool:
    torch = sys.modules["torch"]
    for module in (getattr(torch, kind, None) for kind in ("cuda", "xpu", "npu", "musa", "mlu")):
        with contextlib.suppress(AttributeError, RuntimeError):
            if module and module.is_initialized() and module.is_current_stream_capturing():
                return True
    return False

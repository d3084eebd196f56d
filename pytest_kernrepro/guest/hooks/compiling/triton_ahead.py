"""Compiles an autotuner's configurations ahead of it, on the cores that are free.

The script's own process still tries every configuration in order, and never waits. Workers start from the other end
of the list, and store what each stage of the compiler returned. The process takes those results in place of running
the stages, but only of a compile that ended well and printed nothing. So every failure, abort, hang and message of
the compiler happens in the script's own process, at the point where it would with one core.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pickle
import shutil
import sys
import tempfile
import threading
from typing import Any, Callable, Iterator

from ... import FOLDER
from ...case import launches
from ...case.launches import Launch
from ...case.patch import wrap
from ...common import files
from . import cores, workers


class _Stored(BaseException):
    """Ends a worker's trial before Triton enters it into its cache, where the script's process would find it."""


class _Tuning:
    """Holds one autotuner's search, from the pruning of its configurations to the launch of the best."""

    def __init__(self, tuner: Any, configs: list[Any], memory: int | None) -> None:
        self.tuner, self._configs, self._memory = tuner, configs, memory
        self.bench: Callable[..., Any] | None = None  # tries a configuration; set while the autotuner does so
        self.folder = ""  # where workers store their results, once they have started
        self.in_worker = False
        self._tried = 0
        self._held = contextlib.ExitStack()
        self._pid = os.getpid()

    def count_trial(self) -> None:
        self._tried += 1
        if self.folder:
            files.replace(os.path.join(self.folder, "tried"), b"%d" % self._tried)

    def start_workers(self) -> None:
        """Start the workers once, if there is work and a core for them."""
        if self.folder or self._tried >= len(self._configs):
            return
        most = cores.most_workers(self._memory)
        core = cores.take_free() if most > 0 else None
        if core is not None:
            os.close(core)
            self.folder = tempfile.mkdtemp(prefix="kernrepro-ahead-")
            self._held.callback(shutil.rmtree, self.folder, ignore_errors=True)
            self._held.enter_context(workers.running(workers.Plan(self.folder, self._untried(), self._try, most)))

    def _untried(self) -> Iterator[int]:
        for index in reversed(range(self._tried, len(self._configs))):
            if index >= int(files.text(os.path.join(self.folder, "tried")) or 0):
                yield index

    def _try(self, index: int) -> None:
        assert self.bench
        self.in_worker = True
        self.tuner.pre_hook = self.tuner.post_hook = lambda *args, **kwargs: None  # These only reset tensors.
        with contextlib.suppress(_Stored, Exception):  # The script's process will meet the same failure.
            self.bench(config=self._configs[index])

    def close(self) -> None:
        if self._pid == os.getpid():
            self._held.close()


class _Current(threading.local):
    tuning: _Tuning | None = None


_current = _Current()
_occupy_a_core = functools.lru_cache(maxsize=None)(cores.occupy)  # once, for the rest of the process's life
#: A hook that spreads compiles over the cores in its own way switches this off.
enabled = True


def install(autotuner: Any, memory: int | None) -> None:
    wrap(autotuner, "prune_configs", functools.partial(_begin, memory))
    wrap(autotuner, "_bench", _bench)
    launches.subscribe(launches.RUN, _end_at_the_launch)


def _begin(memory: int | None, prune: Any, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    configs = prune(tuner, *args, **kwargs)
    if enabled and isinstance(configs, (list, tuple)) and not _in_trial():
        _end()
        _current.tuning = _Tuning(tuner, list(configs), memory)
    return configs


def _in_trial() -> _Tuning | None:
    return _current.tuning if _current.tuning and _current.tuning.bench else None


def _bench(bench: Any, tuner: Any, /, *args: Any, config: Any, **kwargs: Any) -> Any:
    trial, tuning = functools.partial(bench, tuner, *args, **kwargs), _current.tuning
    if not tuning or tuning.tuner is not tuner:
        return trial(config=config)
    tuning.bench = trial
    try:
        with contextlib.suppress(OSError):
            tuning.count_trial()
        return trial(config=config)
    except BaseException:
        _end()
        raise
    finally:
        tuning.bench = None


def _end_at_the_launch(launch: Launch, carry_on: Callable[[], Any]) -> Any:
    if enabled:
        _occupy_a_core()
    if not _in_trial():
        _end()
    return carry_on()


def _end() -> None:
    tuning, _current.tuning = _current.tuning, None
    if tuning:
        tuning.close()


def share_stages(backend: Any, stages: dict[str, Any]) -> None:
    """Let a compile that belongs to an autotuner's trial store its stages' results, or use the stored ones."""
    tuning = _in_trial()
    if tuning and not _is_altered(backend, stages):
        shared = _SharedStages(tuning, list(stages)[-1])
        for name, stage in stages.items():
            stages[name] = functools.partial(shared.store if tuning.in_worker else shared.use, name, stage)


def _is_altered(backend: Any, stages: dict[str, Any]) -> bool:
    """Return whether the script has put code of its own into the compiler, which must then run in its process."""
    members = (getattr(member, "__func__", member) for member in vars(type(backend)).values())
    sources = [each.__code__.co_filename for each in (*members, *stages.values()) if hasattr(each, "__code__")]
    return not all(source.startswith((*sys.modules["triton"].__path__, FOLDER)) for source in sources)


class _SharedStages:
    """Runs the stages of one compile. It is known by the first stage's input, which includes the options."""

    def __init__(self, tuning: _Tuning, last: str) -> None:
        self._tuning, self._last = tuning, last
        self._key = ""
        self._results: dict[str, Any] = {}

    def _path(self, suffix: str = "") -> str:
        return os.path.join(self._tuning.folder, self._key + suffix)

    def _identify(self, module: Any, metadata: dict[str, Any]) -> None:
        self._key = hashlib.sha256(f"{module}{metadata}".encode("utf-8", "replace")).hexdigest()

    def store(self, name: str, stage: Any, module: Any, metadata: dict[str, Any]) -> Any:
        if not self._key:
            self._identify(module, metadata)
            workers.print_into(self._path(".log"))
        result = stage(module, metadata)
        self._results[name] = result if isinstance(result, bytes) else str(result)
        if name != self._last:
            return result
        sys.stdout.flush()
        if not os.path.getsize(self._path(".log")):
            files.replace(self._path(), pickle.dumps((self._results, metadata)))
        raise _Stored

    def use(self, name: str, stage: Any, module: Any, metadata: dict[str, Any]) -> Any:
        with contextlib.suppress(OSError):  # Without workers, the compile only takes longer.
            if not self._key:
                self._identify(module, metadata)
                self._tuning.start_workers()
            if self._tuning.folder and not self._results:
                with open(self._path(), "rb") as file:
                    self._results, final_metadata = pickle.load(file)
                metadata.update(final_metadata)
        return self._results[name] if self._results else stage(module, metadata)

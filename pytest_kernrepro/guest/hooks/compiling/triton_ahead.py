"""Compiles an autotuner's configurations ahead of it, on the cores that are free.

The script's own process still tries every configuration in order, and never waits. Workers compile the later ones,
and store what each stage returned. The process takes those results in place of running the stages, but only from a
compile that ended well and printed nothing. So every failure, abort, hang and message of the compiler happens in the
script's own process, at the point where it would with one core.
"""

from __future__ import annotations

import contextlib
import functools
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

#: The name under which the front end's result is stored beside those of the stages.
_SOURCE = "front end"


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
        """Start the workers, if there is work and a core for them."""
        most = cores.most_workers(self._memory) if self._tried < len(self._configs) else 0
        free = min(most, cores.free()) if most > 0 else 0
        if free > 0:
            self.folder = tempfile.mkdtemp(prefix="kernrepro-ahead-")
            self._held.callback(shutil.rmtree, self.folder, ignore_errors=True)
            self._held.enter_context(workers.running(workers.Plan(self.folder, self._untried(free), self._try, most)))

    def _untried(self, free: int) -> Iterator[int]:
        """Yield what the script needs next to all workers but one. Then go backwards, so as to meet it only once."""
        rest = range(self._tried, len(self._configs))
        for index in (*rest[: free - 1], *reversed(rest[free - 1 :])):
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
    key = ""
    compile: _Storing | _Using | None = None  # from the listing of its stages to its front end


_current = _Current()
_occupy_a_core = functools.lru_cache(maxsize=None)(cores.occupy)  # once, for the rest of the process's life
#: A hook that spreads compiles over the cores in its own way switches this off.
enabled = True


def install(compiler: Any, autotuner: Any, memory: int | None) -> None:
    wrap(compiler, "get_cache_manager", _note_key)
    wrap(compiler.ASTSource, "make_ir", _make_ir)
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


def _note_key(open_cache: Any, key: str, /, *args: Any, **kwargs: Any) -> Any:
    """Learn Triton's name for the compile that is beginning, which covers all that decides its result."""
    _current.key, _current.compile = key, None
    return open_cache(key, *args, **kwargs)


def share_stages(backend: Any, stages: dict[str, Any]) -> None:
    """Let a compile that belongs to an autotuner's trial store what its stages return, or use what is stored."""
    tuning = _in_trial()
    if tuning and not _is_altered(backend, stages):
        shared = _current.compile = (_Storing if tuning.in_worker else _Using)(tuning, _current.key)
        last = list(stages)[-1]
        for name, stage in stages.items():
            stages[name] = functools.partial(shared.run, name, name == last, stage)


def _make_ir(make_ir: Any, /, *args: Any, **kwargs: Any) -> Any:
    shared, _current.compile = _current.compile, None
    front_end = functools.partial(make_ir, *args, **kwargs)
    return shared.make_ir(front_end) if shared else front_end()


def _is_altered(backend: Any, stages: dict[str, Any]) -> bool:
    """Return whether the script has put code of its own into the compiler, which must then run in its process."""
    members = [getattr(member, "__func__", member) for member in vars(type(backend)).values()]
    functions = [*members, *stages.values(), sys.modules["triton.compiler.compiler"].ASTSource.make_ir]
    sources = [each.__code__.co_filename for each in functions if hasattr(each, "__code__")]
    return not all(source.startswith((*sys.modules["triton"].__path__, FOLDER)) for source in sources)


class _Storing:
    """Runs one compile in a worker. What it stores is the text or the bytes that Triton would put in its cache."""

    def __init__(self, tuning: _Tuning, key: str) -> None:
        self._path = os.path.join(tuning.folder, key)
        self._results: dict[str, Any] = {}
        workers.print_into(f"{self._path}.log")

    def _is_silent(self) -> bool:
        sys.stdout.flush()
        return not os.path.getsize(f"{self._path}.log")

    def make_ir(self, front_end: Callable[[], Any]) -> Any:
        module = front_end()
        if self._is_silent():
            self._results[_SOURCE] = str(module)
        workers.print_into(f"{self._path}.log")  # After a warning of the front end, the rest can still be used.
        return module

    def run(self, name: str, is_last: bool, stage: Any, module: Any, metadata: dict[str, Any]) -> Any:
        result = stage(module, metadata)
        self._results[name] = result if isinstance(result, bytes) else str(result)
        if not is_last:
            return result
        if self._is_silent() and isinstance(result, (bytes, str)):  # A fork's last stage may return its files' paths.
            files.replace(self._path, pickle.dumps((self._results, metadata)))
        raise _Stored


class _Using:
    """Runs one compile in the script's process, until it finds that a worker has finished the same."""

    def __init__(self, tuning: _Tuning, key: str) -> None:
        self._tuning, self._key = tuning, key
        self._results: dict[str, Any] = {}
        self._metadata: dict[str, Any] = {}

    def _is_stored(self, name: str) -> bool:
        if self._tuning.folder and not self._results:
            with contextlib.suppress(OSError), open(os.path.join(self._tuning.folder, self._key), "rb") as file:
                self._results, self._metadata = pickle.load(file)
        return name in self._results

    def make_ir(self, front_end: Callable[[], Any]) -> Any:
        return self._results[_SOURCE] if self._is_stored(_SOURCE) else front_end()

    def run(self, name: str, is_last: bool, stage: Any, module: Any, metadata: dict[str, Any]) -> Any:
        if not self._tuning.folder:
            with contextlib.suppress(OSError):  # Without workers, the search only takes longer.
                self._tuning.start_workers()
        if not self._is_stored(name):
            return stage(module, metadata)
        metadata.update(self._metadata)
        return self._results[name]

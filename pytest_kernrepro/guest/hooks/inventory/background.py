"""Compiles variants in workers, so that the command goes on meanwhile and survives an abort or a hang of the compiler.

All processes of the command share one folder. The first that asks for a variant claims it there, with a link to the
lock of its *batch*, which the batch's keeper holds until it is done. A keeper outlives the process that started it.
"""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import json
import os
import shutil
import sys
import tempfile
import time
from dataclasses import dataclass
from typing import Any, Callable, Iterator, Sequence, cast

from ... import wire
from ...case import notes, records
from ...case.patch import wrap
from ...common import files, leases, output
from ...common.inventory_records import CompileFailure, OutcomeRecord, VariantRecord, errors_of
from ..compiling import cores, triton_driver, triton_hooks, workers
from . import progress, variants

_POLL = 0.004
#: With up to so many warps, each thread may have all the registers that an instruction can name.
_FEW_WARPS = 8
#: How many variants for each worker the command may ask for in advance. Each batch that waits is a process.
_LEAD = 16
#: The attributes of a lowered module from which Triton will take these figures of its metadata.
_ATTRIBUTES = {"shared": "ttg.shared", "tmem_size": "ttg.tensor_memory_size", "num_warps": "ttg.total-num-warps"}


def _path(part: str, name: str = "") -> str:
    folder = os.path.join(records.shared_folder(), part)
    os.makedirs(folder, exist_ok=True)
    return os.path.join(folder, name)


@dataclass
class Task:
    """Asks for one variant. The methods wait for the worker that compiles it, whichever process started that."""

    variant: VariantRecord
    compile: Callable[[], Any]
    step: dict[str, Any] | None

    @property
    def key(self) -> str:
        return self.variant["key"]

    def ttir(self) -> str:
        """Return the kernel's Triton IR, which is known long before its binary, or "" if it has none."""
        self._wait_for(_path("ttir", self.key), _path("outcomes", self.key))
        return files.text(_path("ttir", self.key))

    def errors(self) -> set[str]:
        """Return the names under which its error can be caught. One that is known to fit is taken to have none."""
        self._wait_for(_path("fits", self.key), _path("outcomes", self.key))
        return set() if os.path.exists(_path("fits", self.key)) else errors_of(self.outcome())

    def outcome(self) -> OutcomeRecord:
        self._wait_for(_path("outcomes", self.key))
        outcome: OutcomeRecord = json.loads(files.text(_path("outcomes", self.key)) or "{}")
        return outcome or {"limit": "its worker was lost"}

    def _wait_for(self, *paths: str) -> None:
        while not any(map(os.path.exists, paths)) and _is_held(_path("claims", self.key)):
            time.sleep(_POLL)


def _is_held(link: str) -> bool:
    lock = leases.try_lock(os.path.realpath(link), fcntl.LOCK_SH)
    if lock is not None:
        os.close(lock)
    return lock is None


def start(tasks: Sequence[Task], settings: wire.InventorySettings) -> None:
    """Begin to compile those of the variants that no process has asked for yet."""
    if all(os.path.lexists(_path("claims", task.key)) for task in tasks):
        return
    lock, path = tempfile.mkstemp(dir=_path("batches"))
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        batch = _Batch([task for task in tasks if _claim(task, path)], settings)
        workers.start_detached(batch.plan(), lock)
    finally:
        os.close(lock)


def _claim(task: Task, lock: str) -> bool:
    try:
        os.symlink(lock, _path("claims", task.key))
    except FileExistsError:
        return False
    records.add(task.variant)
    progress.asked_for()
    return True


def wait_at_exit() -> None:
    """Keep this process until the batches that run at its exit are done, since the command's end would kill them."""
    pid = os.getpid()

    def wait() -> None:
        if os.getpid() == pid and not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            with contextlib.suppress(OSError, KeyboardInterrupt):
                for name in os.listdir(_path("batches")):
                    with open(_path("batches", name)) as lock:
                        fcntl.flock(lock, fcntl.LOCK_SH)

    def exit_at_once(exit_: Any, status: int) -> None:
        wait()
        exit_(status)

    atexit.register(wait)
    wrap(os, "_exit", exit_at_once)


class _Batch:
    """Holds the tasks of one keeper. Except for `plan`, its methods run in the keeper or in a worker."""

    def __init__(self, tasks: list[Task], settings: wire.InventorySettings) -> None:
        assert settings["target"]
        self._tasks, self._target, self._timeout = tasks, settings["target"], settings["timeout"]
        self._most = max(1, cores.most_workers(self._target["memory"]))
        self._records = records.path()
        self._has_begun = False
        self._key = ""  # in a worker, the variant that it is compiling, and what that has found so far
        self._metadata: dict[str, Any] = {}

    def plan(self) -> workers.Plan:
        scratch = _path("scratch")
        return workers.Plan(scratch, self._begun(), self._work, self._most, self._take_core, self._ended, self._timeout)

    def _folder(self, index: int) -> str:
        return _path("working", self._tasks[index].key)

    def _begun(self) -> Iterator[int]:
        for index in range(len(self._tasks)):
            os.mkdir(self._folder(index))
            self._has_begun = True
            yield index

    def _take_core(self) -> int | None:
        """Take a free core. The command's first worker starts even if other runs have them all.

        So does a batch's first, which the command waits for. The next batch is then known before cores fall idle.
        """
        working = len(os.listdir(_path("working")))
        is_awaited = not self._has_begun and progress.unfinished() - len(self._tasks) < _LEAD * self._most
        if not working or (is_awaited and self._most > 1 and working <= self._most):
            core = cores.occupy()
            return os.open(os.devnull, os.O_RDONLY) if core is None else core
        return cores.take_free() if working < self._most else None

    def _work(self, index: int) -> None:
        task, folder = self._tasks[index], self._folder(index)
        notes.open_in(folder)
        workers.print_into(os.path.join(folder, "log"))
        self._watch(task.key)
        outcome: OutcomeRecord = {}
        try:
            kernel = task.compile()
            is_laid_out = "stop_at_linalg" not in self._target["adapters"]
            outcome["shared"] = variants.shared_of(kernel) if is_laid_out else None
            outcome["registers"] = triton_driver.figure_if_known(self._target, "n_regs", kernel)
            outcome["spills"] = triton_driver.figure_if_known(self._target, "n_spills", kernel)
            kernel._init_handles()  # Here Triton compares the kernel's needs with what the card has.
        except Exception as error:
            outcome["failure"] = variants.raised(error)
            outcome["too_big"] = triton_hooks.is_too_big(error)
        sys.stdout.flush()
        files.replace(os.path.join(folder, "outcome"), json.dumps(outcome).encode())

    def _watch(self, key: str) -> None:
        """Have this worker publish what the command waits for, as soon as its compile knows it."""
        if not triton_hooks.stage_watchers:
            triton_hooks.stage_watchers.append(self._after_stage)
            llvm = getattr(sys.modules.get("triton._C.libtriton"), "llvm", None)
            wrap(llvm, "to_module", self._before_llvm, optional=True)
        self._key, self._metadata = key, {}

    def _after_stage(self, stage: str, text: str, metadata: dict[str, Any]) -> None:
        if stage == "ttir":
            files.replace(_path("ttir", self._key), text.encode("utf-8", "replace"))
        self._metadata = metadata
        self._tell_if_it_fits(metadata)

    def _before_llvm(self, to_module: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Shared memory is laid out before LLVM begins, which is where most of the time goes."""
        if hasattr(module, "get_int_attr"):
            figures = {name: module.get_int_attr(attribute) for name, attribute in _ATTRIBUTES.items()}
            self._tell_if_it_fits({**self._metadata, **{name: n for name, n in figures.items() if n is not None}})
        return to_module(module, *args, **kwargs)

    def _tell_if_it_fits(self, metadata: dict[str, Any]) -> None:
        limit = self._target["card"]["properties"].get("shared_memory_per_block_optin", -1)
        needs_more = metadata.get("tmem_size") or metadata.get("maxnreg") or metadata.get("num_warps", 0) > _FEW_WARPS
        if metadata.get("shared") is not None and metadata["shared"] <= limit and not needs_more:
            files.replace(_path("fits", self._key), b"")

    def _ended(self, index: int, ending: wire.Ending) -> None:
        task, folder = self._tasks[index], self._folder(index)
        outcome: OutcomeRecord = json.loads(files.text(os.path.join(folder, "outcome")) or "{}")
        if ending and not outcome:
            outcome["failure"] = cast(CompileFailure, ending)
        if "failure" in outcome:
            log = output.Log()
            log.add((files.text(os.path.join(folder, "log")) + outcome["failure"].get("log", "")).encode())
            outcome["failure"]["log"] = log.text()
            outcome["limit"] = notes.read(folder).get("fault", "")
        files.replace(_path("outcomes", task.key), json.dumps(outcome).encode())
        step = task.step if "failure" in outcome else None
        records.add({**outcome, "kind": "outcome", "key": task.key, "step": step}, self._records)
        progress.finished()
        shutil.rmtree(folder, ignore_errors=True)

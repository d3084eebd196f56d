"""Follows JAX's computations as steps.

Each compile is written ahead, and so is the first run after it, which is waited for. Later runs take JAX's fast path,
where no Python runs, unless the job is synchronised.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import shutil
import traceback
from typing import Any, Iterator

from ... import wire
from ...case import imports, records
from ...case.patch import wrap
from ...common.computation_record import ComputationRecord, input_name
from ...common.launch_data import BEFORE, is_kept
from . import outcomes

#: A constant with more elements is left out, since a script could not hold it.
_MOST_ELEMENTS = 1 << 18
#: These name an object of the job's process, so in any other they crash, which would look like a reproduction.
_CALLBACK = re.compile(
    r"custom_call @(xla_\w*python_\w*callback|CustomSPMDPartitioning|InspectSharding)|is_host_transfer = true"
)
_CALLS_PYTHON = "it calls back into the job's Python, as `pure_callback`, `debug.print` and `custom_partitioning` do"
#: The settings that JAX passes to the compiler, with the value that each has unless a job sets it.
_CONFIG = {
    "jax_disable_most_optimizations": False,
    "jax_compiler_enable_remat_pass": True,
    "jax_exec_time_optimization_effort": 0.0,
    "jax_memory_fitting_effort": 0.0,
    "jax_optimization_level": "UNKNOWN",
}
_CONFIG_FOR_SEVERAL_DEVICES = {"jax_use_shardy_partitioner": None, "jax_num_cpu_devices": -1}

_settings: wire.CaptureSettings
#: The step of each executable whose next run is followed, by its identity.
_compiled: dict[int, dict[str, Any]] = {}


def install(settings: wire.CaptureSettings) -> None:
    global _settings
    _settings = settings
    imports.after("jax", _watch)


def _watch(jax: Any) -> None:
    places = [
        ("compiler", "compile_or_get_cached", _compile),
        ("interpreters.pxla", "ExecuteReplicated.__call__", _run),
        *([("pjit", "_get_fastpath_data", lambda *args, **kwargs: None)] if _settings["synchronise"] else []),
    ]
    for module, path, wrapper in places:
        owner, _, name = path.rpartition(".")
        try:
            found = importlib.import_module(f"jax._src.{module}")
            wrap(getattr(found, owner) if owner else found, name, wrapper)
        except (ImportError, AttributeError):
            outcomes.does_not_fit("jax", path)


@contextlib.contextmanager
def _following(step: dict[str, Any]) -> Iterator[None]:
    outcomes.step_begins()
    with records.ahead(step["name"], step):
        try:
            yield
        except Exception as error:
            outcomes.raised(error, step)
            raise


def _compile(compile_: Any, backend: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
    step = _compile_step(backend, module, [*args, *kwargs.values()])
    with _following(step):
        executable = compile_(backend, module, *args, **kwargs)
    _compiled[id(executable)] = step
    return executable


def _compile_step(backend: Any, module: Any, arguments: list[Any]) -> dict[str, Any]:
    jax, name = importlib.import_module("jax"), "computation"
    try:
        name = str(module.operation.attributes["sym_name"]).strip('"')
        text = module.operation.get_asm(enable_debug_info=False, large_elements_limit=_MOST_ELEMENTS)
        if _CALLBACK.search(text):
            return {"name": name, "refusal": _CALLS_PYTHON}
        main = next(each for each in module.body.operations if str(each.attributes["sym_name"]) == '"main"')
        options = next(each for each in arguments if hasattr(each, "executable_build_options"))
        defaults = {**_CONFIG, **(_CONFIG_FOR_SEVERAL_DEVICES if options.num_partitions > 1 else {})}
        values = jax.config.values
        record = ComputationRecord(
            module=text,
            inputs=[str(kind) for kind in main.type.inputs],
            runs=False,
            on_processor=backend.platform == "cpu" and backend is not jax.devices()[0].client,
            replicas=options.num_replicas,
            partitions=options.num_partitions,
            options=dict(options.env_option_overrides),
            config={key: values[key] for key, default in defaults.items() if values.get(key, default) != default},
            flags=[flag for flag in os.environ.get("XLA_FLAGS", "").split() if not re.search("/|_dump_", flag)],
        )
    except Exception as error:  # Another release may differ anywhere, and the job must go on.
        return {"name": name, "refusal": f"it could not be read ({type(error).__name__}: {error})"}
    return {"name": name, "computation": record}


def _run(run: Any, runner: Any, /, *args: Any) -> Any:
    identity = id(getattr(runner, "xla_executable", None))
    step = _compiled.get(identity) if _settings["synchronise"] else _compiled.pop(identity, None)
    if step is None or _is_in_callback():
        return run(runner, *args)
    calls_python = step.get("refusal") == _CALLS_PYTHON
    # A callback, or another process, may be waiting for what the job does next.
    waits = _settings["synchronise"] or not (calls_python or importlib.import_module("jax").process_count() > 1)
    if waits and _failure_of(args):  # An earlier computation has failed.
        return run(runner, *args)
    step = _run_step(step, runner, args)
    with _following(step):
        results = run(runner, *args)
        error = _failure_of(results) if waits else None
    if error:
        outcomes.raised(error, step)
    return results


def _is_in_callback() -> bool:
    """Return whether another computation has called this code. A run here may hang only because that one waits."""
    return any(frame.f_code.co_name.endswith("_callback_impl") for frame, _ in traceback.walk_stack(None))


def _failure_of(arrays: Any) -> Exception | None:
    """Wait for the arrays, and return their error. The job gets it when it reads them, as it would without us."""
    jax = importlib.import_module("jax")
    try:
        jax.block_until_ready(arrays)
        if _settings["synchronise"]:  # A fault of the device may show only in a copy from it.
            own = [each for each in arrays if getattr(each, "is_fully_addressable", False) and each.size]
            jax.device_get(min(own, key=lambda each: each.size, default=None))
    except Exception as error:
        return error
    return None


def _run_step(compiled: dict[str, Any], runner: Any, args: Any) -> dict[str, Any]:
    """Return the step of a run, from that of its compile."""
    name, record = compiled["name"], compiled.get("computation")
    if record is None:
        return compiled
    if record["replicas"] * record["partitions"] > 1:
        return {"name": name, "refusal": "it failed while it ran on several devices, and a script runs on one"}
    step = {"name": name, "computation": {**record, "runs": True}}
    if _settings["data"] != "none" and _settings["kernel"] in ("", name):
        try:
            step["data"] = f"computation-{outcomes.failures_so_far()}"
            _save_inputs(runner, args, os.path.join(records.folder(), step["data"]))
        except Exception as error:
            step["unsaved"] = str(error)
    return step


def _save_inputs(runner: Any, args: Any, folder: str) -> None:
    from . import data

    shutil.rmtree(folder, ignore_errors=True)
    used = [each for index, each in enumerate(args) if index in runner.kept_var_idx]
    arrays = runner.in_handler([*used, *(runner.mut.in_mut if runner.mut else ())])
    kept = {
        input_name(index) + BEFORE: array
        for index, array in enumerate(arrays)
        if is_kept(_settings["data"], array.nbytes, has_floats=array.dtype.kind not in "biu")
    }
    data.require_readable(sum(array.nbytes for array in kept.values()))
    as_numpy = importlib.import_module("numpy").asarray
    data.write({name: as_numpy(array).tobytes() for name, array in kept.items()}, folder)

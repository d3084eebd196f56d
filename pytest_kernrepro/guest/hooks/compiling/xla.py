"""Sends each JAX computation through XLA's compiler for CUDA.

The script's arrays live on the processor, which runs a program that returns placeholders. The real computation is
never compiled for the processor: a bug of that backend would be blamed on this one.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import glob
import importlib
import os
import re
import shutil
import sys
import tempfile
from typing import Any, Iterator

from ...case import giveup
from ...case.patch import wrap
from ...wire import CompileTarget
from . import compile_state
from .unknowns import guesses
from .unknowns.values import presumed, recognisers

_DESCRIPTION = """
platform_name: "CUDA"
device_description_str: "{name}"
dnn_version_info {{ major: 9 }}
gpu_device_info {{
  cuda_compute_capability {{ major: {major} minor: {minor} }}
  threads_per_block_limit: {max_threads_per_block} threads_per_warp: 32 threads_per_core_limit: 2048
  shared_memory_per_block: 49152 shared_memory_per_block_optin: {shared_memory_per_block_optin}
  shared_memory_per_core: {shared_memory_per_block_optin}
  core_count: {multi_processor_count} fpus_per_core: 64 clock_rate_ghz: 1.41
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  device_memory_size: {total_memory} memory_bandwidth: 2039000000000 l2_cache_size: {L2_cache_size}
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
}}
"""

_NEEDS_DEVICE = re.compile(
    r"deviceless compilation|cuSolver internal error|gpu(?:solver|blas|sparse)\w*Create|DNN library initialization"
    r"|Failed to initialize BLAS|stream executor|libdevice not found|find a suitable (?:version of )?ptxas"
    r"|No PTX compilation provider|CUDA_ERROR_NO_DEVICE|Cannot dlopen|CUDA driver",
    re.IGNORECASE,
)

#: The GPU's executable for each stand-in, by identity. The stand-in is kept so that its identity is not reused.
_compiled: dict[int, tuple[Any, Any]] = {}


def _jax_module(name: str) -> Any:
    return importlib.import_module(f"jax._src.{name}")


def adapt(target: CompileTarget, jax: Any) -> None:
    recognisers.append(lambda value: isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer))
    wrap(_jax_module("interpreters.mlir"), "lower_jaxpr_to_module", functools.partial(_lower, target))
    wrap(_jax_module("compiler"), "compile_or_get_cached", functools.partial(_compile, target))
    wrap(_jax_module("interpreters.pxla").MeshExecutable, "xla_extension_executable", _gpu_executable)
    wrap(_jax_module("xla_bridge"), "_get_backend_uncached", _backend)
    for name in ("__bool__", "__int__", "__float__", "__index__", "item", "tolist"):
        wrap(_jax_module("array").ArrayImpl, name, _read, optional=True)
    # Host callbacks ask for the backend, and would be refused one of another platform.
    _jax_module("interpreters.mlir").ModuleContext.get_backend = lambda *args, **kwargs: jax.devices()[0].client
    jax.default_backend = lambda: "gpu"
    jax.Device.platform = property(functools.partial(_platform, jax.Device.platform))
    if "xla" in target["adapters"]:
        jax.Device.compute_capability = "{major}.{minor}".format(**target["card"]["properties"])  # Pallas asks


def _read(convert: Any, /, *args: Any) -> Any:
    guesses.value_read()
    return convert(*args)


def _platform(real: Any, device: Any) -> Any:
    """Tell the script "gpu", and JAX the truth."""
    asker = sys._getframe(1).f_globals.get("__name__", "")
    return real.__get__(device) if asker.startswith(("jax.", "jaxlib.")) else "gpu"


def _backend(get_backend: Any, platform: Any = None) -> Any:
    return get_backend("cpu" if platform in ("gpu", "cuda") else platform)


def _gpu_executable(executable_of: Any, computation: Any) -> Any:
    """Return the GPU's executable, so that `compiled.as_text()` and its like describe that program."""
    executable = _compiled[id(executable_of(computation))][1]
    try:
        executable.hlo_modules()
    except RuntimeError:
        giveup.raise_error(
            "without a device, this JAX cannot describe a compiled program: read the files of --xla_dump_to"
        )
    return executable


def _device(target: CompileTarget) -> Any:
    if "xla" not in target["adapters"]:
        giveup.cannot_run(f"compile mode has no XLA for {target['vendor']}")
    description = _DESCRIPTION.format(**{**target["card"]["properties"], "name": target["label"]})
    return _described_device(target["label"], description)


@functools.lru_cache(maxsize=None)
def _described_device(label: str, description: str) -> Any:
    bridge = _jax_module("xla_bridge")
    bridge.backends()
    if "cuda" not in bridge._topology_factories:
        giveup.cannot_run("this stack's JAX has no CUDA plugin: add jax-cuda12-plugin to its `packages`")
    topologies = importlib.import_module("jax.experimental.topologies")
    return topologies.get_topology_desc(label, "cuda", target_config=description, topology="1x1x1").devices[0]


def _lower(target: CompileTarget, lower: Any, *args: Any, **kwargs: Any) -> Any:
    _device(target)
    with _faulting_if_device_needed():
        return lower(*args, **{**kwargs, "platforms": ("cuda",)})


@contextlib.contextmanager
def _faulting_if_device_needed() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        needed = _NEEDS_DEVICE.search(str(error))
        if needed:
            giveup.raise_error(f"XLA needs a device or a CUDA library to compile this ({needed[0]})")
        raise


def _compile(target: CompileTarget, compile_: Any, backend: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
    options = next(arg for arg in args if hasattr(arg, "executable_build_options"))
    if options.num_replicas * options.num_partitions > 1:
        giveup.cannot_run("compile mode has one device, and this computation is for several")
    name = str(module.operation.attributes["sym_name"]).strip('"')
    kernel = compile_state.KernelIR(name)
    kernel.keep("stablehlo", str(module))
    executable = _compile_for_gpu(_device(target), module, options, kernel)
    compile_state.count_kernel()
    guesses.launched()
    with tempfile.TemporaryDirectory() as elsewhere:
        debug = options.executable_build_options.debug_options
        if debug.xla_dump_to:
            debug.xla_dump_to = elsewhere
        stand_in = compile_(backend, _placeholders(module, name), *args, **kwargs)
    _compiled[id(stand_in)] = stand_in, executable
    return stand_in


def _compile_for_gpu(device: Any, module: Any, options: Any, kernel: compile_state.KernelIR) -> Any:
    options = copy.deepcopy(options)
    debug = options.executable_build_options.debug_options
    own_folder = debug.xla_dump_to
    if not own_folder:
        debug.xla_dump_to = kernel.folder
    before = set(_dumped_files(own_folder))
    try:
        with _faulting_if_device_needed(), compile_state.compiling():
            return _call_compiler(device, module, options)
    finally:
        for path in set(_dumped_files(own_folder)) - before:
            shutil.copy(path, kernel.folder)


def _call_compiler(device: Any, module: Any, options: Any) -> Any:
    """Compile the module in the way that this release of JAX needs."""
    if hasattr(device.client, "compile_and_load"):
        return device.client.compile(module, _jax_module("lib").xla_client.DeviceList((device,)), options)
    # Before 0.6, XLA insists on timing its matrix products unless told not to.
    options.env_option_overrides = [*options.env_option_overrides, ("xla_gpu_autotune_level", 0)]
    return device.client.compile(str(module), options)


def _dumped_files(folder: str) -> list[str]:
    return glob.glob(os.path.join(glob.escape(folder), "module_*")) if folder else []


def _placeholders(module: Any, name: str) -> Any:
    """Return a module with the same signature that returns zeros, or the presumed outcome of a comparison."""
    main = next(op for op in module.body.operations if str(op.attributes["sym_name"]) == '"main"')
    inputs, results = ([str(kind) for kind in kinds] for kinds in (main.type.inputs, main.type.results))
    function = name[len("jit_") :].strip("_")
    fill = "true" if function == "reduce_all" or presumed(function) else "false"
    lines = [f"%fill = stablehlo.constant dense<{fill}> : tensor<i1>"]
    for index, result in enumerate(results):
        if not result.startswith("tensor<"):
            lines.append(f"%r{index} = stablehlo.create_token : {result}")
            continue
        flags = re.findall(r"^tensor<(?:\d+x)*", result)[0] + "i1>"
        lines.append(f"%f{index} = stablehlo.broadcast_in_dim %fill, dims = [] : (tensor<i1>) -> {flags}")
        lines.append(f"%r{index} = stablehlo.convert %f{index} : ({flags}) -> {result}")
    values, kinds = ", ".join(f"%r{index}" for index in range(len(results))), ", ".join(results)
    lines.append(f"return {values} : {kinds}" if results else "return")
    parameters = ", ".join(f"%a{index}: {kind}" for index, kind in enumerate(inputs))
    body = "\n".join(lines)
    text = f"module @placeholders {{ func.func public @main({parameters}) -> ({kinds}) {{\n{body}\n}} }}"
    return type(module).parse(text, module.context)

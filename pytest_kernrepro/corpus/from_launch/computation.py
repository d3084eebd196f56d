"""Writes the record of a JAX computation as a script that holds its StableHLO, and needs only JAX and NumPy."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_kernrepro.corpus.from_launch import layout
from pytest_kernrepro.corpus.from_launch.data import folder_beside, size_of
from pytest_kernrepro.guest.common.computation_record import ComputationRecord, input_name
from pytest_kernrepro.guest.common.launch_data import BEFORE, STEPS, Step, is_kept

#: A constant that is not one value repeated. The guest prints a very large one as an elided resource.
_TABLE = re.compile(
    r"""(?<=stablehlo\.constant )dense(?:<(?:\[.*\]|"0x\w*")>|(?P<elided>_resource<\w+>))(?= : (?P<type>tensor<\S+>))"""
)
#: A Pallas kernel is bytecode in a string, with the paths of its source. `\XX` stands for one byte there.
_EMBEDDED_PATH = re.compile(r"(?<=\\00)/(?:[^\\]|\\[89A-F][0-9A-F])+?(?=\.py\\00)")
_TENSOR = re.compile(r"tensor<((?:\d+x)*)(\w+|complex<\w+>)>")
_DTYPES = {"i1": "bool", "bf16": "bfloat16", "complex<f32>": "complex64", "complex<f64>": "complex128"}
_PREFIXES = {"ui": "uint", "i": "int", "f": "float"}

_LOAD = '''def load(name, shape, dtype):
    """Return an array from a file of the data folder, which holds its gzipped bytes."""
    return np.frombuffer(gzip.decompress((DATA / f"{name}.raw.gz").read_bytes()), dtype).reshape(shape)'''

_COMPILE = '''def compiled(devices, options):
    """Compile the module through the function that `jax.jit` calls."""
    arguments = [np.array(devices), options, []]
    if "executable_devices" in inspect.signature(compiler.compile_or_get_cached).parameters:
        arguments.append(xla_client.DeviceList(tuple(devices)))
    with mlir.make_ir_context():
        return compiler.compile_or_get_cached(devices[0].client, mlir.ir.Module.parse(MODULE), *arguments)'''
_IMPORTS = (
    "import jax\nimport numpy as np\nfrom jax._src import compiler\nfrom jax._src.interpreters import mlir\n"
    "from jax._src.lib import xla_client"
)


@dataclass(frozen=True)
class Version:
    """Describes one script for a computation, with more or less of the job's data."""

    record: ComputationRecord
    module: str
    constants: int  # how many of the module's arrays of constants keep their values
    files: tuple[Path, ...]  # of the inputs that keep theirs

    @property
    def words(self) -> str:
        """Return what the script holds of the job's data, for a summary."""
        names = ", ".join(path.name.removesuffix(BEFORE) for path in self.files)
        held = [f"the values of {names} ({size_of(self.files)})"] if names else []
        if self.constants:
            held.append(f"{self.constants} array{'s' * (self.constants > 1)} of constants from the job")
        return " and ".join(held) or "no data"


@dataclass(frozen=True)
class _Array:
    shape: tuple[int, ...]
    dtype: str  # NumPy's name for it, or that of ml_dtypes

    @property
    def has_floats(self) -> bool:
        return "float" in self.dtype or "complex" in self.dtype

    def is_kept(self, step: Step) -> bool:
        bits = re.search(r"\d+", self.dtype)
        return is_kept(
            step, math.prod(self.shape) * max(int(bits[0]) // 8 if bits else 1, 1), has_floats=self.has_floats
        )


def _array(kind: str) -> _Array:
    """Return the array for a type of StableHLO. A token, which orders effects, is an empty array of booleans."""
    sizes, element = found.groups() if (found := _TENSOR.fullmatch(kind)) else ("0x", "i1")
    spelled = re.sub(r"^(ui|i|f)(\d+)(?=(E?))", lambda part: _PREFIXES[part[1]] + part[2] + "_" * len(part[3]), element)
    return _Array(tuple(map(int, sizes.split("x")[:-1])), _DTYPES.get(element, spelled.lower()))


def versions(record: ComputationRecord, saved: Path) -> list[Version]:
    """Return the scripts that the saved files allow, from no data to all of it."""
    return list(
        {(each.module, each.files): each for each in (_version(record, saved, step) for step in STEPS)}.values()
    )


def _version(record: ComputationRecord, saved: Path, step: Step) -> Version:
    def is_table_kept(table: re.Match[str]) -> bool:
        return not table["elided"] and _array(table["type"]).is_kept(step)

    def constant(table: re.Match[str]) -> str:
        dtype = _array(table["type"]).dtype
        fill = "(2.0,0.0)" if "complex" in dtype else "2.0" if "float" in dtype else "true" if dtype == "bool" else "0"
        return table[0] if is_table_kept(table) else f"dense<{fill}>"

    kept = (index for index, kind in enumerate(record["inputs"]) if _array(kind).is_kept(step))
    files = tuple(path for index in kept if (path := saved / (input_name(index) + BEFORE)).is_file())
    constants = sum(map(is_table_kept, _TABLE.finditer(record["module"])))
    return Version(record, _TABLE.sub(constant, record["module"]), constants, files)


def script(version: Version, stem: str, about: str, scrub: Callable[[str], str]) -> str:
    """Return the script, without a header. `about` is its docstring, and `stem` is that of its file."""
    record = version.record
    flags = scrub(" ".join(record["flags"]))
    modules = {"inspect", *(["gzip", "pathlib"] if version.files else []), *(["os"] if flags else [])}
    modules.update(["sys"] if record["replicas"] * record["partitions"] > 1 else [])
    opening = [
        layout.docstring(scrub(about)),
        "\n".join(f"import {name}" for name in sorted(modules)),
        f'os.environ.setdefault("XLA_FLAGS", {layout.quoted(flags)})' if flags else "",
        _IMPORTS,
        f"MODULE = {_literal(scrub(_without_paths(version.module)))}",
    ]
    folder = f"DATA = pathlib.Path(__file__).parent / {layout.quoted(folder_beside(Path(f'{stem}.py')).name)}"
    body = "\n".join([*_compiling(record, scrub), *(_running(version) if record["runs"] else ())])
    definitions = [
        "\n\n".join(filter(None, [*opening, folder if version.files else ""])),
        *([_LOAD] if version.files else []),
        _COMPILE,
        f"def main():\n{textwrap.indent(body, layout.INDENT)}",
        'if __name__ == "__main__":\n    main()',
    ]
    return "\n\n\n".join(definitions) + "\n"


def _without_paths(module: str) -> str:
    """Blank each path in bytecode. It keeps its length, which the bytecode also holds."""
    return _EMBEDDED_PATH.sub(lambda path: "_" * (len(path[0]) - 2 * path[0].count("\\")), module)


def _literal(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"""', r"\"\"\"")
    return f'"""\n{escaped.strip()}\n"""'


def _compiling(record: ComputationRecord, scrub: Callable[[str], str]) -> Iterator[str]:
    replicas, partitions = record["replicas"], record["partitions"]
    count = replicas * partitions
    yield from (f"jax.config.update({layout.quoted(name)}, {value!r})" for name, value in record["config"].items())
    if re.search(r"custom_call @(lapack|blas)_", record["module"]):
        yield "jax.jit(jax.numpy.linalg.cholesky).lower(np.eye(2))  # This loads LAPACK, which the module calls."
    yield f"devices = jax.devices({layout.quoted('cpu') if record['on_processor'] else ''})[:{count}]"
    options = [f"num_replicas={replicas}", f"num_partitions={partitions}"]
    if count > 1:
        yield f'if len(devices) < {count}:\n    print("This needs {count} devices.")\n    sys.exit(77)'
        options.append(f"device_assignment=np.reshape(devices, ({replicas}, {partitions}))")
    if own := {name: value for name, value in record["options"].items() if scrub(str(value)) == str(value)}:
        options.append(f"env_options_overrides={own!r}")
    yield from layout.call("options = compiler.get_compile_options", options)
    yield f"{'executable = ' * record['runs']}compiled(devices, options)"


def _running(version: Version) -> Iterator[str]:
    arrays, saved = list(map(_array, version.record["inputs"])), {path.name for path in version.files}
    yield ""
    if any(array.dtype.endswith(("int64", "float64", "complex128")) for array in arrays):
        yield 'jax.config.update("jax_enable_x64", True)'
    yield "inputs = ["
    for index, array in enumerate(arrays):
        name = input_name(index)
        start = f"load({layout.quoted(name)}, " if name + BEFORE in saved else "np.zeros("
        yield f"{layout.INDENT}{start}{layout.as_tuple(array.shape)}, {layout.quoted(array.dtype)}),"
    yield "]"
    yield "results = executable.execute_sharded([jax.device_put(each, devices[0]) for each in inputs])"
    yield "jax.device_get(results.disassemble_into_single_device_arrays())"

"""Writes the record of a Triton launch as a script that needs only torch and Triton."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from pytest_kernrepro.corpus.from_launch import layout
from pytest_kernrepro.corpus.from_launch.tensors import MISALIGNED, tensor_lines
from pytest_kernrepro.guest.common.launch_record import LaunchRecord

_ALLOCATOR = "triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device=DEVICE))"
_BUILT_IN = ("cpu", "cuda", "xpu")
_LOAD_EXTENSION = (
    "if not hasattr(torch, DEVICE):  # before 2.5, torch does not load a vendor's extension by itself",
    '    __import__(f"torch_{DEVICE}")',
)


@dataclass(frozen=True)
class Additions:
    """Holds the source that a caller adds to a script. `free_name` gives names that it may bind."""

    imports: Sequence[str] = ()
    definitions: Sequence[str] = ()
    #: For a storage's index, an expression that gives its data as a tensor on the host, with its dtype and shape.
    contents: Mapping[int, str] = field(default_factory=dict)
    before: Sequence[str] = ()  # lines between the tensors and the launch
    after: Sequence[str] = ()  # lines that run once the device has finished


_NOTHING = Additions()


def script(
    record: LaunchRecord, about: str = "", additions: Additions = _NOTHING, scrub: Callable[[str], str] = str
) -> str:
    """Return the script, without a header. `about` is its docstring, and `scrub` cleans its comments and strings."""
    misaligned = free_name(record, "misaligned")
    helpers = [MISALIGNED.format(name=misaligned)] if any(each["misalignment"] for each in record["storages"]) else []
    steps = [
        [] if record["device"] in _BUILT_IN else _LOAD_EXTENSION,
        [*([_ALLOCATOR] if record["allocator"] else []), *tensor_lines(record, additions.contents, misaligned)],
        additions.before,
        _launch(record),
        additions.after,
    ]
    body = "\n\n".join("\n".join(lines) for lines in steps if lines)
    definitions = [
        f'DEVICE = os.environ.get("KERNREPRO_DEVICE", {layout.quoted(record["device"])})',
        *record["definitions"],
        *helpers,
        *additions.definitions,
        f"def main():\n{textwrap.indent(body, layout.INDENT)}",
        'if __name__ == "__main__":\n    main()',
    ]
    imports = ["import os", "import torch", "import triton", *record["imports"], *additions.imports]
    future, standard, packages = layout.import_groups(imports)
    switches = "\n".join(
        f"os.environ.setdefault({layout.quoted(name)}, {layout.quoted(value)})"
        for name, value in record["switches"].items()
    )
    opening = [layout.docstring(scrub(about)) if about.strip() else "", future, standard, switches, packages]
    return layout.scrubbed("\n\n".join([*filter(None, opening), layout.top_level(definitions)]) + "\n", scrub)


def free_name(record: LaunchRecord, wanted: str) -> str:
    """Return a name, as near to the wanted one as can be, that the script of this record does not use."""
    variables = [each["name"] for each in record["storages"]] + [each["name"] for each in record["views"]]
    code = re.sub(r"#.*|(?<=\w)\.\w+", "", "\n".join([*record["imports"], *record["definitions"], *variables]))
    taken = set(re.findall(r"\w+", code))
    while wanted in taken:
        wanted += "_"
    return wanted


def _launch(record: LaunchRecord) -> list[str]:
    """Pass the leading tensors by position, and name every other argument."""
    positional: list[str] = []
    named: list[str] = []
    for each in record["arguments"]:
        if not named and (each["by_position"] or each["source"] == each["name"]):
            positional.append(each["source"])
        else:
            named.append(f"{each['name']}={each['source']}")
    options = [f"{name}={source}" for name, source in record["options"].items()]
    grid = layout.as_tuple(record["grid"])
    if record["compile_only"]:
        call = layout.call(f"{record['kernel']}.warmup", positional, named, [f"grid={grid}", *options])
        return ["# This only compiles the kernel, so the tensors need no more than their type and alignment.", *call]
    call = layout.call(f"{record['kernel']}[{grid}]", positional, named, options)
    return [*call, "getattr(torch, DEVICE).synchronize()"]

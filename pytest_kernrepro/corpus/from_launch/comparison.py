"""Writes the check with which a recording's script compares its tensors with the recorded ones."""

from __future__ import annotations

import ast
from dataclasses import dataclass, replace

from pytest_kernrepro.corpus.from_launch import Additions, free_name, layout
from pytest_kernrepro.corpus.from_launch.data import Data
from pytest_kernrepro.files.parsers import parse_python
from pytest_kernrepro.guest.case.check_syntax import called
from pytest_kernrepro.guest.common.launch_data import kept_at, views_by_dtype
from pytest_kernrepro.guest.common.launch_record import LaunchRecord, Storage, View

_COMPARE = '''def {compare}(name, memory, /, **views):
    """Yield a line for each view of this memory that differs from the recording by more than rounding explains."""
    views = views or {{name: memory}}
    wide = torch.float64 if memory.is_floating_point() else torch.int64
    got = memory.cpu().flatten().to(wide)
    if ({DATA} / f"{{name}}.expected.raw.gz").exists():
        recorded = {load}(f"{{name}}.expected", memory.dtype).to(wide)
        allowed = {load}(f"{{next(iter(views))}}.tolerance", torch.bfloat16){sorting}
    else:  # The kernel must leave it as it was.
        recorded = {load}(name, memory.dtype).to(wide)
        allowed = torch.zeros(len(got))
    error = (got - recorded).double().abs().nan_to_num(torch.inf, torch.inf)
    wrong = (error > allowed) & (got != recorded) & ~(got.isnan() & recorded.isnan())

    for label, view in [*views.items(), (f"the rest of {{name}}", memory.flatten())]:
        if not wrong.any():
            break
        start = view.storage_offset() - memory.storage_offset()
        offsets = torch.atleast_1d(torch.arange(len(got)).as_strided(view.shape, view.stride(), start))
        indices, found = wrong[offsets].nonzero(), offsets[wrong[offsets]]
        if len(found):
            box = ", ".join(f"{{axis.min()}}:{{axis.max() + 1}}" for axis in indices.T)
            worst = error[found].argmax()
            at = found[worst]
            yield (
                f"{{label}}: {{len(found)}} of {{view.numel()}} values differ, within [{{box}}]; "
                f"the largest error is {{error[at]:.3g}} at {{indices[worst].tolist()}} "
                f"(got {{got[at]:.8g}}, recorded {{recorded[at]:.8g}}, tolerance {{allowed[at]:.2g}})"
            )
            wrong[found] = False'''

_SORTING = """
        if name in {names}:  # The order of the kernel's atomics may decide where values go.
            got, recorded = got.sort().values, recorded.sort().values
            views = {{f"sorted({{name}})": memory.flatten()}}"""


@dataclass(frozen=True)
class Traits:
    """Holds what a kernel's source says about how its results may vary from stack to stack."""

    may_use_tf32: bool
    has_atomics: bool
    in_any_order: tuple[str, ...]  # the storages whose values are compared after sorting


def traits_of(record: LaunchRecord) -> Traits:
    nodes = [node for source in record["definitions"] for node in ast.walk(parse_python(source) or ast.Pass())]
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    atomics = [call for call in calls if called(call).startswith("atomic_")]
    takes_turns = not all(_is_only_tested(call, nodes) for call in atomics)
    of_one_dtype = [index for index in kept_at("all", record) if len(views_by_dtype(record, index)) == 1]
    return Traits(
        may_use_tf32=any(called(call) in ("dot", "dot_scaled") and not _is_exact(call, record) for call in calls),
        has_atomics=bool(atomics),
        in_any_order=tuple(record["storages"][index]["name"] for index in of_one_dtype if takes_turns),
    )


def _is_only_tested(value: ast.AST, nodes: list[ast.AST], followed: tuple[str, ...] = ()) -> bool:
    """Return whether a value is dropped or only tested, as a lock's is. Otherwise it may become an index."""
    user = next(node for node in nodes if value in ast.iter_child_nodes(node))
    if isinstance(user, ast.BinOp | ast.UnaryOp):
        return _is_only_tested(user, nodes, followed)
    if isinstance(user, ast.Assign) and len(user.targets) == 1 and isinstance(user.targets[0], ast.Name):
        name = user.targets[0].id
        reads = [node for node in nodes if isinstance(node, ast.Name) and node.id == name]
        reads = [node for node in reads if isinstance(node.ctx, ast.Load)]
        return name in followed or all(_is_only_tested(read, nodes, (*followed, name)) for read in reads)
    return isinstance(user, ast.Expr | ast.Compare | ast.If | ast.While)


def _is_exact(dot: ast.Call, record: LaunchRecord) -> bool:
    """Return whether a `dot` asks for all of float32's digits, in its source or through an argument of the launch."""
    arguments = {each["name"]: each["source"] for each in record["arguments"]}
    given = {each.arg: ast.unparse(each.value) for each in dot.keywords}
    precision, allowed = (arguments.get(text := given.get(key, ""), text) for key in ("input_precision", "allow_tf32"))
    return precision.strip("'\"") in ("ieee", "tf32x3") or allowed == "False"


def additions(data: Data, stem: str, recorded_on: str) -> Additions:
    """Return the source that loads all of a recording's data, and checks the results."""
    record, loading = data.record, data.additions(stem)
    if not data.kept:
        return loading
    names = {name: free_name(record, name) for name in ("compare", "load", "DATA", "problems")}
    unordered = traits_of(record).in_any_order
    sorting = _SORTING.format(names=f"[{', '.join(map(layout.quoted, unordered))}]") if unordered else ""
    function = _COMPARE.format(**names, sorting=sorting)
    calls = [
        f"{layout.INDENT}*{names['compare']}({_operands(record['storages'][index], views)}),"
        for index in data.kept
        for views in views_by_dtype(record, index)
    ]
    headline = layout.quoted(f"{record['kernel']} differs from its recording {recorded_on}:")
    check = [
        'if os.environ.get("KERNREPRO_MODE") == "compile":',
        f"{layout.INDENT}return  # No kernel has run, so there is nothing to compare.",
        f"{names['problems']} = [",
        *calls,
        "]",
        f'assert not {names["problems"]}, "\\n".join([{headline}, *{names["problems"]}])',
    ]
    return replace(loading, definitions=[*loading.definitions, function], after=check)


def _operands(storage: Storage, views: list[View]) -> str:
    name, dtype = storage["name"], views[0]["dtype"]
    memory = name
    if dtype != storage["dtype"]:  # The storage is then described as bytes.
        spare = storage["bytes"] % views[0]["item_size"]
        memory += f"{f'[:-{spare}]' if spare else ''}.view(torch.{dtype})"
    named = [f"{view['name']}={view['name']}" for view in views]
    return ", ".join([layout.quoted(name), memory, *([] if named == [f"{name}={name}"] else named)])

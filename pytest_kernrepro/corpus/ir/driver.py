"""Compiles the IR at the end of this script for the current device. Arguments such as num_warps=8 are its options."""

from __future__ import annotations

import ast
import multiprocessing
import os
import re
import sys
import tempfile
from typing import Any, NoReturn

import triton

#: How a pipeline that MLIR printed, or the module above it, spells each of Triton's options.
OPTIONS = {
    "num_warps": "num-warps",
    "num_ctas": "num-ctas",
    "num_stages": "num[-_]stages",
    "matrix_instr_nonkdim": "matrix-instruction-size",
    "kpack": "kPack",
}


def no_verdict(reason: str) -> NoReturn:
    print(reason, file=sys.stderr)
    sys.exit(77)


def compile_ir(name: str, text: str) -> None:
    if os.environ.get("TRITON_INTERPRET") == "1":
        no_verdict("IR needs a compiler, and this is Triton's interpreter")
    if not hasattr(triton.compiler, "make_backend"):
        no_verdict(f"compiling IR needs Triton 3.0 or later, and this is {triton.__version__}")
    target = triton.runtime.driver.active.get_current_target()
    backend = triton.compiler.make_backend(target)
    module, _, resources = text.partition("\n{-#")
    code = re.sub(r"(?m)^\s*//.*", "", module)
    require_same_target(code, target)
    pipeline = re.search(r'mlir_reproducer: \{\s+pipeline: "(.*)"', resources)
    if not pipeline and re.search(r"(?m)^\s*//\s*RUN:", module):
        no_verdict(
            "this file's RUN line names passes that cannot be run here: delete it to compile from the IR's stage"
        )
    is_laid_out = name.endswith(".ttgir")
    if pipeline or name.endswith(".mlir"):  # Otherwise the suffix decides, since some forks' Triton IR has layouts too.
        is_laid_out = bool(re.search(r"\b(ttg|triton_gpu)\.", code))
    stage = "ttgir" if is_laid_out and not pipeline else "ttir"
    options = options_for(backend, f"{code} {pipeline[1]}" if pipeline else "", is_laid_out)
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, f"{name.rpartition('.')[0]}.{stage}")
        with open(path, "w", encoding="utf-8") as file:
            file.write(module if pipeline else text)
        require_parsable(path, backend)
        progress = Progress(backend, pipeline[1] if pipeline else "")
        try:
            kernel = triton.compile(path, target=target, options=options)
        except Exception as error:
            progress.require_begun(f"{type(error).__name__}: {error}")
            raise
        progress.require_begun("it compiled without them")
    require_room(kernel)


def require_same_target(code: str, target: Any) -> None:
    """Compare the target that the IR names, or else the width of its warps, with this one."""
    named = re.search(r'\.target"? = "([^"]*)"', code)
    if named and named[1].rpartition(":")[2] not in (str(target.arch), target.backend):
        no_verdict(f"this IR is laid out for {named[1]}, and the target here is {target.backend}:{target.arch}")
    width = re.search(r'\.threads-per-warp"? = (\d+)', code)
    if width and not named and int(width[1]) != target.warp_size:
        no_verdict(f"this IR is laid out for warps of {width[1]} threads, and those here have {target.warp_size}")


def require_room(kernel: Any) -> None:
    """Fail as a launch would, if the kernel needs more shared memory than the device has."""
    needed = getattr(kernel.metadata, "shared", 0)
    if needed:
        driver = triton.runtime.driver.active
        limit = driver.utils.get_device_properties(driver.get_current_device()).get("max_shared_mem", needed)
        if needed > limit:
            raise triton.OutOfResources(needed, limit, "shared memory")


def options_for(backend: Any, printed: str, is_laid_out: bool) -> dict[str, Any]:
    """Return the options that the printed reproducer shows, and those that the arguments give."""
    known = vars(backend.parse_options({}))
    shown = {name: re.search(rf'\b{spelling}"? ?= ?(\d+)', printed) for name, spelling in OPTIONS.items()}
    options: dict[str, Any] = {name: int(found[1]) for name, found in shown.items() if found and name in known}
    spent = {"num_warps", "num_ctas", *([] if shown["num_stages"] else ["num_stages"])} if is_laid_out else set()
    for argument in sys.argv[1:]:
        name, _, value = argument.partition("=")
        if name not in known or not value:
            no_verdict(f"{argument!r} sets no option of this Triton: write NAME=VALUE with one of {', '.join(known)}")
        if name == "arch":
            no_verdict(f"{argument!r} would put another target's result down to this one: choose a stack for it")
        if name in spent:
            no_verdict(f"{argument!r} has no effect on IR that is already laid out: give it to the kernel's .ttir")
        options[name] = ast.literal_eval(value) if re.fullmatch(r"0|[1-9]\d*|True|False|None", value) else value
        if isinstance(known[name], int) and not isinstance(options[name], int):  # The text "false" would count as true.
            wanted = "True or False" if isinstance(known[name], bool) else "a whole number"
            no_verdict(f"{argument!r} gives {name} a value of the wrong kind: write {wanted}")
    return options


def require_parsable(path: str, backend: Any) -> None:
    """Parse the file in a child, because the syntax of another release can make the parser abort."""

    def parse() -> None:
        os.dup2(log.fileno(), 2)
        ir = triton._C.libtriton.ir
        context = ir.context()
        ir.load_dialects(context)
        backend.load_dialects(context)
        module = ir.parse_mlir_module(path, context)
        if hasattr(module, "get_entry_func_name") and not module.get_entry_func_name():  # Triton would crash on it.
            os.write(2, b"it has no kernel: give one module, with a `tt.func public` in it")
            os._exit(1)

    with tempfile.TemporaryFile("w+", errors="replace") as log:
        child = multiprocessing.get_context("fork").Process(target=parse)
        child.start()
        child.join()
        if child.exitcode:
            log.seek(0)
            said = log.readline().strip().replace(os.path.dirname(path) + os.sep, "")
            no_verdict(f"Triton {triton.__version__} cannot parse this IR: {said[:300]}")


class Progress:
    """Knows whether the compiler has begun its work on the IR.

    Triton cannot run a pipeline from its text. So for MLIR's reproducer every stage runs, and each of their pipelines
    is passed over until one consists mostly of the printed passes.
    """

    def __init__(self, backend: Any, pipeline: str) -> None:
        self.wanted = passes_in(pipeline)
        self.has_begun = False
        add_stages = type(backend).add_stages

        def add_watched_stages(backend: Any, stages: dict[str, Any], *args: Any, **kwargs: Any) -> None:
            add_stages(backend, stages, *args, **kwargs)
            self.has_begun = not self.wanted
            if self.wanted:  # Triton leaves out the stage that the file is named after.
                (_, first), (name, second) = list(stages.items())[:2]
                stages[name] = lambda module, metadata: second(first(module, metadata), metadata)

        type(backend).add_stages = add_watched_stages
        if self.wanted:
            self.pass_over_earlier_pipelines(triton._C.libtriton.ir.pass_manager)

    def pass_over_earlier_pipelines(self, manager: Any) -> None:
        if not hasattr(manager, "get_pipeline_str"):
            no_verdict(f"Triton {triton.__version__} does not list its passes, so the printed ones cannot be found")
        run = manager.run

        def run_if_begun(passes: Any, *args: Any) -> Any:
            held = passes_in(passes.get_pipeline_str())
            self.has_begun = self.has_begun or 2 * len(held & self.wanted) > max(len(held), len(self.wanted))
            return run(passes, *args) if self.has_begun else None

        manager.run = run_if_begun

    def require_begun(self, what_happened: str) -> None:
        if not self.has_begun:
            problem = "has no pipeline with the printed passes" if self.wanted else "cannot read this IR"
            no_verdict(f"Triton {triton.__version__} {problem} ({what_happened.splitlines()[0][:300]})")


def passes_in(pipeline: str) -> set[str]:
    """Return the names in a pipeline, without those of the general passes that every stage has."""
    names = re.findall(r"[\w.-]+(?=,|\)|$)", re.sub(r"\{[^{}]*\}", "", pipeline))
    return set(names) - {"canonicalize", "cse", "sccp", "symbol-dce"}

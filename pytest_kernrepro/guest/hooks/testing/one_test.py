"""Runs the stack's pytest in place of the script: on one test of the file, or to list them all."""

from __future__ import annotations

import ast
import contextlib
import importlib
import importlib.util
import os
import sys
import tempfile
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType
from typing import Any, Callable

from ... import wire
from ...case import notes
from ...case.imports import Compiler, CompilingLoader
from ...common.channel import RequestError
from . import inert, outcomes, session
from .outcomes import Outcomes

_settings: wire.OneTestSettings
_root: str  # the project's folder
_copy: str  # the test file as the host sent it


def install(settings: wire.OneTestSettings) -> None:
    global _settings, _root, _copy
    _settings, _copy = settings, sys.argv[0]
    _root = settings["root"] or os.path.join(os.path.dirname(_copy), wire.SENT_FOLDER)


def load() -> None:
    """Import the stack's pytest in a warm parent, so that each test need not. Its plugins are left to each test."""
    if importlib.util.find_spec("pytest"):
        importlib.import_module("pytest")


def find_pytest() -> str:
    """Return the folder to import pytest from: "" if the stack has its own, or else one in our cache."""
    if importlib.util.find_spec("pytest"):
        return ""
    from ...common import packages

    return packages.borrow(["pytest"], tempfile.gettempdir())


def run_script(run: Callable[[], None], compile_script: Compiler) -> None:
    _enter_project()
    pytest = _import_pytest()
    inert.replace_plugin()
    ended = Outcomes()
    with _compile_mode():
        collected = session.run(pytest, _root, _settings, lambda config: _finder(config, compile_script), ended)
        if ended.failures:
            _refuse_missing_file(ended.failures[0])
            ended.require_no_failure()
        if ended.expected:
            error, reason = ended.expected[0]
            print(f"\n{wire.EXPECTED_FAILURE} {' '.join(reason.split())}", file=sys.stderr)
            outcomes.fail(error)
    if ended.skips and not ended.passed:
        outcomes.skip(ended.skips[0])
    if _settings["test"] is None:
        _report_tests(collected)
    elif not ended.passed:
        outcomes.give_up(
            "pytest did not run this test: it has no such id on this stack, the ids differ from run to run "
            "(give the parameters `ids`), or the project's options leave it out"
        )
    elif _settings["compiling"] and not notes.read().get("kernels"):
        outcomes.skip("the test compiled no kernel, so it says nothing on a stack that only compiles")


def _enter_project() -> None:
    """Leave the case's own folder for the project's. What the stack has installed comes before a checkout of it."""
    own_folder = os.path.dirname(_copy)
    folder = os.path.normpath(os.path.join(_root, _settings["folder"]))
    os.makedirs(folder, exist_ok=True)
    os.chdir(folder)
    os.environ["PWD"] = folder
    sys.path[:] = [*(entry for entry in sys.path if entry != own_folder), folder]


def _import_pytest() -> Any:
    try:
        sys.path[:0] = filter(None, [find_pytest()])
    except RequestError as error:
        outcomes.give_up(f"the stack has no pytest, and none could be put into our cache: {error}")
    return importlib.import_module("pytest")


def _compile_mode() -> contextlib.AbstractContextManager[None]:
    """Return a context in which, on a compile stack, the compiler's failure counts even if the test caught it."""
    if not _settings["compiling"]:
        return contextlib.nullcontext()
    from ..compiling.unknowns.checks import Script

    return Script()


def _finder(config: Any, compile_script: Compiler) -> _Finder:
    root = os.path.join(_root, "")
    helpers = os.path.join(os.path.normpath(root + _settings["helpers"]), "")
    # The hook that compiles scripts here may offer its change to the syntax tree, for pytest's to follow.
    rewrite = getattr(sys.modules[compile_script.__module__], "rewrite", None)
    compiler = _with_assertion_messages(config, rewrite)
    if _settings["compiling"]:
        from ..compiling.unknowns.rewrite import compile_module as compiler

    def is_helper(path: str) -> bool:
        if not (_settings["compiling"] or rewrite) or not path.startswith(root) or "-packages/" in path[len(root) :]:
            return False
        return path.startswith(helpers) or os.path.basename(path) == "conftest.py"

    return _Finder(root + _settings["file"], _copy, is_helper, compiler)


def _refuse_missing_file(error: BaseException) -> None:
    """Give up if the test missed a file that stayed behind on the host, which is no failure of the build."""
    name = error.filename if isinstance(error, FileNotFoundError) else None
    if _settings["root"] is None and isinstance(name, str) and os.path.abspath(name).startswith(_root):
        outcomes.give_up(
            f"the test needs {os.path.relpath(name, _root)}, which was not sent through the launcher: "
            "put it in the folder of the tests, or run kernrepro on the stack's own machine"
        )


def _report_tests(collected: list[wire.ListedTest]) -> None:
    notes.note(tests=collected)
    if not collected:
        outcomes.give_up("pytest finds no test in this file, or the project's options leave them all out")


class _Finder:
    """Finds the project's test code before pytest's own importer does.

    The test file is compiled from the copy that the host sent, and its frames name that copy. So it is the very text
    that the result is filed under, and `reduce` can try a variant without touching the project.
    """

    def __init__(self, test_file: str, copy: str, is_helper: Callable[[str], bool], compiler: Compiler) -> None:
        self._test_file = os.path.realpath(test_file)
        self._copy = copy
        self._is_helper = is_helper
        self._compiler = compiler

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = None if name in sys.builtin_module_names else PathFinder.find_spec(name, path)
        if spec is None or not spec.origin or not isinstance(spec.loader, SourceFileLoader):
            return None
        is_test_file = os.path.realpath(spec.origin) == self._test_file
        if not (is_test_file or self._is_helper(spec.origin)):
            return None
        spec.loader = CompilingLoader(name, spec.origin, self._copy if is_test_file else spec.origin, self._compiler)
        return spec


def _with_assertion_messages(config: Any, rewrite: Callable[[ast.Module, str], ast.Module] | None) -> Compiler:
    """Return a compiler that gives a failed `assert` pytest's explanation, after another rewriter has had its turn."""

    def compiler(source: str, filename: str) -> CodeType:
        tree = ast.parse(source, filename)
        if rewrite:
            tree = rewrite(tree, source)
        explain = getattr(importlib.import_module("_pytest.assertion.rewrite"), "rewrite_asserts", None)
        if explain and config.known_args_namespace.assertmode == "rewrite":
            explain(tree, source.encode(), filename, config)
        return compile(tree, filename, "exec", dont_inherit=True)

    return compiler

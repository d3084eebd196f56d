"""Compiles a test file, its conftests and its helpers as the stack compiles a script."""

from __future__ import annotations

import ast
import importlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType
from typing import Any, Callable

from ...case.imports import Compiler, CompilingLoader

#: Changes a syntax tree, given its source.
Rewriter = Callable[[ast.Module, str], ast.Module]


class Finder:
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


def with_assertion_messages(config: Any, rewrite: Rewriter | None) -> Compiler:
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

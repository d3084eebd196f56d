"""Finds the project's test code before pytest's own importer does, and compiles it as a script would be."""

from __future__ import annotations

import ast
import importlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType
from typing import Any

from ... import wire
from ...case.imports import Compiler, CompilingLoader


class Finder:
    """Compiles each test file from the copy that the host sent, so its frames name that copy.

    So it is the very text that the result is filed under, and `reduce` can try a variant without touching the project.
    """

    def __init__(self, root: str, compile_script: Compiler, compiling: bool) -> None:
        self._root = os.path.join(root, "")
        self._compiling = compiling
        # The hook that compiles scripts here may offer its change to the syntax tree, for pytest's to follow.
        self._rewrite = getattr(sys.modules[compile_script.__module__], "rewrite", None)
        self._copies: dict[str, str] = {}
        self._helpers: set[str] = set()
        self._config: Any = None

    def add(self, settings: wire.OneTestSettings, copy: str) -> None:
        self._copies[os.path.realpath(self._root + settings["file"])] = copy
        self._helpers.add(os.path.join(os.path.normpath(self._root + settings["helpers"]), ""))

    def install(self, config: Any) -> None:
        self._config = config
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = None if name in sys.builtin_module_names else PathFinder.find_spec(name, path)
        if spec is None or not spec.origin or not isinstance(spec.loader, SourceFileLoader):
            return None
        copy = self._copies.get(os.path.realpath(spec.origin)) if self._may_be_a_test_file(spec.origin) else None
        if not (copy or self._is_helper(spec.origin)):
            return None
        spec.loader = CompilingLoader(name, spec.origin, copy or spec.origin, self._compile)
        return spec

    def _may_be_a_test_file(self, path: str) -> bool:
        """Spare the thousands of modules of installed packages the search for links."""
        return "-packages/" not in path or path.startswith(self._root)

    def _is_helper(self, path: str) -> bool:
        is_ours = path.startswith(self._root) and "-packages/" not in path[len(self._root) :]
        if not (is_ours and (self._compiling or self._rewrite)):
            return False
        return path.startswith(tuple(self._helpers)) or os.path.basename(path) == "conftest.py"

    def _compile(self, source: str, filename: str) -> CodeType:
        """Give a failed `assert` pytest's explanation, after another rewriter has had its turn."""
        if self._compiling:
            from ..compiling.unknowns.rewrite import compile_module

            return compile_module(source, filename)
        tree = ast.parse(source, filename)
        if self._rewrite:
            tree = self._rewrite(tree, source)
        explain = getattr(importlib.import_module("_pytest.assertion.rewrite"), "rewrite_asserts", None)
        if explain and self._config.known_args_namespace.assertmode == "rewrite":
            explain(tree, source.encode(), filename, self._config)
        return compile(tree, filename, "exec", dont_inherit=True)

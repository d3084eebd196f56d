"""Rules for the source and the tests that ruff, mypy and the import rules cannot check."""

import ast
import graphlib
import re

import pytest

from pytest_kernrepro import vendors

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def names(node, context):
    return {part for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, context)}


def borrowed_loop_names(function):
    """Names that are a variable of one comprehension, and come from outside the function in another place."""
    targets, bound_uses, looped = set(), set(), set()
    for node in (node for node in ast.walk(function) if isinstance(node, COMPREHENSIONS)):
        own = {name for loop in node.generators for name in names(loop.target, ast.Store)}
        spelled = {name.id for name in own}
        targets |= own
        bound_uses |= {name for name in names(node, ast.Load) if name.id in spelled}
        looped |= set() if isinstance(node, ast.GeneratorExp) else spelled
    local = {name.id for name in names(function, ast.Store) - targets}
    local |= {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
    return (looped - local) & {name.id for name in names(function, ast.Load) - bound_uses}


def test_no_comprehension_hides_a_name_that_its_function_needs(root):
    """Python 3.12.3, which Ubuntu 24.04 has, raises UnboundLocalError there (python/cpython#118513)."""
    found = [
        f"{path.relative_to(root)}:{node.lineno}: {name}"
        for folder in ("pytest_kernrepro", "repros", "benchmarks", "ci")
        for path in (root / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.FunctionDef)
        for name in borrowed_loop_names(node)
    ]
    assert found == []


def test_the_guest_tests_no_vendors_name(root):
    """Prose may name a vendor, and so may a hook that only a vendor's own `hooks` install."""
    everyone = [vendor for vendor in vendors.every() if vendor.name != "cpu"]
    named = re.compile(rf"(?<![a-z])({'|'.join(vendor.name for vendor in everyone)})(?![a-z])", re.IGNORECASE)
    own_hooks = {hook for vendor in everyone for hook in vendor.hooks}
    found = [
        f"{path.relative_to(root)}: {word}"
        for path in (root / "pytest_kernrepro" / "guest").rglob("*.py")
        if path.stem not in own_hooks
        for node in ast.walk(ast.parse(path.read_bytes()))
        for _, word in ast.iter_fields(node)
        if isinstance(word, str) and " " not in word and named.search(word)
    ]
    assert found == []


def test_no_modules_import_each_other_in_a_cycle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = pytest.importorskip("grimp").build_graph("pytest_kernrepro", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 100


def test_no_test_imports_another_test(root):
    imported = {
        (path.name, name)
        for path in root.glob("tests/**/*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in [getattr(node, "module", None) or node.names[0].name]
    }
    assert ("conftest.py", "support.project") in imported
    assert not [each for each in imported if each[1].startswith(("test_", "tests", "conftest"))]

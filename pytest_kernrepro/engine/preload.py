"""Decides which imports a warm parent may do on a script's behalf."""

import ast
import functools
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence

from pytest_kernrepro.files.parsers import parse_python

_HEAVY = re.compile(r"torch(_\w+)?|triton|jax|jaxlib|numpy|scipy|pypto")
# Packages put off some costly imports until a call needs them. Each row: the package, a word that shows
# the script makes that call, the module, and words that show the script could tell when it was imported.
_DEFERRED = (
    ("torch", "assert_close", "torch.distributed.tensor", "distributed|sympy|_dynamo|_inductor|\\bfx\\b|_subclasses"),
    ("triton", "triton.jit", "triton.compiler.code_generator", "gluon|experimental|extra|code_generator|knobs"),
)
_SETS_SWITCHES = r"environ(?!\.get\(|\[[^]]*\](?!\s*\+?=[^=]))|putenv|sys\.modules|sys\.path|setattr"


def leading_imports(source: str) -> tuple[str, ...]:
    """Return the heavy packages that the script imports, in order, before it does anything that could affect them."""
    found: dict[str, None] = {}
    for name in _names_imported_first(_parsed(source).body):
        if _HEAVY.fullmatch(name):
            found[name] = None
        elif name not in sys.stdlib_module_names:
            break  # it may set a switch
    return tuple(found)


def imports_before_tests(sources: Sequence[str]) -> tuple[str, ...]:
    """Return the leading imports of a test file and of the files that pytest runs before it, given in that order."""
    found: dict[str, None] = {}
    for source in sources:
        tree = _parsed(source)
        for name in _names_imported_first(tree.body):
            if _HEAVY.fullmatch(name):
                found[name] = None
            elif not _is_harmless(name):
                return tuple(found)
        imported = (name for node in ast.walk(tree) for name in _packages(node))
        relative = any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(tree))
        if relative or re.search(_SETS_SWITCHES, source) or not all(n in found or _is_harmless(n) for n in imported):
            break
    return tuple(found)


def _is_harmless(package: str) -> bool:
    return package in sys.stdlib_module_names or package in ("pytest", "pytest_kernrepro")


def deferred_imports(files: Mapping[str, str], leading: Collection[str]) -> tuple[str, ...]:
    """Return the modules that the packages would import later, where the script cannot notice an early import."""
    text = "\n".join(each for each in files.values() if "\0" not in each)
    return tuple(
        module
        for package, call, module, telltales in _DEFERRED
        if package in leading and call in text and not re.search(f"{telltales}|{_SETS_SWITCHES}", text)
    )


@functools.lru_cache(maxsize=16)
def _parsed(source: str) -> ast.Module:
    """Return the syntax tree, which is empty for a script that this Python cannot read."""
    return parse_python(source) or ast.Module([], [])


def _packages(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name.partition(".")[0] for alias in node.names]
    if isinstance(node, ast.ImportFrom) and node.module and not node.level:
        return [node.module.partition(".")[0]]
    return []


def _names_imported_first(body: list[ast.stmt]) -> Iterable[str]:
    for statement in body:
        yield from (names := _packages(statement))
        if not (names or (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))):
            return


def shadows_a_module(files: Iterable[str]) -> bool:
    """Return whether one of a case's files would be imported in place of a module that a parent already holds."""
    names = (re.split(r"[./]", file)[0] for file in files)
    return any(name in sys.stdlib_module_names or name in ("torch", "triton", "jax", "numpy") for name in names)

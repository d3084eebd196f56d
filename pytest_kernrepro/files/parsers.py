"""Parses Python and TOML in the same way on every Python that the host may run."""

import ast
import sys
import warnings

if sys.version_info >= (3, 11):
    import tomllib as tomllib
else:
    import tomli as tomllib  # noqa: F401


def parse_quietly(source: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source)


def parse_python(source: str) -> ast.Module | None:
    """Return the syntax tree without warning of anything, or None. A stack's Python may still know the syntax."""
    try:
        return parse_quietly(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None

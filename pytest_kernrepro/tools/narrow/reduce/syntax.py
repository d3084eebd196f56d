"""Reads a script for the reducer without running it, and prints one."""

from __future__ import annotations

import ast
import builtins
import io
import symtable
import tokenize
import warnings
from collections.abc import Iterator

from pytest_kernrepro.files.parsers import parse_quietly

#: The fields in which a node keeps statements.
_BLOCKS = ("body", "orelse", "finalbody")
_GIVEN = {*dir(builtins), "__file__", "exit", "quit"}
_WIDTH = 100
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)


def blocks(tree: ast.AST) -> Iterator[tuple[ast.AST, list[ast.stmt]]]:
    """Yield each list of statements with its owner, the outermost first."""
    for node in ast.walk(tree):
        for field in _BLOCKS:
            if (block := getattr(node, field, None)) and isinstance(block, list):
                yield node, block


def reads(node: ast.AST) -> list[str]:
    return [each.id for each in ast.walk(node) if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Store)]


def writes(node: ast.AST) -> list[str]:
    return [each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)]


def scope_of(tree: ast.Module, statement: ast.stmt) -> ast.AST:
    """Return the innermost function or class around a statement, or else the module."""
    around = [each for each in ast.walk(tree) if isinstance(each, DEFINITIONS) and each is not statement]
    return next((each for each in reversed(around) if statement in ast.walk(each)), tree)


def undefined(source: str) -> set[str]:
    """Return the names that are read and never bound. Raise `SyntaxError` for what Python would not compile."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        compile(source, "script", "exec", dont_inherit=True)
        tables = [symtable.symtable(source, "script", "exec")]
    for table in tables:
        tables += table.get_children()
    shared = [each for table in tables for each in table.get_symbols() if table is tables[0] or each.is_global()]
    bound = {each.get_name() for each in shared if each.is_assigned() or each.is_imported()}
    return {each.get_name() for each in shared if each.is_referenced()} - bound - _GIVEN


def weight(source: str) -> int:
    """Return the size that every step must lower, so that the search ends. Layout does not count."""
    return len("".join(source.split()))


def render(tree: ast.Module) -> str:
    """Print the script in a plain layout, without comments. A block that was emptied gets a `pass`."""
    for node in ast.walk(tree):
        for field in _BLOCKS:
            if isinstance(block := getattr(node, field, None), list):
                block[:] = [each for each in block if not isinstance(each, ast.Pass)]
                needed = field == "body" or (field == "finalbody" and not getattr(node, "handlers", None))
                if needed and not block and node is not tree:
                    block.append(ast.Pass())
    text, last = "", None
    for statement in ast.fix_missing_locations(tree).body:
        if last and (isinstance(last, DEFINITIONS) or isinstance(statement, DEFINITIONS)):
            text += "\n\n"
        elif isinstance(last, IMPORTS) and not isinstance(statement, IMPORTS):
            text += "\n"
        text, last = f"{text}{ast.unparse(statement).strip()}\n", statement
    return text


def wrapped(source: str) -> str:
    """Break long lines after the commas of their outermost brackets."""
    lines = source.split("\n")
    commas: dict[int, list[int]] = {}
    depth = 0
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.OP:
            depth += (token.string in "([{") - (token.string in ")]}")
            if token.string == "," and depth == 1:
                commas.setdefault(token.end[0] - 1, []).append(token.end[1])
    for number, ends in commas.items():
        line = lines[number]
        indent = " " * (len(line) - len(line.lstrip()) + (8 if line.endswith(":") else 4))
        first, *pieces = (line[start:end] for start, end in zip([0, *ends], [*ends, len(line)], strict=True))
        rows = [first]
        for piece in pieces:
            if len(rows[-1]) + len(piece) > _WIDTH:
                rows.append(indent + piece.lstrip())
            else:
                rows[-1] += piece
        lines[number] = "\n".join(rows)
    text = "\n".join(lines)
    try:  # from Python 3.12 on, a comma in an f-string is a token too
        return text if ast.dump(parse_quietly(text)) == ast.dump(parse_quietly(source)) else source
    except SyntaxError:
        return source

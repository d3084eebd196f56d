"""Tells a file of tests, which needs pytest to run it, from a script that does its own work."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

from pytest_kernrepro.files.parsers import parse_python

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Definition = _Function | ast.ClassDef

_MENTIONS_A_TEST = re.compile(r"def[ \t]+test|class[ \t]+Test|TestCase")
_TEST_FILE_NAME = re.compile(r"test_.*\.py|.*_test\.py")
#: Decorators that turn a function into a kernel or a fixture, whatever its name is.
_NOT_A_TEST = re.compile(r"\b(\w?jit|autotune|heuristics|kernel|prim_func|fixture)$")
#: The full names of functions that run the tests of the file that calls them.
_RUNNER = re.compile(r"test\w*\.(main|console_main|TestProgram)$|\b(run_?(all_)?tests|runmodule|\w*TestRunner)$")
#: Calls that prepare for tests, by the last part of their name.
_PREPARES = re.compile(
    r"(^|_)(seed|set\w*|init\w*|config\w*|enable|disable|register\w*|use|patch|parse|filter\w*)(_|$)"
    r"|^(print|update|insert|append|simplefilter|basicConfig|getLogger|skip|importorskip)$"
)
_BUILT_IN_FIXTURES = frozenset(
    ("self", "cls", "request", "tmp_path", "tmpdir", "tmp_path_factory", "monkeypatch", "capsys", "capfd", "caplog")
)


def is_test_file(source: str, name: str = "") -> bool:
    """Whether the source holds pytest or unittest tests and does not run them itself. `name` is the file's name."""
    if not _MENTIONS_A_TEST.search(source):
        return False
    if not (tree := parse_python(source)):
        return _looks_like_a_test_file(source)
    statements = list(_top_level(tree.body))
    definitions = {each.name: each for each in statements if isinstance(each, _Definition)}
    imports_pytest = any(each.partition(".")[0] == "pytest" for each in _imports(tree).values())
    # Pytest's import or a TestCase leaves no doubt. A function's name alone does.
    certain = imports_pytest or any(_is_test_case(each, definitions) for each in definitions.values())
    named = bool(_TEST_FILE_NAME.fullmatch(name))
    tests = {key for key, each in definitions.items() if _is_test(each, definitions, certain or named)}
    if not tests or _runs_tests(tree, definitions, tests):
        return False
    return certain or not _works_at_top_level(statements, definitions, named)


def _looks_like_a_test_file(source: str) -> bool:
    """Decide by patterns, for syntax that the stack's Python may know and the host's does not."""
    names = re.findall(r"(?<!jit\n)^(?:async )?def (test\w*)", source, re.MULTILINE)
    classes = re.search(r"^class (Test\w*|\w+\(.*TestCase\))", source, re.MULTILINE)
    used = re.findall(r"(?<!def )(?<![\w.])(test\w*)[(\[]", source)
    runs = re.search(r"test\w*\.main\(|\brun_tests\(|^if __name__|^(assert|raise) ", source, re.MULTILINE)
    return bool(names or classes) and not runs and not set(names).intersection(used)


def _top_level(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield the statements that run when the file is imported, with those inside `if`, `try` and `with`."""
    for node in body:
        if isinstance(node, ast.stmt):
            yield node
        if isinstance(node, ast.stmt | ast.ExceptHandler) and not isinstance(node, _Definition):
            yield from _top_level(ast.iter_child_nodes(node))


def _imports(tree: ast.AST) -> dict[str, str]:
    """Map each name that an import binds to its full name."""
    names = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            origin = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names.update({alias.asname or alias.name: origin + alias.name for alias in node.names})
    return names


def _dotted(node: ast.AST) -> str:
    """Return the name that an expression such as `a.b(1).c` spells, here `a.b.c`."""
    parts = []
    while isinstance(node, ast.Attribute | ast.Call):
        if isinstance(node, ast.Attribute):
            parts.append(node.attr)
        node = node.value if isinstance(node, ast.Attribute) else node.func
    return ".".join([node.id if isinstance(node, ast.Name) else "", *reversed(parts)])


def _is_test_case(node: ast.AST, definitions: dict[str, _Definition]) -> bool:
    bases = [_dotted(base) for base in node.bases] if isinstance(node, ast.ClassDef) else []
    return any(base not in definitions and re.search(r"Test(Case|Base)?\w*$", base) for base in bases)


def _is_test(node: ast.AST, definitions: dict[str, _Definition], has_fixtures: bool) -> bool:
    if isinstance(node, ast.ClassDef):
        family = [node, *(definitions[name] for name in map(_dotted, node.bases) if name in definitions)]
        collected = node.name.startswith("Test") or any(_is_test_case(each, definitions) for each in family)
        methods = (method for each in family for method in each.body if isinstance(method, _Function))
        return collected and any(_is_test(method, definitions, has_fixtures) for method in methods)
    if not isinstance(node, _Function) or not node.name.startswith("test"):
        return False
    if any(_NOT_A_TEST.search(_dotted(decorator)) for decorator in node.decorator_list):
        return False
    arguments = [*node.args.posonlyargs, *node.args.args]
    required = {argument.arg for argument in arguments[: len(arguments) - len(node.args.defaults)]}
    return has_fixtures or required <= _BUILT_IN_FIXTURES


def _reached(tree: ast.Module, definitions: dict[str, _Definition], tests: set[str]) -> Iterator[ast.AST]:
    """Yield the code that can run when the file is run: its top level, and the functions that this mentions."""
    pending: list[ast.AST] = list(tree.body)
    unseen = {name: each for name, each in definitions.items() if name not in tests}
    while pending:
        node = pending.pop()
        # An assignment such as `test_a = mark(test_a)` or `test_a.slow = True` only decorates a test.
        decorates = isinstance(node, ast.Assign) and _dotted(node.targets[0]).partition(".")[0] in tests
        if decorates or (isinstance(node, _Definition) and definitions.get(node.name) is node):
            continue
        yield node
        pending += ast.iter_child_nodes(node)
        if isinstance(node, ast.Name) and node.id in unseen:
            pending += unseen.pop(node.id).body


def _runs_tests(tree: ast.Module, definitions: dict[str, _Definition], tests: set[str]) -> bool:
    imports = _imports(tree)
    for node in _reached(tree, definitions, tests):
        if isinstance(node, ast.Name) and node.id in tests and isinstance(definitions[node.id], _Function):
            return True
        if isinstance(node, ast.Call):
            first, dot, rest = _dotted(node).partition(".")
            if first in tests or _RUNNER.search(imports.get(first, first) + dot + rest):
                return True
            if imports.get(first, first).partition(".")[0] in ("subprocess", "os") and _names_a_runner(node):
                return True
        if isinstance(node, ast.For) and _calls_what_it_finds(node):
            return True
    return False


def _names_a_runner(call: ast.Call) -> bool:
    texts = (node.value for node in ast.walk(call) if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return any(re.search(r"\b(pytest|unittest)\b", text) for text in texts)


def _calls_what_it_finds(loop: ast.For) -> bool:
    """Whether this is a loop such as `for name, f in globals().items(): f()`."""
    searches = any(re.search(r"\b(globals|vars|dir|getmembers)$", _dotted(node)) for node in ast.walk(loop.iter))
    variables = _names(loop.target)
    return searches and any(
        isinstance(node, ast.Call) and not isinstance(node.func, ast.Attribute) and variables & _names(node.func)
        for node in ast.walk(loop)
    )


def _names(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _works_at_top_level(statements: list[ast.AST], definitions: dict[str, _Definition], named: bool) -> bool:
    """Whether the top level does more than prepare for tests. A file that is named as a test needs a clear sign."""
    needed = set().union(*map(_names, definitions.values()))
    for node in reversed(statements):
        if isinstance(node, ast.Assert) or (isinstance(node, ast.If) and "__name__" in _names(node.test)):
            return True
        if isinstance(node, ast.If):
            needed |= _names(node.test)
        if not isinstance(node, ast.Expr | ast.Assign | ast.AnnAssign) or node.value is None:
            continue
        calls = [each for each in ast.walk(node.value) if isinstance(each, ast.Call)]
        if any(isinstance(call.func, ast.Subscript) for call in calls):  # a kernel's launch
            return True
        outermost = _dotted(node.value).rpartition(".")[2]
        assigned = {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and type(each.ctx) is ast.Store}
        if assigned & needed or assigned & definitions.keys() or (outermost != "print" and _PREPARES.search(outermost)):
            needed |= _names(node.value)
        elif not named and any(not _PREPARES.search(_dotted(call).rpartition(".")[2]) for call in calls):
            return True
    return False

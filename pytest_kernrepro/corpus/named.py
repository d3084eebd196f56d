"""Reads from a script's source which data files it names, as globs relative to its folder.

Only paths that the source spells out count, because these files are hashed with the script and attached to its
reports. A path that is computed while the script runs is caught by `left_behind`.
"""

from __future__ import annotations

import ast
import contextlib
import glob
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice, product

from pytest_kernrepro.files.parsers import parse_python
from pytest_kernrepro.guest.case.check_syntax import called
from pytest_kernrepro.model import Case

_MAX_VALUES = 200
_MAX_DEPTH = 12

#: Functions and methods that write to the path that they are given, or only show it.
_WRITES = re.compile(r"print|\w*(save|dump|write|export)\w*|to_?(file|csv|json)|touch|unlink|remove|mkdir|makedirs")
#: Given to one of these, even a bare word is a file's name.
_READS = re.compile(r"\w*(open|load|read|file|txt|exists)\w*")
_SAME_PATH = frozenset(("str", "fspath", "abspath", "realpath", "normpath", "resolve", "absolute", "as_posix"))
_PARTS_OF_A_PATH: dict[str, Callable[[str], str]] = {
    "parent": lambda path: posixpath.normpath(posixpath.join(path, "..")),
    "name": posixpath.basename,
    "stem": lambda path: posixpath.splitext(posixpath.basename(path))[0],
}
_ON_PATHS: dict[str, Callable[..., str]] = {
    "Path": lambda *parts: posixpath.join(".", *parts),
    "getcwd": lambda: ".",
    "cwd": lambda: ".",
    "join": posixpath.join,
    "joinpath": posixpath.join,
    "dirname": _PARTS_OF_A_PATH["parent"],
    "with_name": lambda path, name: posixpath.join(path, "..", name),
    "with_suffix": lambda path, suffix: posixpath.splitext(path)[0] + suffix,
    "replace": str.replace,
    **dict.fromkeys(_SAME_PATH, str),
}


@lru_cache(maxsize=64)
def named_in(source: str, name: str) -> frozenset[str]:
    """Return the globs for the files that this source reads. `name` is its own path under the script's folder."""
    if tree := parse_python(source):
        with contextlib.suppress(ValueError, RecursionError, MemoryError):
            return frozenset(_Paths(tree, name).globs())
    return frozenset(re.findall(r"""["']([\w./*-]+\.\w+)["']""", source))


def named_by(cases: Iterable[Case]) -> set[str]:
    """Return the globs for the files that the cases name in their `args` and `env`."""
    words = [word.rpartition("=")[2].removeprefix("@") for case in cases for word in case.args]
    words += [value for case in cases for value in case.env.values() if _looks_like_a_path(value)]
    return {glob.escape(word) for word in words}


def _looks_like_a_path(text: str) -> bool:
    return "." in text or "/" in text


class _Paths:
    """Works out the values of the expressions that are made of constants and `__file__`."""

    def __init__(self, tree: ast.Module, name: str) -> None:
        self._nodes = list(ast.walk(tree))
        self._parents = {child: node for node in self._nodes for child in ast.iter_child_nodes(node)}
        self._read = {node.id for node in self._nodes if isinstance(node, ast.Name) and type(node.ctx) is ast.Load}
        self._known: dict[ast.AST, list[str]] = {}
        self._bound: dict[str, list[ast.expr]] = defaultdict(list, __file__=[ast.Constant(f"./{name}")])
        for node in self._nodes:
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                self._bound[node.targets[0].id].append(node.value)
            elif isinstance(node, ast.For | ast.comprehension) and isinstance(node.target, ast.Name):
                self._bound[node.target.id].append(node.iter)

    def globs(self) -> Iterator[str]:
        for node in self._nodes:
            if isinstance(node, ast.Call):
                yield from self._searched_by(node)
            if isinstance(node, ast.expr) and (values := self._values(node)):
                yield from self._used(node, values)

    def _used(self, node: ast.expr, values: list[str]) -> Iterable[str]:
        """Return the values that are paths of files to read, to judge by what is done with the expression."""
        user = self._parents[node]
        if isinstance(user, ast.Assign) and isinstance(user.targets[0], ast.Name):
            # A variable counts where it is read. One that is never read is a list of the files that the script needs.
            unread = user.targets[0].id not in self._read
            return [each for each in values if unread and (_looks_like_a_path(each) or isinstance(node, ast.List))]
        if isinstance(user, ast.keyword) or (isinstance(user, ast.Attribute) and not self._values(user)):
            user = self._parents[user]
        is_a_part = self._values(user) or isinstance(user, ast.JoinedStr | ast.FormattedValue | ast.BinOp)
        if is_a_part or isinstance(user, ast.Expr | ast.Compare | ast.Assert) or self._writes(user):
            return []
        reads = _READS.fullmatch(called(user))
        return [glob.escape(each) for each in values if reads or _looks_like_a_path(each)]

    def _writes(self, call: ast.AST) -> bool:
        if isinstance(call, ast.Call) and called(call) == "open":
            given = [*call.args, *(keyword.value for keyword in call.keywords)]
            return any(re.fullmatch("[wxa][bt]?", mode) for each in given for mode in self._values(each))
        return bool(_WRITES.fullmatch(called(call)))

    def _searched_by(self, call: ast.Call) -> Iterator[str]:
        name = called(call)
        if name in ("glob", "iglob", "rglob") and call.args:
            roots = [getattr(call.func, "value", None), *(k.value for k in call.keywords if k.arg == "root_dir")]
            folders = [each for root in roots if root for each in self._values(root)]
            if not folders and roots[0] and getattr(roots[0], "id", "") != "glob":
                return  # The folder is not known.
            for folder, pattern in product(folders or ["."], self._values(call.args[0])):
                yield posixpath.join(glob.escape(folder), "**" if name == "rglob" else "", pattern)
        elif name in ("listdir", "scandir", "iterdir") and not self._is_filtered(call):
            yield from (f"{glob.escape(folder)}/*" for each in self._operands(call) for folder in each)
        elif name in ("import_module", "__import__") and call.args:
            yield from (f"{module.replace('.', '/')}.py" for module in self._values(call.args[0]))

    def _is_filtered(self, node: ast.AST) -> bool:
        """Whether the statement around a listing may pass over some of the files."""
        while not isinstance(node, ast.stmt):
            node = self._parents[node]
        return any(isinstance(each, ast.If) or getattr(each, "ifs", None) for each in ast.walk(node))

    def _values(self, node: ast.AST, depth: int = 0) -> list[str]:
        """Return the texts that an expression may stand for. A list stands for each of its items."""
        if node not in self._known and depth < _MAX_DEPTH:
            self._known[node] = []  # It stays so for a name that is defined by itself.
            self._known[node] = list(dict.fromkeys(islice(self._evaluate(node, depth + 1), _MAX_VALUES)))
        return self._known.get(node, [])

    def _evaluate(self, node: ast.AST, depth: int) -> Iterator[str]:
        def each_of(*nodes: ast.AST) -> Iterator[tuple[str, ...]]:
            return product(*(self._values(each, depth) for each in nodes))

        values: Iterable[str] = ()
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            values = [node.value]
        elif isinstance(node, ast.Name) and type(node.ctx) is ast.Load:
            values = (value for each in self._bound.get(node.id, ()) for value in self._values(each, depth))
        elif isinstance(node, ast.List | ast.Tuple | ast.Set):
            values = (value for each in node.elts for value in self._values(each, depth))
        elif isinstance(node, ast.FormattedValue):
            values = self._values(node.value, depth)
        elif isinstance(node, ast.JoinedStr):
            values = map("".join, each_of(*node.values))
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Div):
            values = map(("" if isinstance(node.op, ast.Add) else "/").join, each_of(node.left, node.right))
        elif isinstance(node, ast.Attribute) and node.attr in _PARTS_OF_A_PATH:
            values = map(_PARTS_OF_A_PATH[node.attr], self._values(node.value, depth))
        elif isinstance(node, ast.Call) and called(node) in _ON_PATHS:
            values = _applied(_ON_PATHS[called(node)], product(*self._operands(node, depth)))
        return (value for value in values if len(value) < 1000)

    def _operands(self, call: ast.Call, depth: int = 0) -> list[list[str]]:
        """Return the values of a call's arguments, after those of its object unless that is a module or a class."""
        owner = getattr(call.func, "value", None)
        name = getattr(owner, "attr", getattr(owner, "id", ""))
        is_variable = isinstance(owner, ast.Name) and name in self._bound
        is_module = name in ("os", "path", "osp", "pathlib", "Path") and not is_variable
        return [self._values(each, depth) for each in [None if is_module else owner, *call.args] if each]


def _applied(function: Callable[..., str], arguments: Iterable[tuple[str, ...]]) -> Iterator[str]:
    try:
        yield from (function(*each) for each in islice(arguments, _MAX_VALUES))
    except TypeError:  # It is another function of that name.
        return

"""Writes a kernel and all that it uses as one module.

Each global that the source names is looked up in the running process, and written as what it is there. So a library's
`if`, `try` and switches are already decided, and none of its files is searched. The text is edited by position, and
only where a name has to change, so comments and layout stay.
"""

from __future__ import annotations

import re
import sys
from types import ModuleType
from typing import Any, Collection, Mapping

from . import scopes
from .kernels import CannotStandAlone, as_written, is_kernel, read_kernel, source_of, symbol_of
from .public import home_of, is_in_some_releases, may_import, public_name
from .values import is_constexpr, spell

#: The modules that every script has, under their usual names.
_USUAL = {"os": "os", "torch": "torch", "triton": "triton", "tl": "triton.language"}
_ALIASES = {"triton.language": "tl", "triton.experimental.gluon.language": "gl"}
#: The names that the host's part of a script defines, and the built-ins that it or any kernel may use.
_RESERVED = ("main", "DEVICE", "float", "getattr", "int", "isinstance", "len", "list", "max", "min", "print", "range")
_ABSENT = object()
_SAME_SYMBOL = """# These two functions had the same name, and that is all by which Triton tells them apart.
{name}.__name__ = {name}.__qualname__ = "{other}\""""


class Closure:
    """Collects imports and definitions, and gives each thing a name that no other has."""

    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.definitions: list[str] = []
        #: What each name stands for: a module's name, an expression, or the id of a function or a class.
        self._meanings: dict[str, object] = {**dict.fromkeys(_RESERVED), **_USUAL}
        self._defined: dict[int, str] = {}
        self._symbols: dict[str, str] = {}

    def free_name(self, wanted: str, meaning: object, avoid: Collection[str] = ()) -> tuple[str, bool]:
        """Return a name for something, and whether it is new. Two files may give one name to different things."""
        name, number = wanted, 1
        while name in avoid or self._meanings.get(name, meaning) != meaning:
            number += 1
            name = f"{wanted}_{number}"
        is_new = name not in self._meanings
        self._meanings[name] = meaning
        return name, is_new

    def module(self, path: str, wanted: str = "", avoid: Collection[str] = ()) -> str:
        """Import a module, and return its name in the script."""
        package, _, last = path.rpartition(".")
        name, _ = self.free_name(wanted or _ALIASES.get(path, last), path, avoid)
        if package and name != "tl" and getattr(sys.modules.get(package), last, None) is sys.modules.get(path):
            self.imports.add(f"from {package} import {last}" + (f" as {name}" if name != last else ""))
        else:
            self.imports.add(f"import {path}" + (f" as {name}" if name != path else ""))
        return name

    def published(self, path: str, name: str) -> str:
        """Return an expression for a name in a module that a script may import."""
        if path == "builtins":
            return name
        if not name[0].isupper() or path in (*_USUAL.values(), *_ALIASES):
            return f"{self.module(path)}.{name}"
        return self._imported(path, name, name)

    def _imported(self, path: str, name: str, wanted: str, avoid: Collection[str] = ()) -> str:
        alias, _ = self.free_name(wanted, f"{path}.{name}", avoid)
        self.imports.add(f"from {path} import {name}" + (f" as {alias}" if alias != name else ""))
        return alias

    def assign(self, wanted: str, expression: str, avoid: Collection[str] = ()) -> str:
        """Return a name that holds the expression."""
        if expression == wanted and wanted not in avoid:
            return wanted
        name, is_new = self.free_name(wanted, f"= {expression}", avoid)
        if is_new:
            self.definitions.append(f"{name} = {expression}")
        return name

    def define(self, value: Any, alias: str = "", is_launched: bool = False) -> str:
        """Write a kernel, a function or a class after all that it uses. Return its own name, if that is free."""
        if id(value) in self._defined:
            return self._defined[id(value)]
        kernel = read_kernel(value) if is_kernel(value) else None
        owner = kernel.fn if kernel else as_written(value)
        source = kernel.source if kernel else source_of(owner)
        reading = scopes.read(source)
        for module in reading.imported:
            if not may_import(module):
                raise CannotStandAlone(f"{reading.name} imports {module}")
        if is_launched and reading.name in ("max", "min"):  # the name of a launched kernel is part of its IR
            del self._meanings[reading.name]
        wanted = alias if alias and reading.name in self._meanings else reading.name
        name = self._defined[id(value)] = self.free_name(wanted, id(value))[0]
        source = self._with_new_names(source, reading, _scope_of(owner))
        source = re.sub(rf"(?m)^((?:def|class)\s+){reading.name}\b", rf"\g<1>{name}", source, count=1).rstrip()
        if kernel:
            options = ", ".join(f"{option}={spell(given, self)}" for option, given in kernel.options.items())
            decorator = self.published(*kernel.decorator.rsplit(".", 1)) + (f"({options})" if options else "")
            source = f"@{decorator}\n{source}"
        self.definitions.append(source)
        symbol = None if is_launched or not kernel else symbol_of(value)
        if symbol and self._symbols.setdefault(symbol, name) != name:
            self.definitions.append(_SAME_SYMBOL.format(name=name, other=self._symbols[symbol]))
        return name

    def _with_new_names(self, source: str, reading: scopes.Reading, scope: Mapping[str, Any]) -> str:
        text, pieces, done = source.encode(), [], 0
        found: dict[tuple[str, ...], tuple[int, str]] = {}
        for use in reading.uses:
            if use.parts not in found:
                try:
                    found[use.parts] = self._resolve(use.parts, scope, reading.own_names)
                except CannotStandAlone as refusal:
                    raise CannotStandAlone(f"{reading.name} uses {'.'.join(use.parts)}, and {refusal}") from None
            last, name = found[use.parts]
            if (last, name) == (0, use.parts[0]):
                continue
            if b"".join(text[use.start : use.ends[last]].split()).decode() != ".".join(use.parts[: last + 1]):
                # Before Python 3.12, the positions inside some f-strings are wrong.
                raise CannotStandAlone(f"{reading.name} uses {use.parts[last]} in a place where it cannot be renamed")
            pieces += [text[done : use.start], name.encode()]
            done = use.ends[last]
        return b"".join([*pieces, text[done:]]).decode()

    def _resolve(self, parts: tuple[str, ...], scope: Mapping[str, Any], own_names: Collection[str]) -> tuple[int, str]:
        """Return the index of the last part of a dotted name that has to be replaced, and the name to put there."""
        last, value = _followed(parts, scope)
        wanted = parts[last]
        if value is _ABSENT:  # a built-in, or a name in a branch that is never compiled
            self._meanings.setdefault(parts[0], None)
            return 0, self.module(_USUAL[wanted]) if not last and wanted in _USUAL else parts[0]
        avoid = {*own_names} - {parts[0]}
        if isinstance(value, ModuleType):
            if not may_import(value.__name__):
                raise CannotStandAlone(f"a script cannot import {value.__name__}")
            return last, self.module(value.__name__, wanted, avoid)
        public = public_name(value) if callable(value) and not is_constexpr(value) else None
        if public and is_in_some_releases(*public):  # the script must load there too, as the launch may not need it
            expression = f'getattr({self.module(public[0])}, "{public[1]}", None)  # not in every release'
            return last, self.assign(wanted, expression, avoid)
        if public and public[0] not in (*_ALIASES, "triton.language.math"):
            return last, self._imported(*public, wanted, avoid)
        expression = self.define(value, wanted) if is_kernel(value) and not public else spell(value, self)
        if not (callable(value) or is_constexpr(value)) and (last or _is_annotated_constexpr(wanted, scope)):
            expression = f"{self.module('triton.language')}.constexpr({expression})"  # or Triton would reject it
        return last, self.assign(wanted, expression, avoid)


def _followed(parts: tuple[str, ...], scope: Mapping[str, Any]) -> tuple[int, Any]:
    """Follow a dotted name out of the library's modules. Return the index of the part that is reached, and its value.

    A library may also have put a function of its own into one of Triton's modules.
    """
    index, value = 0, scope.get(parts[0], _ABSENT)
    while isinstance(value, ModuleType) and not may_import(value.__name__) and index + 1 < len(parts):
        index += 1
        value = getattr(value, parts[index], _ABSENT)
    inner, inner_value = index, value
    while isinstance(inner_value, ModuleType) and inner + 1 < len(parts):
        inner += 1
        inner_value = vars(inner_value).get(parts[inner])
    if is_kernel(inner_value) and not may_import(home_of(inner_value)):
        return inner, inner_value
    return index, value


def _scope_of(definition: Any) -> Mapping[str, Any]:
    if isinstance(definition, type):
        return vars(sys.modules[definition.__module__])
    if not definition.__closure__:
        return definition.__globals__  # type: ignore[no-any-return]
    cells = zip(definition.__code__.co_freevars, definition.__closure__)
    return {**definition.__globals__, **{name: cell.cell_contents for name, cell in cells}}


def _is_annotated_constexpr(name: str, scope: Mapping[str, Any]) -> bool:
    """Return whether this is `N: tl.constexpr = 1` on a Triton before 3.3. Later ones accept only `tl.constexpr(1)`."""
    if "constexpr" not in str(scope.get("__annotations__", {}).get(name)):
        return False
    return [int(part) for part in re.findall(r"\d+", sys.modules["triton"].__version__)[:2]] < [3, 3]

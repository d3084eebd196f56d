"""Reads a vendor that is declared in YAML. Its `sdk` and `driver` say where to find what a module's `read` would."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from pytest_kernrepro.files.yaml_fields import Fields
from pytest_kernrepro.files.yaml_nodes import Node, read_document
from pytest_kernrepro.guest.wire import canonical
from pytest_kernrepro.vendors.base import ANY_VERSION, Command, Facts, Reading, Sdk, Vendor, tool_key
from pytest_kernrepro.vendors.typed_yaml import Check, TypedReader, types_of

#: The kinds of place where a version is looked for.
_SOURCES: dict[str, Any] = {"command": Command, "file": str, "package": str, "attribute": str}
#: The keys of `sdk` and `driver`.
VERSION_TYPES = {
    "sdk": {**types_of(Sdk), **_SOURCES, "folder_name": bool, "match": tuple[str, ...]},
    "driver": {**_SOURCES, "match": tuple[str, ...]},
}
_PLAIN_TYPES = {key: kind for key, kind in types_of(Vendor).items() if key not in ("read", "sdk")}
VENDOR_KEYS = (*_PLAIN_TYPES, *VERSION_TYPES)


class _Version(NamedTuple):
    """Says where one version is found."""

    key: str
    sources: dict[str, Any]  # in the order in which they are tried
    patterns: tuple[str, ...]
    place: str  # the line that declares it, or "" in a shipped file
    absent: bool  # the vendor has no such thing

    def find(self, facts: Facts) -> str | None:
        if self.absent:
            return ""
        for kind, source in self.sources.items():
            for pattern in self.patterns:
                match = re.search(pattern, _text_of(kind, source, facts) or "", re.MULTILINE)
                if match and (version := next(filter(None, match.groups() or [match[0]]), "").strip()):
                    return version
        return None

    def why_unknown(self, facts: Facts) -> str:
        reasons = []
        for kind, source in self.sources.items():
            what = "the SDK's folder" if kind == "folder_name" else f"the {kind} `{tool_key(source)}`"
            text = _text_of(kind, source, facts)
            start = " ".join((text or "").split())[:80]
            reasons.append(f"{what} is absent" if text is None else f"`match` finds nothing in {what} ({start!r})")
        return f"{self.place}: {' and '.join(reasons)}: correct the vendor's `{self.key}`"


def _text_of(kind: str, source: Any, facts: Facts) -> str | None:
    if kind == "folder_name":
        return facts.sdk_root or None
    if kind == "package":
        return facts.packages.get(canonical(source))
    return {"command": facts.tools, "file": facts.files, "attribute": facts.attributes}[kind].get(tool_key(source))


class _Read:
    """Serves as the `read` of a vendor in YAML."""

    def __init__(self, versions: list[_Version]) -> None:
        self.versions = versions

    def __call__(self, facts: Facts) -> Reading:
        found = {version.key: version.find(facts) for version in self.versions}
        unknown = [each for each in self.versions if found[each.key] is None and each.place and each.sources]
        return Reading(found["sdk"], found["driver"], warnings=tuple(each.why_unknown(facts) for each in unknown))


def unsought(vendor: Vendor) -> list[str]:
    """Return which of `sdk` and `driver` a vendor in YAML gives no place for."""
    versions = vendor.read.versions if isinstance(vendor.read, _Read) else ()
    return [version.key for version in versions if not version.sources]


def read_vendor(name: str, fields: Fields, check: Check, *, shipped: bool = False) -> Vendor:
    """Return the vendor under a name as it is written, which is also its title unless it has another."""
    reader = TypedReader(fields, check)
    given = {key: node for key, node in fields.nodes.items() if node.value is not None}
    values = {key: reader.value(node, _PLAIN_TYPES[key], key) for key, node in given.items() if key in _PLAIN_TYPES}
    if values.pop("name", name).lower() != name.lower():
        raise fields.error(fields["name"], f"name must be {name}, under which the vendor stands: leave it out")
    versions, layout = [], {}
    for key in VERSION_TYPES:
        table = {} if _is_none(fields[key]) else reader.table(fields[key], VERSION_TYPES[key], key)
        layout.update({part: table.pop(part) for part in types_of(Sdk) if part in table})
        versions.append(_version(key, table, fields, shipped))
    for kind, key in ("command", "tools"), ("file", "files"), ("attribute", "attributes"):
        used = [version.sources[kind] for version in versions if kind in version.sources]
        values[key] = tuple(dict.fromkeys([*values.get(key, ()), *used]))
    values = {**_defaults(name, values, "" if shipped else f" ({_place(fields, 'marker')})"), **values}
    return Vendor(name.lower(), sdk=Sdk(**layout), read=_Read(versions), **values)


def read_shipped(path: Path) -> Vendor:
    """Read one of our own files. The tests check them as a matrix's vendors are checked, so start-up need not."""
    fields = Fields(path, read_document(path.read_text("utf-8"), path), VENDOR_KEYS, f"the vendor {path.stem}")
    return read_vendor(path.stem, fields, lambda key, text: text, shipped=True)


def _is_none(node: Node) -> bool:
    return isinstance(node.value, str) and node.value.lower() == "none"


def _place(fields: Fields, key: str) -> str:
    return f"{fields.path.name}:{fields[key].line}"


def _version(key: str, table: dict[str, Any], fields: Fields, shipped: bool) -> _Version:
    sources = {kind: source for kind, source in table.items() if kind != "match" and source}
    if "match" in table and not sources:
        raise fields.error(fields[key], f"{key} has a match, and nothing to search: add one of {', '.join(_SOURCES)}")
    place = "" if shipped else _place(fields, key)
    return _Version(key, sources, table.get("match") or (ANY_VERSION,), place, _is_none(fields[key]))


def _defaults(name: str, values: dict[str, Any], place: str) -> dict[str, Any]:
    """Return what follows from the other keys. A device of its own is enough to know a vendor by."""
    defaults: dict[str, Any] = {"title": name}
    if (device := values.get("torch_device", "cuda")) not in ("cuda", "cpu"):
        defaults.update(marker=rf"^torch\.{device}$", looks_for=f"a device under torch.{device}")
    if "marker" in values:
        defaults["looks_for"] = f"a device or a framework whose name matches `{values['marker']}`{place}"
    if "extension" in values:
        defaults["distributions"] = (canonical(values["extension"].partition(".")[0]),)
    return defaults

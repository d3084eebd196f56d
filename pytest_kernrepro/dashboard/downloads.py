"""Publishes a script as a file, or as a zip with the files that travel with it, and words the commands that run it."""

from __future__ import annotations

import io
import re
import sys
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pytest_kernrepro.corpus.files import MAX_BUNDLE
from pytest_kernrepro.dashboard.facts import Facts
from pytest_kernrepro.dashboard.names import slug
from pytest_kernrepro.dashboard.output import Output
from pytest_kernrepro.dashboard.reproducers import Reproducer
from pytest_kernrepro.files.text import read_bytes
from pytest_kernrepro.guest.common import carried
from pytest_kernrepro.guest.wire import canonical
from pytest_kernrepro.model import KernreproError, digest

_IMPORTED = re.compile(r"^[ \t]*(?:from|import)[ \t]+(\w+)", re.MULTILINE)


@dataclass(frozen=True)
class Download:
    script: str  # its file name
    path: str = ""  # in the site; "" if the results lack the source
    files: Sequence[str] = ()  # the others in the zip
    left_out: Sequence[str] = ()  # files that travel with it and are not published
    may_lack_files: bool = False  # the results are from before they kept such files, and the script seems to have some

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


def publish(facts: Facts, out: Output, reproducer: Reproducer, data_folder: Path | None) -> Download:
    """Write the download. Files that the results withhold are taken from `data_folder`, if they are unchanged."""
    stem = re.sub(r"^[-.]|[^\w.+-]", "_", reproducer.id.rpartition("/")[2][:80], flags=re.ASCII) or "script"
    script, source, line = f"{stem}.py", reproducer.repro.source, reproducer.line
    if not source:
        return Download(script)
    texts = {name: facts.history.text(reproducer.file, stored) for name, stored in line.get("files", {}).items()}
    for name, hash in line.get("withheld", {}).items():
        texts[name] = _unchanged(data_folder, reproducer.id, name, hash) if data_folder and _is_safe(name) else None
    files = {name: text for name, text in sorted(texts.items()) if text is not None and _is_safe(name)}
    files.pop(script, None)
    path = f"downloads/{slug(reproducer.id)}/{f'{stem}.zip' if files else script}"
    contents = {script: source, **files}
    out.keep(path, digest(repr(contents)), lambda: _zipped(contents) if files else source)
    may_lack_files = "files" not in line and not reproducer.is_test_file and _seems_to_need_files(facts, reproducer)
    return Download(script, path, list(files), sorted(texts.keys() - files.keys()), may_lack_files)


def _is_safe(name: str) -> bool:
    """Whether the path stays inside the folder in which it is unpacked, on any system."""
    return name.isprintable() and not re.search(r"[\\:]", name) and not {"", ".", ".."} & set(name.split("/"))


def _unchanged(folder: Path, id: str, name: str, hash: str) -> str | None:
    """Return the file that a script names, from beside the script or from the top of the folder."""
    for path in (folder / PurePosixPath(id).parent / name if _is_safe(id) else None, folder / name):
        try:
            if path and path.is_file():
                text = carried.text_of(name, read_bytes(path, MAX_BUNDLE))
                if digest(text) == hash:
                    return text
        except (KernreproError, OSError):
            continue
    return None


def _zipped(contents: Mapping[str, str]) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in contents.items():
            member = zipfile.ZipInfo(name)  # with no date, so that equal contents give an equal file
            member.external_attr = 0o644 << 16
            archive.writestr(member, carried.bytes_of(text), zipfile.ZIP_DEFLATED)
    return data.getvalue()


def _seems_to_need_files(facts: Facts, reproducer: Reproducer) -> bool:
    source = reproducer.repro.source
    imported = {canonical(name) for name in _IMPORTED.findall(source) if name not in sys.stdlib_module_names}
    installed = (name for column in facts.columns if column.build for name in column.build.packages)
    return "__file__" in source or bool(imported.difference(reproducer.packages, installed))

"""Finds reproducers and reads their headers. A script is never imported."""

from pytest_kernrepro.corpus.files import discover, files_of, is_repro, load, own_files, path_of, repro_id, script_of
from pytest_kernrepro.corpus.header import holds_tests, parse

__all__ = [
    "discover",
    "files_of",
    "holds_tests",
    "is_repro",
    "load",
    "own_files",
    "parse",
    "path_of",
    "repro_id",
    "script_of",
]

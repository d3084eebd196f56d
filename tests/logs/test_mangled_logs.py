"""Properties of everything that reads a log, on logs that were cut up and put together again."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_kernrepro import corpus
from pytest_kernrepro.corpus import edit
from pytest_kernrepro.engine.scrub import Scrubber
from pytest_kernrepro.logs.derive import derive
from pytest_kernrepro.logs.excerpt import MAX_LINES, MAX_WIDTH
from pytest_kernrepro.logs.triage import triage
from pytest_kernrepro.model import Entry, Observation
from pytest_kernrepro.rules.signature import matches

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
PIECES = [
    "Traceback (most recent call last):\n",
    '  File "/home/wmarlowe/triton/backends/a/compiler.py", line 3, in make_llir\n',
    "Fatal Python error: Segmentation fault\n",
    "RuntimeError: PassManager::run failed\n",
    "loc(\"/tmp/k.py\":1:2): error: 'tt.load' op (is) [wrong]* at 0x7f001234\n",
    "python: /lib/Dialect/A.cpp:1: void f(int): Assertion `n == v.size()' failed.\n",
    "Mismatched elements: 3 / 4 (75%)\n",
    "a.py:1: UserWarning: no\n",
    "CUDA out of memory",
    "LLVM ERROR: ",
    "error:",
    "at 1:2:",
    "[rank0]: ",
    "\x1b[31m",
    "    ^^^\n",
    " wmarlowe ",
    " gpu-07 ",
    "x" * 450,
    *"\n\r\t\0 '\"\\<>&;.1中\x7f\u202e",
]
pieces = st.builds(lambda piece, cut: piece[:cut], st.sampled_from(PIECES), st.none() | st.integers(0, 60))
logs = st.lists(pieces, max_size=12).map("".join)
endings = st.sampled_from(
    [{"exit": 3}, {"signal": "SIGABRT"}, {"timed_out": True}, {"exit": 1, "exception": ("builtins.RuntimeError",)}]
)


@seeded
@given(logs)
def test_triage_always_answers_in_a_few_printable_lines(log):
    found = triage(log, ())
    assert len(found.lines) <= MAX_LINES
    assert all(len(line) <= MAX_WIDTH and line.isprintable() for line in found.lines)
    assert found.fault or found.kind == "unknown"


@pytest.mark.heavy
@seeded
@given(logs, logs, endings)
def test_a_derived_signature_survives_the_header_and_matches_its_failure(log, message, ending):
    seen = Observation(**ending, log=log, message=message if "exception" in ending else "")
    source = edit.add_entry("pass\n", Entry(derive(seen, seen)))
    (entry,) = corpus.parse(source, Path("r.py"), "r").entries
    assert matches(entry.signature, seen)


@seeded
@given(logs, logs)
def test_no_known_name_or_secret_survives_the_scrubber(before, after):
    machine = {"users": ["wmarlowe"], "homes": ["/home/wmarlowe"], "hosts": ["gpu-07"]}
    for word in ("wmarlowe", "gpu-07", "hunter2hunter2"):
        text = f"{before} {word} {after}"
        assert f" {word} " not in Scrubber([machine], [{"API_TOKEN": "hunter2hunter2"}], [text])(text)

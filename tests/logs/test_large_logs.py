"""A large log gets the answer of a short one, wherever the telling lines lie."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_kernrepro.engine.lookup import whole_corpus
from pytest_kernrepro.logs import condense
from pytest_kernrepro.logs.faults import catalogue, wanted_texts
from pytest_kernrepro.logs.triage import triage, triage_file
from pytest_kernrepro.logs.wanted import Wanted, letters_of, quartets_in
from pytest_kernrepro.matrix.load import load_matrix

CRASH = "LLVM ERROR: Cannot select: intrinsic %llvm.nvvm.shfl.sync.bfly.i32"
TRACE = 'Traceback (most recent call last):\n  File "/x/triton/backends/a/compiler.py", line 3, in make_llir\n'
STEP = "step {0} | loss 0.{0:06} | lr 3.0e-04\n"
ATOMS = ["Tile", "torn", " ", r"\.", r"\d+", "s?", "x{0,2}", "(a|b)", "(?:c)*", "|", "[e)]", r"\x41", "é"]
#: The telling lines, the lines around them, and the encoding.
LOGS = {
    "steps": (CRASH, STEP, "utf-8"),
    "one line": (CRASH, "🚀 step {} ", "utf-16"),
    "other errors": (CRASH, "worker {0:x}: error: request {0:x} failed\n", "utf-8"),
    "warnings": ("RuntimeError: CUDA out of memory", "WARNING: CUDA out of memory for {:x}, retrying\n", "utf-8"),
    "a code": ("the call failed, error code is 507033", "step 50{:04}\n", "utf-8"),
    "Chinese": ("OSError: 设备上没有空间", "第 {} 步\n", "gbk"),
    "values": ("non-zero entries: eager 40 compiled 0", "non-zero entries: eager 40 compiled 4{}\n", "utf-8"),
    "frames": (f"{TRACE}    run()\nIndexError: new", STEP, "utf-8"),
    "quoted": (f'{TRACE}    log("CUDA out of memory")\nValueError: new', STEP, "utf-8"),
}


@pytest.fixture(scope="module")
def repros(root):
    return whole_corpus(load_matrix(root / "matrix.yaml"))[0]


def around(telling, filler, share, count=40_000):
    lines = [filler.format(number) for number in range(count)]
    lines.insert(int(share * count), f"\n{telling}\n")
    return "".join(lines)


@pytest.mark.parametrize("name", LOGS)
def test_a_large_log_gets_the_answer_of_its_telling_lines(repros, name):
    telling, filler, encoding = LOGS[name]
    short, long = triage(telling, repros), triage_file(around(telling, filler, 0.6).encode(encoding), repros)
    assert (long.kind, long.fault, long.known) == (short.kind, short.fault, short.known)
    assert short.lines[-1] in long.lines


def test_every_phrase_is_kept_even_across_the_edge_of_a_chunk(monkeypatch):
    monkeypatch.setattr(condense, "_CHUNK", 40_001)
    phrases = [f"x {text.replace('...', 'y')}" for rule in catalogue() for text in rule.texts]
    log = "".join(f"{phrase}\n{'.' * 2503}\n" for phrase in phrases)
    kept = condense.condensed(log.encode(), wanted_texts())
    assert [phrase for phrase in phrases if phrase not in kept] == [] and len(kept) < len(log) / 2


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.data(), st.lists(st.sampled_from(ATOMS)))
def test_no_text_that_a_regex_matches_is_ruled_out(data, pieces):
    wanted = Wanted.regex("".join(pieces))
    letters = letters_of(data.draw(st.from_regex(re.compile(wanted.pattern))).encode("utf-8", "replace") + b"pad")
    assert all(part in letters for part in wanted.parts)
    assert wanted.may_be_among(quartets_in(letters, frozenset(wanted.quartets)))


def test_lines_of_progress_are_not_taken_for_one_wrapped_line():
    assert triage(around("error: torn", STEP, 0.5, count=8), ()).lines == ("error: torn",)


def test_a_large_log_on_standard_input(project):
    facts = json.loads(project.kernrepro("triage", "-", "--json", input=around(CRASH, STEP, 0.3)).stdout)
    assert (facts["class"], facts["lines"]) == ("bug", [CRASH])

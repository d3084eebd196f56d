"""Faults that only a log's shape tells: crashed tools, backtraces, pytest's quotations and the limits of a mode."""

import pytest

from pytest_kernrepro.logs.faults import classify
from pytest_kernrepro.logs.triage import triage

SIGNAL = 'Thread 1 "python" received signal SIGSEGV, Segmentation fault.\n'
COPY = "#0  0x00007ffff7d6e9cd in __memmove_avx () from /lib/libc.so.6\n"
CALLED = "subprocess.CalledProcessError: Command '['/opt/bin/{}', 'a.ll']' died with <Signals.{}: 11>."
TRACE = 'Traceback (most recent call last):\n  File "{}", line 3, in f\n    g()\n'
LOGS = {
    "Exception: ROCm compiler /opt/llvm/bin/clang not found. Set 'TRITON_HIP_CLANG_PATH' to its path.": "machine",
    "FileNotFoundError: [Errno 2] No such file or directory: '/opt/sdk/bin/llc'": "machine",
    "/bin/sh: 1: bisheng: not found": "machine",
    "FileNotFoundError: [Errno 2] No such file or directory: 'llc.json'": "unknown",
    "EJ0003: [PID: 1] Failed to bind the IP port.": "machine",
    "RuntimeError: The server socket has failed to listen (errno: 98 - Address already in use).": "machine",
    "EI0006: Getting socket times out.": "unknown",  # Another rank may have crashed.
    "RuntimeError: MUSA error: system has unsupported display driver / musa driver combination": "machine",
    "RuntimeError: MUSA error: MUSA driver version is insufficient for MUSA runtime version": "machine",
    "RuntimeError: `llc` failed with error code -11": "bug",
    "RuntimeError: `llc` failed with error code -9": "unknown",
    "RuntimeError: `llc` failed with error code -6\nLLVM ERROR: out of memory": "machine",
    CALLED.format("bishengir-compile", "SIGSEGV"): "bug",
    CALLED.format("ffmpeg", "SIGSEGV"): "unknown",
    f"{SIGNAL}{COPY}#1  0x00007ffe8f31b7e4 in mlir::Pass::run() () from libtriton.so": "bug",
    f"{SIGNAL}{COPY}#1  0x00007ffe8f31b7e4 in ?? ()\n   from /x/triton/_C/libtriton.so": "bug",
    "  * frame #0: 0x0000000104a1 libtriton.so`llvm::Value::getType() + 4": "bug",
    f"{SIGNAL}{COPY}#1  0x00007ffe8f31b7e4 in triton::arch::Operand::getType() () from triton.so": "unknown",
    f"{SIGNAL}{COPY}Thread 2:\n#0  0x00007ffe8f31b7e4 in llvm::ThreadPool::wait() ()": "unknown",
}


def test_each_log_gets_its_class():
    assert {log: triage(log, ()).kind for log in LOGS} == LOGS


TESTS = {
    "listed": "text = 'CUDA out of memory'\n    assert 1 == 2",
    "expected": "assert 'CUDA out of memory' in 'fine'",
    "raises": "with pytest.raises(ValueError, match='CUDA out of memory'):\n        raise ValueError('other')",
    "real": "if why:\n        if why:\n            raise RuntimeError(why)",
}


def test_what_pytest_quotes_is_not_the_machines_fault(project):
    for name, body in TESTS.items():
        source = (
            f"import pytest\n@pytest.mark.parametrize('why', ['CUDA out of memory'])\ndef test_it(why):\n    {body}\n"
        )
        project.write(f"own/test_{name}.py", source)
    report = project.pytest("own", "--showlocals", device=None).stdout
    start, *failures = report.split("\n_____")
    kinds = [triage(f"{start}\n_____{each}".partition("short test summary")[0], ()).kind for each in failures]
    assert dict(zip(sorted(TESTS), kinds, strict=True)) == {**dict.fromkeys(TESTS, "unknown"), "real": "machine"}


@pytest.mark.parametrize(
    "message",
    [
        "'NoneType' object has no attribute 'asm'",
        "'NoneType' object has no attribute 'metadata'",
        "'InterpretedFunction' object has no attribute 'cache_key'. Did you mean: 'cache'?",
    ],
)
def test_a_limit_of_the_interpreter_excuses_nothing_elsewhere(message):
    log = f"{TRACE.format('a.py')}AttributeError: {message}\n"
    assert classify(log, mode="interpret").kind == "limit"
    assert [classify(log, mode=mode) for mode in ("device", "compile", None)] == [None] * 3
    assert classify(f"{log}{TRACE.format('a.py')}AssertionError: later\n", mode="interpret") is None
    assert triage(log, ()).kind == "unknown" and "interpreter" in triage(log, ()).fault.meaning


def test_a_frameworks_own_none_is_no_limit():
    log = TRACE.format("/x/site-packages/jax/core.py") + "AttributeError: 'NoneType' object has no attribute 'metadata'"
    assert classify(log, mode="interpret") is None

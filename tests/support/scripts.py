"""Holds the scripts that several test files run, with the verdicts that they must get."""

NATIVE_HANG = "import ctypes\ndef spin():\n    ctypes.PyDLL(None).sleep(600)\nspin()\n"
OWNS_DEVICE = "def pytest_addoption(parser):\n    parser.addoption('--device', default='cuda')\n"


OPEN = '[[tool.kernrepro.xfail]]\nraises = "ArithmeticError"\nmatch = "by zero"\n'
FIXED = OPEN + 'fixed = { python = ">=3" }\n'
FLAKY = OPEN + "flaky = true\n"
CLEAN, KNOWN, OTHER = "pass", "1 / 0", "raise KeyError('other')"
SICK = "raise RuntimeError('CUDA error: uncorrectable ECC error encountered')"


def counted(project, name, *bodies):
    """A script that does the next of `bodies` each time it is run."""
    path = str(project.path / f"{name}.count")
    return f"with open({path!r}, 'a') as file:\n    run = file.tell()\n    file.write('.')\nexec({bodies!r}[run])\n"


# name: script, header, verdict, JUnit's child element, runs
TABLE = {
    "none_clean": (CLEAN, None, "pass", None, 1),
    "none_other": (OTHER, None, "fail", "failure", 2),
    "open_clean": (CLEAN, OPEN, "fixed", "failure", 3),
    "open_known": (KNOWN, OPEN, "xfail", "skipped", 1),
    "open_other": (OTHER, OPEN, "changed", "failure", 2),
    "open_half_the_signature": ("raise KeyError('by zero')", OPEN, "changed", "failure", 2),
    "fixed_clean": (CLEAN, FIXED, "pass", None, 1),
    "fixed_known": (KNOWN, FIXED, "regressed", "failure", 2),
    "fixed_other": (OTHER, FIXED, "fail", "failure", 2),
    "flaky_clean": (CLEAN, FLAKY, "flaky", None, 1),
    "flaky_known": (KNOWN, FLAKY, "xfail", "skipped", 1),
    "fixed_and_open": (KNOWN, FIXED + OPEN, "xfail", "skipped", 1),
    "elsewhere": (KNOWN, OPEN + 'when = { vendor = "metax" }', "fail", "failure", 2),
    "control": (KNOWN, '[tool.kernrepro.cases]\ndefault = { role = "control" }\n' + OPEN, "fail", "failure", 2),
    "sick": (SICK, None, "error", "error", 1),
    "sick_weak_signature": (SICK, '[[tool.kernrepro.xfail]]\nraises = "RuntimeError"', "error", "error", 1),
    "sick_strong_signature": (SICK, '[[tool.kernrepro.xfail]]\nmatch = "ECC error"', "xfail", "skipped", 1),
    "missing_import": ("import no_such_module", "[[tool.kernrepro.xfail]]\nexit = 1", "error", "error", 1),
    "not_python": ("def (", "[[tool.kernrepro.xfail]]\nexit = 1", "error", "error", 1),
    "killed": ("import os; os.kill(os.getpid(), 9)", OPEN, "error", "error", 1),
    "exit_77": ("print('no such card'); raise SystemExit(77)", OPEN, "skip", "skipped", 1),
    "lacks_dependency": (CLEAN, 'dependencies = ["no-such-package"]\n' + OPEN, "skip", "skipped", 0),
    "other_mode": (CLEAN, '[tool.kernrepro]\nrequires = { mode = "device" }\n' + OPEN, "skip", "skipped", 0),
    "coloured": (
        r"exit('[rank0]: \x1b[31mbad\x1b[0m op')",
        "[[tool.kernrepro.xfail]]\nmatch = '^bad op$'",
        "xfail",
        "skipped",
        1,
    ),
    "broken_header": (CLEAN, "[tool.kernrepro]\ntitel = 'x'", "error", "error", 0),
}

"""Holds the fixtures and options of the project's own tests."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.project import Project

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def root():
    """This repository."""
    return ROOT


@pytest.fixture(scope="session")
def nvidia_card():
    check = [sys.executable, "-c", "import torch; assert torch.version.cuda and torch.cuda.is_available()"]
    if not shutil.which("nvidia-smi") or subprocess.run(check, capture_output=True).returncode:
        pytest.skip("needs an NVIDIA card and a CUDA build of torch")


@pytest.fixture(scope="session")
def samples():
    """Other people's logs and tool output, which are not ours to ship."""
    folder = Path(os.environ.get("KERNREPRO_TEST_SAMPLES", ROOT.parent / "shared" / "samples"))
    if not folder.is_dir():
        pytest.skip("no sample logs: set KERNREPRO_TEST_SAMPLES to their folder")
    return folder


def pytest_addoption(parser):
    parser.addoption("--heavy", action="store_true", help="also run the tests marked `heavy`")
    parser.addoption(
        "--require-programs", action="store_true", help="fail a test that would skip for a missing program"
    )


def pytest_configure():
    """A shell's background job ignores Ctrl-C, and so would every process that a test sends it to."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("heavy") and not item.config.getoption("heavy", False):
        pytest.skip("needs --heavy")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    reason = report.longrepr[2] if report.skipped and isinstance(report.longrepr, tuple) else ""
    if item.config.getoption("require_programs", False) and reason.endswith("is not installed"):
        report.outcome, report.longrepr = "failed", reason
    return report

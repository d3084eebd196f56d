"""Which sources are files of tests, whose cases are their tests, and which are plain scripts."""

from pathlib import Path

import pytest

from pytest_kernrepro import corpus
from pytest_kernrepro.model import KernreproError

TEST = "def test_build():\n    acmecc.build()\n"
CASE = "import unittest\nclass Norm(unittest.TestCase):\n    def test_half(self): pass\n"
MARKED = "import pytest\n@pytest.mark.parametrize('n', [1])\ndef test_chunk(n): pass\n"
MAIN = "if __name__ == '__main__':\n    "
NEW_SYNTAX = "x = a ?? b\n"

TEST_FILES = [
    TEST,
    CASE,
    MARKED,
    "class TestNorm:\n    def test_half(self, tmp_path): pass\n",
    "class Base:\n    def test_half(self): pass\nclass TestNorm(Base): pass\n",
    "torch.manual_seed(0)\nsys.path.insert(0, str(Path('.')))\nprint(torch.__version__)\n" + TEST,
    "card = find()\nDEVICE = name_of(card)\ndef test_build():\n    build(DEVICE)\n",
    "@triton.jit\ndef test_kernel(p): pass\ndef test_it():\n    test_kernel[(1,)](0)\n",
    TEST + "def test_twice():\n    test_build()\n",
    TEST + "test_build = slow(test_build)\n",
    "if available:\n    def test_build(): pass\n",
    CASE + "instantiate_tests(Norm, globals())\n",
    MARKED + MAIN + "benchmark()\n",
    NEW_SYNTAX + TEST,
]
SCRIPTS = [
    "acmecc.build()\n",
    TEST + "test_build()\n",
    TEST + "acmecc.build()\n",
    TEST + "y = acmecc.build()\nprint(y)\n",
    TEST + "print(acmecc.add(1, 1))\n",
    TEST + "assert 1 == 2\n",
    TEST + "def main():\n    fuse()\n" + MAIN + "main()\n",
    MARKED + "def main():\n    test_chunk(1)\n" + MAIN + "main()\n",
    MARKED + "for test in [test_chunk]:\n    test(1)\n",
    MARKED + "for name, f in list(globals().items()):\n    if name.startswith('test'): f(1)\n",
    MARKED + MAIN + "sys.exit(pytest.main([__file__]))\n",
    MARKED + MAIN + "subprocess.run([sys.executable, '-m', 'pytest', __file__])\n",
    CASE + "unittest.main()\n",
    CASE + "from unittest import main as go\ngo()\n",
    CASE + MAIN + "run_tests()\n",
    CASE + "unittest.TextTestRunner().run(suite)\n",
    CASE + "Norm().test_half()\n",
    "@triton.jit\ndef test_kernel(): pass\n",
    "import pytest\n@triton.autotune([])\n@triton.jit\ndef test_kernel(p): pass\ntest_kernel[(1,)](0)\n",
    "def test_helper(x, y): pass\n",
    "class TestModel(torch.nn.Module):\n    def forward(self): pass\n",
    "'''\ndef test_build(): pass\n'''\n",
    NEW_SYNTAX + TEST + "test_build()\n",
    "# /// script\n# [tool.kernrepro.cases]\n# default = {}\n# ///\n" + TEST,
]
ENTRY = """\
# /// script
# [[tool.kernrepro.xfail]]
# cases = ["test_chunk[4-*]", "TestNorm::test_half"]
# exit = 1
# ///
"""


def parsed(source, name="bug.py"):
    return corpus.parse(source, Path(name), "bug")


@pytest.mark.parametrize("source", TEST_FILES)
def test_a_file_of_tests_is_recognised_and_its_entries_may_name_tests(source):
    repro = parsed(ENTRY + source)
    assert corpus.holds_tests(repro)
    assert repro.entries[0].cases == ("test_chunk[4-*]", "TestNorm::test_half")


@pytest.mark.parametrize("source", SCRIPTS)
def test_a_script_that_does_its_own_work_stays_a_script(source):
    assert not corpus.holds_tests(parsed(source))


def test_a_file_named_as_a_test_may_use_a_conftest_and_prepare_freely():
    source = "warm_up()\ndef test_build(device): pass\n"
    assert corpus.holds_tests(parsed(source, "test_ops.py"))
    assert not corpus.holds_tests(parsed(source))
    assert not corpus.holds_tests(parsed(source + "kernel[(1,)](x)\n", "test_ops.py"))


def test_an_unknown_case_of_a_plain_script_is_refused():
    with pytest.raises(KernreproError, match=r"bug\.py:3: there is no case"):
        parsed(ENTRY + TEST + "test_build()\n")

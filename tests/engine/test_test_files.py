"""A file of pytest or unittest tests has one case for each test. The toy scripts here need no compiler."""

import pytest

from support.project import Project

HEADER = "# /// script\n# [[tool.kernrepro.xfail]]\n{}\n# ///\n"


def entry(*lines):
    return HEADER.format("\n".join(f"# {line}" for line in lines))


def by_case(project):
    return {f"{result['repro']}::{result['case']}": result for result in project.results()}


def said_of(project, result):
    """The result's line, and the log that the results folder keeps apart if it is long."""
    name = result.get("observation", {}).get("texts", {}).get("log", "none")
    return str(result) + "".join(path.read_text() for path in project.path.glob(f"results/texts/*/{name}*"))


OUTCOMES = """
import os, sys, unittest
import pytest

@pytest.mark.parametrize("n", [1, 2], ids=["a b::c", "two"])
def test_sum(n):
    assert n + n == 2

class TestGroup:
    def test_inside(self): pass

def test_aborts(): os.abort()

@pytest.mark.skip(reason="needs two cards")
def test_skipped(): pass

@pytest.mark.xfail(reason="upstream knows")
def test_expected(): raise RuntimeError("known")

@pytest.mark.xfail(raises=KeyError)
def test_not_as_expected(): raise RuntimeError("new")

@pytest.mark.xfail(strict=True)
def test_strictly_expected(): pass

@pytest.fixture
def bad_setup(): raise OSError("no device")

@pytest.fixture
def bad_teardown():
    yield
    raise ValueError("leak")

def test_setup(bad_setup): pass
def test_teardown(bad_teardown): pass
def test_no_fixture(absent): pass
def test_exits(): sys.exit(0)

class Old(unittest.TestCase):
    def test_subtests(self):
        for n in range(3):
            with self.subTest(n=n):
                self.assertNotEqual(n, 1)

    @unittest.expectedFailure
    def test_expected(self): self.fail("known")

    @unittest.expectedFailure
    def test_unexpected(self): pass
"""
KNOWN = """
def add(): raise RuntimeError("operands alias")
def test_known(): raise RuntimeError("wrong sum")
def test_quoted():
    if add() != 2: raise RuntimeError("wrong sum")
def test_other(): pass
"""
FAILS = "def test_sum():\n    raise KeyError('wrong sum')\n"
CASE = "import unittest\nclass T(unittest.TestCase):\n    def test_sum(self):\n        {}\n"
FILES = {
    "outcomes": OUTCOMES,
    "known": entry('cases = ["test_known", "test_quo*"]', "match = 'wrong sum'") + KNOWN,
    "no_module": "import pytest, a_module_that_no_stack_has\ndef test_a(): pass\n",
    "skips_whole": "import pytest\npytest.importorskip('a_module_that_no_stack_has')\ndef test_a(): pass\n",
    "raises_at_import": "import pytest\nX = [][0]\ndef test_a(): pass\n",
    "declares_cases": "# /// script\n# [tool.kernrepro.cases]\n# small = {}\n# ///\ndef test_a(): pass\n",
    "main_dropped": f"import pytest\n{FAILS}if __name__ == '__main__':\n    pytest.main([__file__])\n",
    "main_known": entry('raises = "KeyError"', "match = 'wrong sum'")
    + f"import pytest\n{FAILS}if __name__ == '__main__':\n    pytest.main([__file__])\n",
    "main_passes": "import pytest\ndef test_a(): pass\nif __name__ == '__main__':\n    pytest.main([__file__])\n",
    "main_finds_none": "import pytest, sys\nif __name__ == '__main__':\n    sys.exit(pytest.main([__file__]))\n",
    "unittest_dropped": CASE.format("self.assertEqual(1, 2)") + "unittest.main(exit=False)\n",
    "unittest_skips": CASE.format("self.skipTest('no card')") + "unittest.main()\n",
    "unittest_runner": CASE.format("with self.subTest(): 1 / 0")
    + "unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromTestCase(T))\n",
}
#: Each case's verdict, the class that it raises, and words of its reason or its log.
RIGHT = {
    "outcomes::test_sum[a b::c]": ("pass", "", ""),
    "outcomes::test_sum[two]": ("fail", "AssertionError", "assert (2 + 2) == 2"),
    "outcomes::TestGroup::test_inside": ("pass", "", ""),
    "outcomes::test_aborts": ("fail", "", ""),
    "outcomes::test_skipped": ("skip", "", "needs two cards"),
    "outcomes::test_expected": ("xfail", "RuntimeError", "upstream knows"),
    "outcomes::test_not_as_expected": ("fail", "RuntimeError", "new"),
    "outcomes::test_strictly_expected": ("fail", "AssertionError", "marked as failing"),
    "outcomes::test_setup": ("fail", "OSError", "no device"),
    "outcomes::test_teardown": ("fail", "ValueError", "leak"),
    "outcomes::test_no_fixture": ("error", "", "no fixture 'absent'"),
    "outcomes::test_exits": ("error", "", "sys.exit(0)"),
    "outcomes::Old::test_subtests": ("fail", "AssertionError", "1 == 1"),
    "outcomes::Old::test_expected": ("xfail", "", ""),
    "outcomes::Old::test_unexpected": ("fail", "AssertionError", "marked as failing"),
    "known::test_known": ("xfail", "RuntimeError", "wrong sum"),
    "known::test_quoted": ("changed", "RuntimeError", "operands alias"),
    "known::test_other": ("pass", "", ""),
    "no_module::default": ("error", "ModuleNotFoundError", "a_module_that_no_stack_has"),
    "skips_whole::default": ("skip", "", "a_module_that_no_stack_has"),
    "raises_at_import::default": ("fail", "IndexError", "out of range"),
    "declares_cases::small": ("error", "", "nothing calls this file's tests"),
    "main_dropped::default": ("fail", "KeyError", "wrong sum"),
    "main_known::default": ("xfail", "KeyError", "wrong sum"),
    "main_passes::default": ("pass", "", ""),
    "main_finds_none::default": ("error", "", "found none to run"),
    "unittest_dropped::default": ("fail", "AssertionError", "1 != 2"),
    "unittest_skips::default": ("skip", "", "no card"),
    "unittest_runner::default": ("fail", "ZeroDivisionError", ""),
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("table"))
    for name, source in FILES.items():
        project.write(f"repros/{name}.py", source)
    project.pytest()
    return project


@pytest.mark.parametrize("case", RIGHT)
def test_each_way_in_which_a_test_ends(table, case):
    verdict, raises, words = RIGHT[case]
    result = by_case(table)[case]
    assert result["verdict"] == verdict
    assert not raises or result["observation"]["exception"][0] == f"builtins.{raises}"
    assert words in said_of(table, result)


def test_the_files_have_no_other_cases(table):
    assert set(by_case(table)) == set(RIGHT)

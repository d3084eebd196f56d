"""`@pytest.mark.kernrepro` in a library's own suite."""

HEADER = """
dependencies = ["widget"]
[tool.kernrepro]
title = "widget loses a bit"
url = "https://example.org/1"
[[tool.kernrepro.xfail]]
match = 'widget lost a bit'
"""
SUITE = """
    import pytest

    @pytest.mark.kernrepro("lib/bit")
    class TestBits:
        @pytest.mark.parametrize("number", [1, 2])
        def test_keeps(self, number):
            import widget

    def test_other():
        pass
"""


def test_one_accept_brings_back_every_test_that_waited(project):
    project.repro("lib/bit", "import widget\n", HEADER)
    project.write("test_own.py", SUITE)
    project.env.update(PYTHONPATH=str(project.path / "site"), PYTHONDONTWRITEBYTECODE="1")

    def install(version, body):
        project.write("site/widget-0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: widget\nVersion: {version}\n")
        project.write("site/widget.py", body)

    def suite():
        return project.pytest("test_own.py", "-rs").stdout

    bug = "raise ValueError('widget lost a bit')"
    install("1.0", bug)
    assert project.pytest().returncode == 0
    install("1.1", "")
    assert project.pytest().returncode == 1
    waiting = suite()
    assert "1 passed, 2 skipped" in waiting and "lib/bit: widget loses a bit https://example.org/1" in waiting
    assert project.kernrepro("accept", "--yes").returncode == 0
    assert " 3 passed in" in suite()
    install("1.0", bug)
    assert "1 passed, 2 skipped" in suite()


def test_an_entry_that_no_accept_could_close_here_holds_no_test_back(project):
    entry = "[[tool.kernrepro.xfail]]\nexit = 3\n"
    project.repro("elsewhere", "exit(3)", '[tool.kernrepro]\nrequires = { vendor = "metax" }\n' + entry)
    cases = '[tool.kernrepro.cases]\nkernel = {}\neager = { role = "workaround" }\n'
    project.repro("workaround", "pass", cases + entry + 'cases = ["eager"]')
    marks = '@pytest.mark.kernrepro("elsewhere")\n@pytest.mark.kernrepro("workaround")\n'
    header = "// /// script\n// [[tool.kernrepro.xfail]]\n// exit = 3\n// when.vendor = 'metax'\n// ///\n"
    project.write("repros/kernel.ttir", header + "tt.func @kernel() { tt.return }\n")
    marks += '@pytest.mark.kernrepro("kernel.ttir")\n'
    project.write("test_own.py", f"import pytest\n{marks}def test_runs(): pass\n")
    assert " 1 passed in" in project.pytest("test_own.py").stdout

"""A scratch project with a suite, whose tests tell in which processes they ran."""

from support.project import Project

NO_PLUGINS = "env: {PYTEST_DISABLE_PLUGIN_AUTOLOAD: '1'}"
#: Each run of a test leaves its name and its process in a file.
CONFTEST = """
import os, pathlib
import pytest

def tell(word):
    with open(os.environ["DIARY"], "a") as diary:
        print(word, os.getpid(), file=diary)

@pytest.fixture(scope="session")
def server():
    tell("up")
    yield
    tell("down")

@pytest.fixture(autouse=True)
def runs(request):
    tell(request.node.name)
    return [line.split()[0] for line in open(os.environ["DIARY"])].count(request.node.name)
"""


class Suite(Project):
    def __init__(self, path, stacks=f"cpu: {{vendor: cpu, {NO_PLUGINS}}}"):
        super().__init__(path)
        (path / "pytest.ini").write_text("[pytest]\n")
        self.matrix(stacks)
        self.write("tests/conftest.py", CONFTEST)
        self.env["DIARY"] = str(path / "diary")

    def go(self, *args, device="cpu"):
        self.done = self.kernrepro("run", *(args or ["tests"]), f"--device={device}")
        return {result["case"]: result["verdict"] for result in self.results()}

    def processes(self, word):
        return [line.split()[1] for line in (self.path / "diary").read_text().splitlines() if line.split()[0] == word]

    def reason(self, case):
        return next(result.get("reason", "") for result in self.results() if result["case"] == case)

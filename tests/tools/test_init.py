"""`kernrepro init`"""

import pytest


@pytest.fixture
def repository(project):
    """Somebody's repository, with a test of its own and nothing of ours."""
    for name in ("matrix.yaml", "pytest.ini"):
        (project.path / name).unlink()
    project.write("tests/test_own.py", "def test_own(): pass")
    return project


def snapshot(repository):
    return {path: path.read_bytes() for path in repository.path.rglob("*") if path.is_file()}


def reproducers_are_green(repository, option="--device=cpu", results="results"):
    done = repository.pytest(option, device=None)
    return done.returncode == 0 and "1 xfailed" in done.stdout and any((repository.path / results).glob("*.jsonl"))


def test_a_new_corpus_is_green_and_a_second_init_changes_nothing(repository):
    (repository.path / ".gitignore").write_bytes(b"build\r\ndist")
    assert repository.kernrepro("init").returncode == 0
    assert (repository.path / ".gitignore").read_bytes() == b"build\r\ndist\r\n/results/\r\n"
    before = snapshot(repository)
    assert "already set up" in repository.kernrepro("init").stdout
    assert snapshot(repository) == before
    assert "0 errors, 0 warnings" in repository.kernrepro("lint").stdout
    assert " 1 passed in " in repository.pytest(device=None).stdout
    assert not (repository.path / "results").exists()
    assert reproducers_are_green(repository)
    assert repository.verdicts() == {"example::left_to_right[cpu]": "xfail", "example::exact[cpu]": "pass"}


def test_a_conftest_keeps_its_options_and_its_bytes(repository):
    conftest = "# coding: gbk\r\n# 选项\r\ndef pytest_addoption(parser):\r\n\tparser.addoption('--size')".encode("gbk")
    (repository.path / "conftest.py").write_bytes(conftest)
    repository.write("pyproject.toml", "[tool.pytest.ini_options]\ntestpaths = ['tests']\n")
    repository.kernrepro("init")
    assert (repository.path / "conftest.py").read_bytes().startswith(conftest + b"\r\n")
    assert " 1 passed in " in repository.pytest("--size=3", device=None).stdout
    assert reproducers_are_green(repository)


@pytest.mark.heavy
@pytest.mark.parametrize("owner", ["conftest.py", "tests/conftest.py"])
def test_a_repository_that_owns_device_keeps_it(repository, owner):
    repository.write(owner, "def pytest_addoption(parser):\n    parser.addoption('--device', default='cuda')\n")
    repository.write("tests/test_own.py", "def test_own(request): assert request.config.option.device == 'xpu'")
    assert "pytest --kernrepro-device=cpu" in repository.kernrepro("init").stdout
    assert " 1 passed in " in repository.pytest("--device=xpu", device=None).stdout
    repository.write("tests/test_own.py", "def test_own(): pass")
    assert reproducers_are_green(repository, "--kernrepro-device=cpu")


def test_names_that_are_taken_are_left_alone(repository):
    repository.write("matrix.yaml", "os: [linux]\n")
    repository.write("repros/old.py", "raise SystemExit(1)")
    repository.write("results/table.csv", "1,2\n")
    before = snapshot(repository)
    repository.kernrepro("init")
    assert snapshot(repository).items() > before.items()
    assert reproducers_are_green(repository, results="kernrepro-results")


def test_a_broken_conftest_is_named_and_nothing_is_written(repository):
    repository.write("conftest.py", "x = 1\ndef (")
    before = snapshot(repository)
    done = repository.kernrepro("init")
    assert done.returncode == 2 and "conftest.py:2: not valid Python" in done.stderr
    assert snapshot(repository) == before

"""A result is filed under the code that really ran it: through upgrades in mid-run, checkouts and editable installs."""

import base64
import hashlib
import json
import os
import shutil
from dataclasses import replace

import pytest

from pytest_kernrepro import corpus
from pytest_kernrepro.engine.results import result_of
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.history.folder import load
from pytest_kernrepro.matrix.load import find_matrix
from support.releases import BROKEN, HEADER, INSTALL, SCRIPT, SOUND, bare_stack, install

HEAVY = pytest.mark.heavy


def filed(project):
    """Each result of the newest run, as its verdict and the version of acmecc in its build."""
    history = load(project.path / "results")
    return {r["repro"]: (r["verdict"], history.build(r["build"]).version("acmecc")) for r in project.results()}


def runner_of(project):
    return Runner(find_matrix(None, project.path).stacks["cpu"])


def build_of(project):
    with runner_of(project) as runner:
        return runner.build


@pytest.mark.heavy
@pytest.mark.parametrize(
    "keys, options",
    [({}, ()), pytest.param({"launcher": ["env"]}, (), marks=HEAVY), pytest.param({}, ("-n1",), marks=HEAVY)],
    ids=["here", "behind a launcher", "under xdist"],
)
def test_results_follow_changes_between_cases_and_during_them(project, keys, options):
    bare_stack(project, "lib", **keys)
    site = str(project.path / "lib")
    install(site, "1.0", BROKEN)
    before = {"b": ("1.1", SOUND), "c": (None,), "d": ("1.2", BROKEN)}
    hook = f"""
def pytest_runtest_protocol(item):
    if item.path.stem in {before}:
        install({site!r}, *{before}[item.path.stem])
"""
    project.write("conftest.py", INSTALL + hook)
    for name in "abcd":
        project.repro(name, SCRIPT, HEADER)

    def upgrading(on_run, version, body):
        count = str(project.path / f"runs-{version}")
        return (
            f"import acmecc\n{INSTALL}\nwith open({count!r}, 'a') as runs:\n    runs.write('.')\n"
            f"    if runs.tell() == {on_run}:\n        install({site!r}, {version!r}, {body!r})\nacmecc.fuse()\n"
        )

    project.repro("e_during_the_case", upgrading(1, "1.3", SOUND), HEADER)
    project.repro("f_in_the_last_confirmation", upgrading(3, "1.4", BROKEN), HEADER)
    project.repro("g_every_time", f"{INSTALL}\ninstall({site!r}, '1.4', {BROKEN!r})\n")
    project.repro("h_writes_beside_it", f"open({site + '/log.txt'!r}, 'a').write('ran')\n{SCRIPT}", HEADER)
    project.pytest(*options)
    assert filed(project) == {
        "a": ("xfail", "1.0"),
        "b": ("fixed", "1.1"),
        "c": ("skip", None),
        "d": ("xfail", "1.2"),
        "e_during_the_case": ("fixed", "1.3"),
        "f_in_the_last_confirmation": ("xfail", "1.4"),
        "g_every_time": ("error", "1.4"),
        "h_writes_beside_it": ("xfail", "1.4"),
    }
    assert "packages changed during the run" in project.results()[-2]["reason"]


def test_a_warm_parent_does_not_keep_the_old_release(project):
    site = bare_stack(project)

    def release(version, body):
        shutil.rmtree(site / "numpy-0.dist-info", ignore_errors=True)
        project.write(site / "numpy-0.dist-info/METADATA", f"Name: numpy\nVersion: {version}\n")
        project.write(site / "numpy/__init__.py", f"import os\nIMPORTED_BY = os.getpid()\n{body}")

    release("1.0", BROKEN)
    body = "import numpy\nimport os\nprint('warm', numpy.IMPORTED_BY != os.getpid())\nnumpy.fuse()\n"
    repro = corpus.load(project.repro("bug", body), "bug")
    with runner_of(project) as runner:
        assert "warm True" in runner.observe(repro, repro.cases[0]).log
        release("1.1", SOUND)
        # `check`, `sweep` and `reduce` speak of one build, so they get no further outcome.
        assert all("packages changed" in runner.observe(repro, repro.cases[0]).fault for _ in range(2))
        assert (result_of(runner, repro, repro.cases[0]).verdict, runner.build.version("numpy")) == ("pass", "1.1")


@pytest.mark.heavy
def test_a_checkout_is_another_build_after_each_edit_of_its_code(project):
    install(bare_stack(project, "src", "moved"), "1.0", BROKEN)
    repro = corpus.load(project.repro("bug", SCRIPT, HEADER), "bug")
    with runner_of(project) as runner:

        def judged():
            result = result_of(runner, repro, repro.cases[0])
            return result.verdict, result.build

        released = judged()
        assert released[0] == "xfail" and runner.build.compilers == {}
        project.write("src/acmecc/__init__.py", "from acmecc.deep.passes import fuse")
        project.write("src/acmecc/deep/passes.py", SOUND)
        project.write("src/acmecc.egg-info/PKG-INFO", "Name: acmecc\nVersion: 1.0\n")
        patched = judged()
        assert patched[0] == "fixed" and list(runner.build.compilers) == ["checkout acmecc"]
        project.write("src/acmecc/deep/passes.py", BROKEN)
        edited = judged()
        assert edited[0] == "xfail" and len({released[1], patched[1], edited[1]}) == 3
        for name in ("acmecc/run.log", "acmecc/__pycache__/x.py", "tests/__init__.py", "conftest.py", "notes/a.py"):
            project.write(f"src/{name}", "")
        (project.path / "src/acmecc/up").symlink_to(project.path)
        (project.path / "src").rename(project.path / "moved")
        assert judged() == edited
        shutil.rmtree(project.path / "moved")
        assert judged() == released


HOOK = """
import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, {!r}) if name == "acme" else None
sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("kind", ["path file", "import hook", "one module", "namespace", "not installed"])
def test_each_kind_of_source_tree_is_part_of_the_build(project, kind):
    site, tree = bare_stack(project, "first"), project.path / "my project"
    project.write(site / "acme_cc-1.0.dist-info/METADATA", "Name: acme-cc\nVersion: 1.0\n")
    project.write(site / "acme_cc-1.0.dist-info/top_level.txt", "acme\n")
    source, name = tree / "python/acme/__init__.py", "editable acme-cc"
    if kind in ("path file", "import hook"):
        origin = {"url": tree.as_uri(), "dir_info": {"editable": True}}
        project.write(site / "acme_cc-1.0.dist-info/direct_url.json", json.dumps(origin))
        project.write(site / "acme_finder.py", HOOK.format(str(source)))
        project.write(site / "acme.pth", f"{tree}/python" if kind == "path file" else "import acme_finder")
    else:
        project.write(site / "acme/passes.py", BROKEN)
        file = {"one module": "acme.py", "namespace": "acme/passes.py", "not installed": "other/__init__.py"}[kind]
        source, name = f"first/{file}", "checkout other" if kind == "not installed" else "checkout acme-cc"
    builds = []
    for body in (BROKEN, SOUND):
        project.write(source, body)
        builds.append(build_of(project))
    assert [list(build.compilers) for build in builds] == [[name], [name]]
    assert builds[0].id != builds[1].id == replace(builds[0], compilers=builds[1].compilers).id


def checksum(body):
    return base64.urlsafe_b64encode(hashlib.sha256(body.encode()).digest()).decode().rstrip("=")


def wheel(project, folder, name, body):
    """Install `triton/passes.py` as a distribution with a RECORD, which is dated a minute ago."""
    code = checksum(body)
    project.write(folder / "triton/__init__.py", "")
    project.write(folder / "triton/passes.py", body)
    project.write(folder / f"{name}-1.0.dist-info/METADATA", f"Name: {name}\nVersion: 1.0\n")
    record = project.write(folder / f"{name}-1.0.dist-info/RECORD", f"triton/passes.py,sha256={code},{len(body)}\n")
    os.utime(record, (record.stat().st_mtime - 60,) * 2)


def test_other_code_under_an_installed_version_is_another_build(project):
    site = bare_stack(project, "first")
    wheel(project, site, "triton", BROKEN)
    released = build_of(project)
    wheel(project, project.path / "first", "triton", BROKEN)
    assert build_of(project).id == released.id and not released.compilers
    wheel(project, project.path / "first", "triton", SOUND)
    assert list(build_of(project).compilers) == ["checkout triton"]
    shutil.rmtree(project.path / "first")
    project.write(site / "triton/passes.py", SOUND)
    assert list(build_of(project).compilers) == ["patched triton"]
    wheel(project, site, "fork", SOUND)
    assert not build_of(project).compilers


@pytest.mark.parametrize("kind", ["checkout acmecc", "patched acmecc"])
def test_an_edit_that_only_a_hash_shows_is_not_the_old_builds_fix(project, kind):
    bare_stack(project, "src", "lib")
    install(project.path / "lib", "1.0", BROKEN)
    record = project.write("lib/acmecc-1.0.dist-info/RECORD", f"acmecc/passes.py,sha256={checksum(BROKEN)},1\n")
    os.utime(record, (0, 0))
    edited, cure = project.path / "lib/acmecc/passes.py", SOUND
    if kind == "checkout acmecc":
        project.write("src/acmecc/__init__.py", "import json\nexec(json.load(open(__path__[0] + '/configs.json')))")
        edited, cure = project.write("src/acmecc/configs.json", json.dumps(BROKEN)), json.dumps(SOUND)
    repro = corpus.load(project.repro("bug", SCRIPT, HEADER), "bug")
    with runner_of(project) as runner:
        broken = runner.build
        edited.write_text(cure)
        result = result_of(runner, repro, repro.cases[0])
        assert result.verdict == "fixed" and result.build != broken.id and list(runner.build.compilers) == [kind]
    for written in ("autotune_cache.json", "results/0.json", ".state.yaml"):
        project.write(edited.parent / written, "{}")
    assert build_of(project).id == result.build


def test_an_ordinary_stack_has_no_source_tree_and_so_keeps_its_id(project):
    assert build_of(project).details["source trees"] == "none"  # this Python, with torch and an editable kernrepro
    project.write(bare_stack(project, "lib") / "sitecustomize.py", "")
    install(project.path / "lib", "1.0", BROKEN)
    assert build_of(project).compilers == {}

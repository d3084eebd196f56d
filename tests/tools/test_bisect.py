"""`kernrepro bisect` over an index, a folder of wheels and a list of stacks."""

import json
import zipfile

import pytest

HEADER = "[[tool.kernrepro.xfail]]\nraises = 'ValueError'\nmatch = 'bad layout'"
BODIES = {"-": "pass", "B": "raise ValueError('bad layout')", "o": "raise KeyError('something else')"}


def answer(done):
    found = json.loads(done.stdout)
    assert done.returncode == (0 if found["change"] else 1)
    return found["change"], found["last_old"], found["first_new"], found["between"]


def over_stacks(project, row, header=HEADER):
    """One stack for each letter of `row`, named r0, r1 and so on. The matrix has them in the opposite order."""
    project.matrix("\n".join(f"r{n}: {{vendor: cpu, env: {{BODY: '{each}'}}}}" for n, each in [*enumerate(row)][::-1]))
    project.repro("bug", f"import os\nexec({BODIES!r}[os.environ['BODY']])", header)
    return project.kernrepro("bisect", "bug", "--json", "--device", ",".join(f"r{n}" for n in range(len(row))))


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("Bo-", ("fixed", "r0", "r2", ["r1"])),
        ("o-", (None, None, None, [])),
        pytest.param("o-o-BB", ("broken", "r3", "r4", []), marks=pytest.mark.heavy),
        pytest.param("B-B", (None, None, None, []), marks=pytest.mark.heavy),
    ],
)
def test_a_release_that_fails_otherwise_is_on_neither_side(project, row, expected):
    assert answer(over_stacks(project, row)) == expected


def test_a_flaky_bug_that_shows_too_seldom_for_runs_gets_no_answer(project):
    project.matrix("old: {vendor: cpu, env: {OLD: '1'}}\nnew: {vendor: cpu}")
    count = str(project.write("count", ""))
    body = f"import os\nopen({count!r}, 'a').write(os.environ.get('OLD', ''))\n"
    project.repro("bug", f"{body}if 'OLD' in os.environ and os.path.getsize({count!r}) % 2: {BODIES['B']}", HEADER)
    done = project.kernrepro("bisect", "bug", "--json", "--device=old,new", "--runs=2")
    assert answer(done) == (None, None, None, [])
    assert "the bug showed in 2 of 5 runs, so 2 clean ones can be luck" in json.loads(done.stdout)["reason"]


@pytest.mark.heavy
def test_without_a_header_the_failure_at_one_end_is_followed(project):
    assert answer(over_stacks(project, "Bo-", header=None)) == ("fixed", "r0", "r2", ["r1"])
    assert "the two ends fail in different ways" in json.loads(over_stacks(project, "Bo", header=None).stdout)["reason"]


@pytest.mark.heavy
@pytest.mark.parametrize("source", [["--package=kc", "--versions=1.9..2"], ["--wheels=wheels"]])
def test_wheels_are_taken_in_the_order_of_their_versions(project, source):
    project.write("wheels/.keep", "")
    for version, body, needs in [("1.9", "B", ""), ("1.10", "B", "Requires-Dist: nowhere\n"), ("1.11", "-", "")]:
        info = f"kc-{version}.dist-info"
        with zipfile.ZipFile(project.path / f"wheels/kc-{version}-1-py3-none-any.whl", "w") as file:
            file.writestr("kc.py", BODIES[body])
            file.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: kc\nVersion: {version}\n{needs}")
            file.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            file.writestr(f"{info}/RECORD", "")
    project.env = {name: value for name, value in project.env.items() if not name.startswith("PIP_")}
    config = project.write("pip.conf", f"[global]\nno-index = true\nfind-links = {project.path}/wheels\n")
    project.env.update(PIP_CONFIG_FILE=str(config), KERNREPRO_CACHE=str(project.path / "cache"))
    project.repro("bug", "import kc", HEADER)
    done = project.kernrepro("bisect", "bug", "--device=cpu", "--json", *source)
    assert answer(done) == ("fixed", "1.9", "1.11", ["1.10"])


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--package=kc", "--versions=one..two"], "is no version"),
        (["--versions=1..2"], "needs --package"),
        (["--wheels=nowhere"], "no folder with wheels"),
        ([], "only cpu to try"),
    ],
)
def test_bad_input_is_explained(project, arguments, said):
    project.repro("bug", "pass", HEADER)
    done = project.kernrepro("bisect", "bug", "--device=cpu", *arguments)
    assert done.returncode == 2 and said in done.stderr


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("mamba/layer_norm --device=sm61-triton2.3 --package=triton --versions=2.3.1..3.2.0", "fixed 2.3.1 3.0.0"),
        ("mamba/layer_norm --device=sm61-triton2.3,sm61-triton3.0", "fixed sm61-triton2.3 sm61-triton3.0"),
        ("nvidia/cumsum_times_dot --device=sm90 --package=triton --versions=3.0.0..3.6.0", "broken 3.2.0 3.3.0"),
    ],
)
def test_real_releases_of_triton(project, root, command, expected):
    done = project.kernrepro("bisect", *command.split(), "--json", "--matrix", root / "matrix.yaml", timeout=1800)
    assert answer(done) == (*expected.split(), [])

"""`kernrepro lint`"""

import json
import re
import resource
import shlex

import yaml

ENTRY = "[[tool.kernrepro.xfail]]\n"
BUG = "match = 'use-after-free in FoldDot'\n"

#: name: (header, the line and the words of the one finding)
MISTAKES = {
    "only_raises": (ENTRY + "raises = 'RuntimeError'", "2: error: .*too generic"),
    "wrapper": (ENTRY + "match = 'PassManager::run failed'", "2: error: .*too generic"),
    "anything": (ENTRY + "match = '.*'\nexit = 1", "2: error: .*too generic"),
    "silent": (ENTRY + "signal = 'SIGSEGV'", "2: warning: .*too generic"),
    "overlap": (
        f"{ENTRY}{BUG}when = {{ triton = '<3.5' }}\n{ENTRY}{BUG}signal = 6\nwhen = {{ triton = '>3.4' }}",
        "5: error: .*overlaps the one on line 2",
    ),
    "vendor": (ENTRY + BUG + "when = { vendor = 'metx' }", "2: error: .*did you mean 'metax'"),
    "alias": (ENTRY + BUG + "when = { vendor = 'rocm' }", "2: error: .*did you mean 'amd'"),
    "stack": ("[tool.kernrepro]\nrequires = { stack = 'sm08' }", "3: error: .*did you mean 'sm80'"),
    "range": (ENTRY + BUG + "when = { sdk = '>=3.10,<3.8' }", "2: error: .*can never hold"),
    "arch": (ENTRY + BUG + "when = { vendor = 'amd', arch = '<70' }", "2: error: .*can never hold"),
    "no_mode": (ENTRY + BUG + "when = { vendor = 'nvidia', stack = 'sm80' }", "2: error: .*mode = device can never"),
    "against_requires": (
        "[tool.kernrepro]\nrequires = { mode = 'device' }\n" + ENTRY + BUG + "when = { mode = 'interpret' }",
        "4: error: .*can never hold",
    ),
    "against_when": (ENTRY + BUG + "when = { triton = '<3' }\nfixed = { triton = '>=3' }", "2: error: .*`fixed`"),
    "not_listed": (ENTRY + BUG + "when = { mode = 'compile', arch = 90 }", "2: warning: no stack in the matrix"),
    "no_case": ("[tool.kernrepro.cases]\na = { role = 'control' }\n" + ENTRY + BUG, "4: error: .*covers no case"),
    "misspelt": (ENTRY + "mach = 'x'", "3: error: .*did you mean 'match'"),
    "__init__": (None, "1: error: pytest would import this file"),
}
SOUND = {
    "two_ways": f"{ENTRY}{BUG}{ENTRY}match = 'stack overflow in Fuse'",
    "came_back": f"{ENTRY}{BUG}fixed = {{ triton = '>=3.2' }}\n{ENTRY}{BUG}when = {{ triton = '>=3.5' }}",
    "two_vendors": f"{ENTRY}{BUG}when = {{ vendor = 'amd' }}\n{ENTRY}{BUG}when = {{ vendor = 'metax' }}",
    "narrow": ENTRY + BUG + "when = { sdk = '>8.3.RC1,<8.3', torch = '*+metax*,>=2.8', device = '*C5?0' }",
    "gfx": ENTRY + BUG + "when = { vendor = 'amd', arch = '>gfx908,<gfx942' }",
    "between": ENTRY + BUG + "when = { vendor = 'nvidia', arch = '>80,<90', triton = '>3.0.0+metax3.5,<3.1' }",
}


def test_each_mistake_is_found_with_its_file_and_line_and_nothing_runs(project):
    project.matrix("sm80: {vendor: nvidia, mode: compile, arch: 80}\nodd: {vendor: amd, mode: compile, arch: 80}")
    for name, header in {**{name: each[0] for name, each in MISTAKES.items()}, **SOUND}.items():
        project.repro(name, "open('ran', 'w')\n", header)
    project.repro("empty", "")
    project.repro("syntax", "x = 1\ndef f(:\n")
    done = project.kernrepro("lint")
    expected = [f"repros/{name}.py:{each[1]}" for name, each in MISTAKES.items()]
    expected += ["repros/syntax.py:2: error: not valid Python", "matrix.yaml:4: error: .*no architecture of amd"]
    expected += ["repros/empty.py:1: error: there is no code"]
    findings = done.stdout.splitlines()[:-1]
    assert [pattern for pattern in expected if not any(re.match(pattern, line) for line in findings)] == []
    assert (len(findings), done.returncode) == (len(expected), 1)
    assert not (project.path / "ran").exists()


def test_a_broken_matrix_is_a_finding_and_named_scripts_are_still_read(project):
    project.matrix("cpu: {vendr: cpu}")
    for name in ("named", "other"):
        project.repro(name, "pass", ENTRY + "hang = true")
    done = project.kernrepro("lint", "--json", "matrix.yaml", "repros/named.py")
    found = [(each["path"], each["line"], each["level"]) for each in json.loads(done.stdout)["findings"]]
    assert (found, done.returncode) == ([("matrix.yaml", 3, "error"), ("repros/named.py", 2, "warning")], 1)


def test_the_hooks_command_passes_on_the_shipped_corpus(project, root):
    [hook] = yaml.safe_load((root / ".pre-commit-hooks.yaml").read_text())
    assert re.search(hook["files"], "matrix.yaml") and re.search(hook["files"], "repros/a.py")
    assert project.kernrepro(*shlex.split(hook["entry"])[1:], cwd=root).returncode == 0


def test_files_past_a_limit_are_refused_under_a_cap_on_memory_and_processor_time(project):
    project.write(
        "matrix.yaml", "stacks: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    )
    with project.repro("huge", "").open("wb") as file:
        file.truncate(8 << 30)
    project.repro("dotted", "", "a." * 100_000 + "a = 1")
    project.repro("nested", "", "a = " + "{a=" * 50_000)
    project.repro("regex", "", ENTRY + r"match = '^(\w+\s?)*$'")
    project.repro("repeats", "pass", ENTRY + r"match = '((a{9999}){9999})+'")

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (512 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    done = project.kernrepro("lint", preexec_fn=cap)
    assert len(re.findall("error: .*(limit|too deeply|never finish)", done.stdout)) == 5
    assert (done.returncode, done.stderr) == (1, "")

"""`kernrepro triage`, on clean logs and on what forums make of them."""

import html
import json
import re
import textwrap

import pytest
import yaml

from pytest_kernrepro import corpus
from pytest_kernrepro.engine.lookup import whole_corpus
from pytest_kernrepro.logs.triage import triage
from pytest_kernrepro.matrix.load import load_matrix
from pytest_kernrepro.rules import signature

TRACEBACK = """\
[rank0]: Traceback (most recent call last):
[rank0]:   File "/opt/site-packages/triton/backends/metax/compiler.py", line 328, in make_mlir
[rank0]:     pm.run(mod)
[rank0]: RuntimeError: PassManager::run failed
"""
KKT = (
    'loc("/opt/site-packages/fla/ops/kkt.py":62:22): error: failed to legalize operation '
    "'triton_gpu.async_commit_group' that was explicitly marked illegal\n" + TRACEBACK
)
OLD_PTXAS = """\
torch/cuda/__init__.py:138: UserWarning: this GPU is newer than any that this build of torch was compiled for
Traceback (most recent call last):
  File "/opt/site-packages/triton/backends/nvidia/compiler.py", line 442, in make_cubin
    raise PTXASError(error)
triton.runtime.errors.PTXASError: PTXAS error: Internal Triton PTX codegen error
ptxas fatal   : Value 'sm_130' is not defined for option 'gpu-name'
"""


def by_line(change):
    return lambda text: "\n".join(part for line in text.split("\n") for part in change(line) or [""])


#: These have the signature of the kkt report, whose log does not name their kernels.
UNREPORTED = ["fla/chunk_delta_h", "fla/chunk_o", "fla/wy_fast"]
MANGLERS = {
    "cut at 40": by_line(lambda line: re.findall(".{1,40}", line)),
    "cut at 80": by_line(lambda line: re.findall(".{1,80}", line)),
    "wrapped at 60": by_line(lambda line: textwrap.wrap(line, 60)),
    "smart quotes": lambda text: re.sub("'(.*?)'", r"‘\1’", re.sub('"(.*?)"', r"“\1”", text)).replace("--", "–"),
    "entities twice": lambda text: html.escape(html.escape(text)),
    "html": lambda text: "<p>" + html.escape(text).replace("\n", "<br>").replace(" ", "&nbsp;") + "</p>",
    "quoted": by_line(lambda line: [f"> > {line}"]),
    "one line": lambda text: " ".join(text.split()),
    "glued": lambda text: text.replace("\n", ""),
    "emphasis eaten": lambda text: re.sub("[_*`]", "", text),
    "emphasis escaped": lambda text: re.sub(r"([_*\[\]])", r"\\\1", text),
    "json": json.dumps,
    "colours without escape": by_line(lambda line: [f"[31m{line}[0m"]),
    "full width": lambda text: text.replace(":", "：").replace(",", "，"),
}


@pytest.fixture(scope="module")
def answer(root):
    repros, _ = whole_corpus(load_matrix(root / "matrix.yaml"))

    def ask(text):
        found = triage(text, repros)
        return found.kind, [each.repro.id for each in found.known]

    return ask


@pytest.mark.parametrize("mangler", MANGLERS)
def test_a_mangled_log_reads_like_the_original(answer, mangler):
    mangle = MANGLERS[mangler]
    assert answer(mangle(KKT)) == ("bug", ["fla/kkt", *sorted(["fla/gated_delta_rule", *UNREPORTED])])
    assert answer(mangle(TRACEBACK)) == ("bug", [])
    assert answer(mangle(OLD_PTXAS)) == ("machine", [])


@pytest.mark.heavy
def test_recorded_logs_clean_and_mangled(answer, samples):
    wanted = {
        "logs/metax_fla_kkt.log": ("bug", ["fla/gated_delta_rule", "fla/kkt", *UNREPORTED]),
        "logs/metax_fla_kkt_traceback_only.log": ("bug", []),
        "logs/metax_jax_zero_size.log": ("bug", ["jax/zero_size_namedtuple"]),
        "logs/nvidia_mamba_shfl.log": ("bug", ["mamba/layer_norm", "mamba/selective_state_update"]),
        "logs/spacemit_smt_parallel.log": ("bug", ["spacemit/smt_parallel"]),
    }
    for report in yaml.safe_load((samples / "reports" / "index.yaml").read_text()):
        text = (samples / "reports" / report["file"]).read_text()
        undecided = report["why"].startswith("UNCONFIRMED") and answer(text)[0] == "unknown"
        wanted[f"reports/{report['file']}"] = ("unknown" if undecided else report["class"], [])
        assert any(report["identifying"] in line for line in triage(text, ()).lines), report["file"]
    for name, expected in wanted.items():
        text = (samples / name).read_text()
        got = {how: answer(mangle(text)) for how, mangle in {"clean": str, **MANGLERS}.items()}
        assert {how: each for how, each in got.items() if each != expected} == {}, name


def test_a_progress_line_is_no_proof_when_the_log_ends_otherwise(answer):
    assert answer("launching decay_totals\nSegmentation fault\n") == ("bug", ["nvidia/loop_sum_unit_dim"])
    assert answer("launching decay_totals\nRuntimeError: CUDA error: out of memory\n") == ("machine", [])
    assert answer("launching decay_totals\nValueError: no\n") == ("unknown", [])


def test_other_values_are_another_bug(answer):
    ending = "\nAssertionError: Tensor-likes are not close!\n"
    assert answer("non-zero entries: eager 40 compiled 0" + ending) == ("bug", ["torch/scatter_then_clear"])
    assert answer("non-zero entries: eager 40 compiled 07" + ending) == ("unknown", [])


@pytest.mark.heavy
def test_a_known_bug_comes_with_its_status_and_workarounds(project):
    project.repro(
        "tile",
        "import sys\nif not sys.argv[1:]: sys.exit('error: the tile is torn')",
        """
        [tool.kernrepro]
        title = "A torn \\u001b[31mtile"
        cases = { big = {}, small = { args = ["--small"], role = "workaround" } }
        xfail = [{ match = "tile is torn", fixed = { triton = ">=99" } }]
        """,
    )
    project.repro("lazy", "", '[[tool.kernrepro.xfail]]\nmatch = "PassManager::run failed"')
    project.repro("broken", "", "[tool.kernrepro")
    project.pytest("repros/tile.py")
    log = project.path / "log.txt"
    log.write_bytes("错误如下\r\nerror: the tile is torn\r\n".encode("utf-16"))
    done = project.kernrepro("triage", log, "--json")
    facts = json.loads(done.stdout)
    assert (facts["class"], facts["lines"]) == ("bug", ["error: the tile is torn"])
    (known,) = facts["known"]
    assert (known["repro"], known["fixed"]) == ("tile", ["triton >=99"])
    assert [(each["stack"], each["verdict"]) for each in known["status"]] == [("cpu", "xfail")]
    assert known["workarounds"] == [{"case": "small", "command": "python tile.py --small", "proven_on": ["cpu"]}]
    assert "broken.py" in done.stderr

    log.write_bytes("错误如下，请问怎么解决\nerror: the tile is torn\n".encode("gbk"))
    shown = project.kernrepro("triage", log).stdout
    assert "Known: tile" in shown and "xfail" in shown and "\x1b" not in shown
    assert json.loads(project.kernrepro("triage", "-", "--json", input=TRACEBACK).stdout)["known"] == []

    script = project.path / "repros" / "tile.py"
    script.write_text(script.read_text() + "\nprint('edited')")
    project.pytest("repros/tile.py", "-m", "workaround")
    (known,) = json.loads(project.kernrepro("triage", log, "--json").stdout)["known"]
    assert known["workarounds"][0]["proven_on"] == []


def test_a_machine_fault_comes_with_its_remedy(project):
    done = project.kernrepro("triage", "-", input=OLD_PTXAS)
    assert done.stdout.startswith("machine") and "TRITON_PTXAS_PATH" in done.stdout


def test_a_regex_that_never_finishes_costs_only_its_own_entry(project, monkeypatch):
    monkeypatch.setattr(signature, "MATCH_TIME", 0.2)
    patterns = {"slow": "a?" * 40 + "a" * 40 + "$", "sound": "torn tile"}
    paths = [project.repro(name, "", f"[[tool.kernrepro.xfail]]\nmatch = '{each}'") for name, each in patterns.items()]
    found = triage(f"error: torn tile {'a' * 60}!", [corpus.load(path, path.stem) for path in paths])
    assert [each.repro.id for each in found.known] == ["sound"]
    assert re.search(r"slow.py:2: .*simplify the regex", *found.problems)


def test_empty_and_missing_logs(project):
    assert json.loads(project.kernrepro("triage", "-", "--json", input="").stdout)["class"] == "unknown"
    done = project.kernrepro("triage", "nowhere.log")
    assert done.returncode == 2 and "nowhere.log" in done.stderr and "Traceback" not in done.stderr

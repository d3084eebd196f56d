"""The catalogue: which texts are the machine's, and which must never be."""

import re
from pathlib import Path

import pytest
import yaml

from pytest_kernrepro import corpus
from pytest_kernrepro.engine import oracle
from pytest_kernrepro.engine.runner import Runner
from pytest_kernrepro.logs.excerpt import MAX_LINES, MAX_WIDTH, identifying_lines
from pytest_kernrepro.logs.faults import catalogue, classify
from pytest_kernrepro.model import Stack

MACHINE = """\
RuntimeError: 0 active drivers ([]). There should only be one.
RuntimeError: 2 active drivers ([<class 'HIPDriver'>, <class 'CudaDriver'>]). There should only be one.
RuntimeError: Failed to find C compiler. Please specify via CC environment variable.
AssertionError: libcuda.so cannot found!
AssertionError: Torch not compiled with CUDA enabled
AssertionError: Torch not compiled with XPU enabled
RuntimeError: Cannot re-initialize CUDA in forked subprocess.
RuntimeError: Unable to initialize backend 'cuda': FAILED_PRECONDITION
WARNING:jax: a GPU may be present, but a CUDA-enabled jaxlib is not installed. Falling back to cpu.
RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable
RuntimeError: CUDA error: out of memory
Failed to initialize NVML: Driver/library version mismatch
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB
RuntimeError: Found no NVIDIA driver on your system.
RuntimeError: No CUDA GPUs are available
CUDA driver version is insufficient for CUDA runtime version
ERROR:root:driver not initialized (amdgpu not found in modules)
HIP out of memory
RuntimeError: No HIP GPUs are available
AssertionError: Not found MACA_PATH
ext_maca_mathlib.bc do not exit, please check!
[MCR][E] mcErrorDriverWarmReset
RuntimeError: NPU out of memory.
RuntimeError: NPU function error: c10_npu::SetDevice(device), error code is 107001
RuntimeError: NPU function error, error code is 207001
RuntimeError: NPU function error, error code is 207004
RuntimeError: NPU function error, error code is 507008
open device 0 failed, runtime result = 507033
set default device id failed, ret:507899
Resource_Busy(EL0005): The resources are busy.
Memory_Allocation_Failure(EL0004)
Insufficient_Stream_Resources(EL0009)
ASCEND_RT_VISIBLE_DEVICES: it must be configured in ascending order
ImportError: libhccl.so: cannot open shared object file. Please run 'source set_env.sh'
OSError: ASCEND_HOME_PATH is not set, source <ascend-toolkit>/set_env.sh first
dcmi model initialized failed, because the device is used. ret is -8020
dcmi module initialize failed. ret is -8005
Map reg addr fail, maybe others are using current device.
can not find libspeirruntime.
can not find libtritonruntime.
Unknown arch_id: 0xF001
SPINE_TRITON_OPT_PATH is not set.
OSError: [Errno 28] No space left on device
LLVM ERROR: IO failure on output stream: No space left on device
LLVM ERROR: out of memory
MemoryError
RuntimeError: level_zero backend failed with error: 20 (UR_RESULT_ERROR_DEVICE_LOST)
ErrCode: F71008! Enum: HostLauncherErr::MAP_REG_ADDR_FAILED
ErrCode: F72002! timed out
k.py:3:0: error: unsupported target: 'gfx803'
main.c:1:10: fatal error: hip/hip_runtime.h: No such file or directory
"""
COMPILER = """\
error: failed to legalize operation 'ttg.async_commit_group' that was explicitly marked illegal
llvm-link: a.ll:6:79: error: dereferenceable bytes must be non-zero
Assertion `use_empty() && "Cannot destroy a value that still has uses!"' failed.
LLVM ERROR: Cannot select: intrinsic %llvm.nvvm.shfl.sync.bfly.i32
loc("k.mlir":17:10): error: 'memref.alloc' op cannot be placed
F0000 00:00:1.4 38 shape.h:852] Check failed: buffer != nullptr
Errcode: F70001!
ErrCode: F76007!
ErrCode: F71005! Enum: ProgEncodeErr::RANGE_VERIFY_FAILED
ErrCode: F71005! Shape size mismatch
ErrCode: F73001!
loc("k.py":3:1): error: a text that nobody has seen before
"""
UNCLEAR = """\
RuntimeError: CUDA error: an illegal memory access was encountered
RuntimeError: CUDA error: device-side assert triggered
/aten/triton/Index.cpp:9: f: block: [0,0,0], thread: [1,0,0] Assertion `index < size` failed.
OutOfResources: out of resource: shared memory, Required: 131072, Hardware limit: 65536.
OutOfMemoryError: out of resource: triton_mm Required: 131072 Hardware limit:101376
error: ub overflow, requires 1966848 bits while 1572864 bits available!
coreDim=70000 can't be greater than UINT16_MAX
RuntimeError: NPU function error, error code is 507014
RuntimeError: NPU function error, error code is 507035
[MCR][E] trap: xnack(0x8)
[ERROR] ERR99999 UNKNOWN applicaiton exception
ErrCode: F71004!
ErrCode: F71005!
ErrCode: F7100B!
ErrCode: F73008!
ErrCode: F7400B!
ErrCode: F7400C!
ErrCode: F74003!
Errcode: F21004!
"""
CRASH = "LLVM ERROR: Cannot select: intrinsic %llvm.nvvm.shfl.sync.bfly.i32\n"
TRACE = 'Traceback (most recent call last):\n  File "a.py", line 9, in <module>\n'
WRONG = TRACE + "    check()\nAssertionError: got 3, want 4\n"


def kind(text, vendor=None, **options):
    fault = classify(text, vendor, **options)
    return fault and fault.kind


@pytest.mark.parametrize("wanted", ["machine", "compiler", "unclear"])
def test_known_texts(wanted):
    lines = {"machine": MACHINE, "compiler": COMPILER, "unclear": UNCLEAR}[wanted].splitlines()
    assert [line for line in lines if kind(line) != wanted] == []


def test_every_rule_is_whole_and_can_be_reached():
    rules = catalogue()
    assert len({rule.name for rule in rules}) == len(rules)
    for rule in rules:
        assert rule.kind in ("machine", "compiler", "unclear", "limit")
        assert rule.weight in ("cause", "symptom", "noisy", "fallback")
        assert rule.meaning.endswith(".") and rule.remedy.endswith(".")
        for text in (*rule.texts, *(f"code: {code}" for code in rule.codes)):
            assert kind(text.replace("...", " x ")) == rule.kind, (rule.name, text)
        assert all(map(re.compile, (*rule.patterns, *rule.tracebacks, *rule.backtraces)))


@pytest.mark.parametrize(
    "noise",
    [
        "torch/cuda/__init__.py:138: UserWarning: CUDA initialization: The NVIDIA driver on your system is too old\n",
        "2026-01-01 10:00:00.1: W dso_loader.cc:64] libcudart.so.11.0: cannot open shared object file\n",
        "E0101 10:00:00.1 7 cuda_driver.cc:1] failed to allocate 59GiB from device: CUDA_ERROR_OUT_OF_MEMORY\n",
        "INFO:jax._src.xla_bridge:Unable to initialize backend 'tpu'\n",
        "libibverbs: libmlx5.so: cannot open shared object file: No such file or directory\n",
        "ERROR: Jax plugin configuration error\n"
        + TRACE
        + "    f()\nRuntimeError: Unable to load cuFFT. Is it installed?\n",
    ],
)
def test_harmless_noise_hides_neither_a_crash_nor_a_wrong_value(noise):
    assert kind(noise + CRASH) == "compiler"
    assert kind(noise + WRONG) is None


def test_a_warning_explains_only_a_pasted_log_that_has_nothing_else():
    warning = "a.py:1: UserWarning: Failed to initialize NVML: Unknown Error\n"
    assert kind(warning) is None  # the run may have died of a silent segfault
    assert kind(warning, hints=True) == "machine"


def test_falling_back_to_the_cpu_is_no_fault_of_the_cpu_stack():
    log = "WARNING: a CUDA-enabled jaxlib is not installed. Falling back to cpu.\n" + WRONG
    assert (kind(log, "nvidia"), kind(log, "cpu")) == ("machine", None)


@pytest.mark.parametrize(
    "log",
    [
        TRACE + '    assert ok, "not CUDA out of memory"\n           ^^\nAssertionError\n',
        'File "a.py", line 9, in f\nraise X("No CUDA GPUs are available") if a else b\nNameError: name \'b\'\n',
        '>       assert "No space left on device" not in log\nE       AssertionError\n',
        "CompilationError: at 3:4:\ndef k(x):\n    # avoids CUDA out of memory\n    y = x +\n    ^\nNameError('z')\n",
        "shape (507033, 4) in process 207001 at 0x7f71008\nValueError: no memory error here\n",
        "File ~/a.py:9, in f(x)\n      8 if x:\n----> 9     log('CUDA out of memory', y)\nNameError: name 'y'\n",
        "a.py:3: UserWarning: no video:\nFailed to initialize NVML\n  warnings.warn(text)\nValueError: x\n",
        "TLS handshake timeout\nValueError: x\n",
    ],
)
def test_quoted_source_and_chance_numbers_are_not_the_machine(log):
    assert kind(log) != "machine"


@pytest.mark.parametrize(
    ("frame", "exception", "wanted"),
    [
        ("triton/backends/acme/compiler.py make_llir", "IndexError", "compiler"),
        ("triton/backends/acme/compiler.py ttir_to_linalg", "subprocess.CalledProcessError", "compiler"),
        ("triton/backends/acme/compiler.py make_llir", "FileNotFoundError", None),
        ("triton/compiler/compiler.py make_ir", "RuntimeError", None),  # the kernel's own source
        ("triton/compiler/code_generator.py ast_to_ttir", "RuntimeError", None),
        ("triton/runtime/cache.py get_group", "json.decoder.JSONDecodeError", "machine"),
        ("triton/runtime/driver.py _create_driver", "KeyError", "machine"),
        ("torch_npu/npu/__init__.py _lazy_init", "RuntimeError", "machine"),
        ("torch/__init__.py <module>", "AttributeError", "machine"),
        ("fla/ops/triton/__init__.py <module>", "AttributeError", None),
    ],
)
def test_an_unknown_text_is_classed_by_where_it_was_raised(frame, exception, wanted):
    path, function = frame.split()
    log = f'{TRACE}    f()\n  File "/opt/site-packages/{path}", line 3, in {function}\n    g()\n{exception}: new\n'
    assert kind(log) == wanted
    assert kind(log + WRONG) is None  # it was caught, and the script went on


def test_a_silent_crash_is_the_compilers_if_its_frames_say_so():
    head = "Fatal Python error: Segmentation fault\n\nCurrent thread 0x1 (most recent call first):\n"
    assert kind(head + '  File "/x/triton/backends/amd/compiler.py", line 9 in make_ttgir\n') == "compiler"
    assert kind(head + '  File "/x/a.py", line 9 in make_inputs\n') is None


def test_the_order_of_two_faults_decides():
    full = "OSError: [Errno 28] No space left on device\n"
    assert kind("caught CUDA out of memory, halving the batch\n" + CRASH) == "compiler"
    assert kind(CRASH + full) == "machine"
    assert kind("MTE instruction is out of range\nreport failed, ret:507899\n") == "unclear"
    assert kind("ErrCode: F7400B! Enum: HostLauncherErr::MAP_REG_ADDR_FAILED") == "machine"  # the name, not the number


def test_recorded_reports_get_their_class(samples):
    wrong = {}
    for report in yaml.safe_load((samples / "reports" / "index.yaml").read_text()):
        allowed = {report["class"].replace("bug", "compiler"), *["unclear"] * report["why"].startswith("UNCONFIRMED")}
        if (got := kind((samples / "reports" / report["file"]).read_text(), report["vendor"])) not in allowed:
            wrong[report["file"]] = got
    assert wrong == {}


def test_identifying_lines_are_the_cause_and_the_ending():
    dump = "  %5 = tt.load %4 : tensor<8xf32> loc(error: none)\n" * 5000
    log = (
        "a.py:1: DeprecationWarning: this will be an error: soon\n"
        "\x1b[31m[rank1]: k.py:16:25: error: 'tt.load' op is wrong\x1b[0m\n    x = tl.load(p)\n        ^\n"
        f"{dump}k.py:7:0: error: Failures have been detected while processing an MLIR pass pipeline\n"
        f"{TRACE}    pm.run(mod)\nRuntimeError: PassManager::run failed\n--------------------\n"
        "For simplicity, JAX has removed its internal frames from the traceback.\n"
    )
    assert identifying_lines(log) == (
        "k.py:16:25: error: 'tt.load' op is wrong",
        "RuntimeError: PassManager::run failed",
    )


def test_identifying_lines_are_few_short_and_printable():
    log = "".join(f"error: {chr(97 + n) * 900}\x07\n" for n in range(20)) + "x" * 5000 + " NEEDLE " + "y" * 5000
    lines = identifying_lines(log, ["NEEDLE"])
    assert "NEEDLE" in lines[0]
    assert len(lines) <= MAX_LINES
    assert all(len(line) <= MAX_WIDTH and line.isprintable() for line in lines)


def test_only_a_machine_fault_turns_a_failure_into_error(project):
    project.repro("full", "raise OSError(28, 'No space left on device')")
    project.repro("astray", "raise RuntimeError('CUDA error: an illegal memory access was encountered')")
    project.repro("quoted", "assert 'CUDA out of memory' in ''")
    project.repro("warned", "import os, warnings; warnings.warn('Failed to initialize NVML'); os.abort()")
    project.pytest()
    verdicts = {key.partition(":")[0]: verdict for key, verdict in project.verdicts().items()}
    assert verdicts == {"full": "error", "astray": "fail", "quoted": "fail", "warned": "fail"}


@pytest.mark.parametrize("folder", ["os.environ['ASCEND_PROCESS_LOG_PATH']", "os.environ['USUAL']"])
def test_a_code_in_the_log_files_of_a_fake_cann_is_found(tmp_path, folder):
    source = f"""\
import os, pathlib
log = pathlib.Path({folder}, "debug", "plog", f"plog-{{os.getpid()}}_20260101.log")
log.parent.mkdir(parents=True, exist_ok=True)
log.write_text("[INFO] started\\n" + "[ERROR] RUNTIME(1): retrying\\n" * 99 + "[ERROR] PYPTO(1): ErrCode: F72002! x\\n")
raise RuntimeError("the launch failed")
"""
    usual = tmp_path / "log"
    (usual / "debug" / "plog").mkdir(parents=True)
    (usual / "debug" / "plog" / "plog-0_20260101.log").write_text("[ERROR] another process\n")
    repro = corpus.parse(source, Path(tmp_path, "a.py"), "a")
    env = {"USUAL": str(usual), "ASCEND_PROCESS_LOG_PATH": str(usual)}
    with Runner(Stack("cpu", "cpu", "interpret", env=env)) as runner:
        decision = oracle.decide(runner, oracle.Question(repro, repro.cases[0], hooks={"devicelogs": {}}))
    seen = decision.runs[0].observation
    assert "npu-smi" in decision.judgements[0].reason
    assert "another process" not in seen.log and "[INFO]" not in seen.log

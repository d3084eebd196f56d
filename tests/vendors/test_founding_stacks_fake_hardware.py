"""What the vendors' sources say of their files, caches and options. Every torch, Triton and SDK here is a fake."""

import json

import pytest

from support.fake_hardware import Machine

pytestmark = pytest.mark.heavy


@pytest.fixture
def machine(project):
    return Machine(project)


def equip(machine, vendor):
    if vendor == "metax":
        machine.torch("2.8.0+metax3.5.3.9", ["MetaX C500"] * 2)
    elif vendor == "spacemit":
        machine.write("riscv.pth", "import os; os.uname = lambda u=os.uname(): os.uname_result((*u[:4], 'riscv64'))\n")
        driver = "class CPUDriver:\n    arch = 'spacemit-a100'\n    get_current_target = lambda self: self"
        machine.write("triton/backends/spine_triton/driver.py", driver)
    else:
        kinds = {"mthreads": "musa", "cambricon": "mlu", "ascend": "npu", "intel": "xpu", "iluvatar": "cuda"}
        extension = f"torch_{kinds[vendor]}" if vendor not in ("intel", "iluvatar") else ""
        machine.torch("2.8.0", ["BI-V150" if vendor == "iluvatar" else "Card"], kind=kinds[vendor], extension=extension)
    machine.write("triton/__init__.py", "import sys\nruntime = driver = sys.modules[__name__]\nset_active = id")


#: For each vendor: the variables that name a folder, and the files below it or below site-packages.
FILES = {
    "metax": {
        "MACA_PATH": ["mxgpu_llvm/bin/mlir-translate", "mxgpu_llvm/bin/llvm-dis", "lib/maca_mathlib.bc",
                      "lib/maca_kernellib.bc"],
        "TRITON_COMPILER_OPT_PATH": ["mxgpu_llvm/bin/mxcc"],
        "": ["triton/backends/metax/lib/ext_maca_mathlib.bc", "triton/_C/metaxTritonPlugin.so"],
    },
    "spacemit": {"LLVM_BINARY_DIR": ["mlir-translate", "opt", "llc"]},
    "mthreads": {"MUSA_HOME": ["bin/ld.lld", "mtgpu/bitcode/libdevice.31.bc"], "MTCC_BIN_PATH": ["llc", "ld.lld"]},
    "cambricon": {"NEUWARE_HOME": ["bin/cnlink"]},
    "iluvatar": {"COREX_ROOT": ["nvvm/libdevice/libdevice.compute_bi.10.bc"]},
    "intel": {"": ["triton/backends/intel/lib/libsycl-spir64-unknown-unknown.bc"]},
}  # fmt: skip


@pytest.mark.parametrize("vendor", FILES)
def test_each_file_that_shapes_the_code_is_part_of_the_build(machine, project, vendor):
    equip(machine, vendor)
    project.env.update({name: str(project.path / name) for name in FILES[vendor] if name})
    paths = [
        (project.path / name if name else machine.site) / file for name in FILES[vendor] for file in FILES[vendor][name]
    ]
    for path in paths:
        project.write(path, f"old {path}")
    ids = [machine.doctor(vendor)["build"]]
    for path in paths:
        path.write_text(f"new {path}")
        ids.append(machine.doctor(vendor)["build"])
    assert len(set(ids)) == len(paths) + 1 and None not in ids


@pytest.mark.parametrize(("vendor", "variable"), [("metax", "MACA_CACHE_PATH"), ("intel", "NEO_CACHE_DIR")])
def test_a_drivers_cache_does_not_outlive_a_case_unless_the_stack_places_it(machine, project, vendor, variable):
    equip(machine, vendor)
    body = f"import os, torch\nopen(os.path.join(os.environ[{variable!r}], 'kernel.bin'), 'x')"
    project.repro("a", body)
    project.repro("b", body)
    for env, second in ({}, "pass"), ({variable: str(project.path)}, "fail"):
        machine.stack(vendor, env=env)
        project.pytest(device="it", env={variable: str(project.path / "bin")})
        assert project.verdicts() == {"a::default[it]": "pass", "b::default[it]": second}


@pytest.mark.parametrize(
    ("vendor", "entries"),
    [
        ("ascend", [["launcher_cxx11abi1.cpython-311-aarch64-linux-gnu.so"], ["precompiled.h", "precompiled.h.gch"]]),
        ("spacemit", [["__spine_triton_kernel_launcher.so", "main.cxx"]]),
    ],
)
def test_launchers_outlive_a_case_and_kernels_do_not(machine, project, vendor, entries):
    equip(machine, vendor)
    machine.stack(vendor)
    kept = {f"{key}/{name}" for key, names in enumerate(entries) for name in names}
    start = "import triton, os, pathlib\ncache = pathlib.Path(os.environ['TRITON_CACHE_DIR'])\n"
    made = sorted([*kept, "0.lock", "k/add.so", "k/main.cxx"])
    project.repro(
        "a", f"{start}for p in map(cache.joinpath, {made}):\n    os.makedirs(p.parent, exist_ok=True); p.touch()"
    )
    project.repro("b", f"{start}assert {{str(p.relative_to(cache)) for p in cache.rglob('*.*')}} == {kept}")
    assert project.pytest(device="it").returncode == 0


def test_masks_that_disagree_are_made_one_and_a_cpu_stack_empties_them(machine, project):
    equip(machine, "metax")
    masks = {"MACA_VISIBLE_DEVICES": "1", "CUDA_VISIBLE_DEVICES": "0"}
    assert "CUDA_VISIBLE_DEVICES names other cards" in machine.doctor("metax", env=masks)["warnings"][0]
    for vendor, env, wanted in ("metax", masks, "1"), ("cpu", {}, ""):
        machine.stack(vendor)
        project.repro("masks", f"import os\nassert [os.environ[name] for name in {list(masks)}] == [{wanted!r}] * 2")
        assert project.pytest(device="it", env=env).returncode == 0


def test_a_cpu_stack_gets_the_sdk_that_its_torch_was_built_for(machine, project):
    machine.torch("2.8.0+acme", [])
    project.write("sdk/VERSION", "1.0")
    vendor = "vendors:\n  acme: {marker: '[+]acme', sdk: {variables: ACME_HOME, folders: sdk}}\n"
    project.write("matrix.yaml", vendor + "stacks:\n  cpu: {python: env/bin/python}")
    project.repro("sdk", "import os\nassert os.listdir(os.environ['ACME_HOME']) == ['VERSION']")
    assert project.pytest().returncode == 0


def swept(machine, vendor, triton, fails_unless):
    """Sweep a launch on a fake Triton that takes the vendor's options. Return each trial's settings, and the best."""
    equip(machine, vendor)
    machine.distribution("triton", triton)
    machine.write("triton/__init__.py", "from triton.runtime.jit import JITFunction")
    machine.write("triton/runtime/__init__.py", "")
    machine.write(
        "triton/runtime/jit.py",
        """
        class JITFunction:
            arg_names, __name__ = [], "kernel"
            def run(self, *args, grid=None, warmup=False, **options):
                return options
        """,
    )
    machine.stack(vendor)
    launch = "import os, triton\noptions = triton.JITFunction().run(grid=(1,), warmup=False)\n"
    machine.project.write("bug.py", f"{launch}if not ({fails_unless}):\n    raise RuntimeError('no lowering')")
    fixed = ["--set=num_warps=4", "--set=num_stages=3"]
    found = json.loads(machine.project.kernrepro("sweep", "bug.py", "--device=it", "--json", *fixed).stdout)
    return [{**trial["set"], **trial["env"]} for trial in found["trials"]], found["smallest"]


def test_the_metax_sweep_tries_each_setting_with_what_it_needs(machine):
    trials, smallest = swept(machine, "metax", "3.0.0", "options == {'pipeline': 'cpasync', 'scenario': 'noaddropt'}")
    assert smallest["set"] == {"pipeline": "cpasync", "scenario": "noaddropt"}
    assert {"pipeline": "cpasync", "TRITON_DISABLE_MACA_COMPILER_INT8_OPT": "1"} in trials
    assert {"scenario": "storeCoalesce"} in trials and {"scenario": "unroll"} not in trials


@pytest.mark.parametrize(
    ("triton", "modes"), [("3.5.0", "small large auto"), ("3.6.0", "128 256 auto"), ("3.7.2", "128 256 512 auto")]
)
def test_the_intel_sweep_tries_the_register_modes_of_its_release(machine, triton, modes):
    trials, _ = swept(machine, "intel", triton, "False")
    assert {trial["grf_mode"] for trial in trials if "grf_mode" in trial} == set(modes.split())


def test_the_interpreter_of_a_fake_fork_ignores_its_launch_options_and_its_hints_to_a_load(project):
    """MetaX's `tl.load` gives the builder one more argument than its interpreter takes."""
    project.repro(
        "fork",
        """
        import torch, triton, triton.language as tl
        from triton.runtime.interpreter import interpreter_builder as builder
        load = builder.create_load
        builder.create_load = lambda *args: load(*args, False)

        @triton.jit
        def copy(source, target):
            tl.store(target, tl.load(source))

        target = torch.zeros(1)
        copy[(1,)](torch.ones(1), target, waves_per_eu=2)
        assert target.item() == 1
        """,
    )
    assert project.pytest().returncode == 0

"""`kernrepro capture` on JAX jobs that fail in XLA's real compiler, or while they run."""

import json
import shutil
import signal
from pathlib import Path

import pytest

from pytest_kernrepro import vendors

heavy = pytest.mark.heavy

ROOT = Path(__file__).resolve().parents[2]
START = "import jax, jax.numpy as jnp, numpy as np\nprint(jnp.arange(3.0).sum())\n"
#: XLA's simplifier aborts on the magnitude of a complex iota, from JAX 0.4.34 on.
ABORTS = """
weights = np.array([31.5, 41.5, 59.5, 26.5], np.float32)

@jax.jit
def weigh(gain):
    return jnp.abs(jax.lax.iota(jnp.complex64, 4)) * gain * weights

weigh(np.float32(2))
"""
#: This compiles, and JAX 0.10.2 crashes when it runs on the processor.
CRASHES = """
@jax.jit
def contract(p, q, m):
    return (p * q).sum(axis=3), jnp.linalg.cholesky(m)

ones = np.ones((3, 1, 2, 2, 8, 8, 8), np.float32)
results = contract(ones, ones, np.eye(3, dtype=np.float32))
print(jnp.ones(5) + 1, results[0].sum())
"""


def capture(project, job, *options):
    done = project.kernrepro("capture", *options, "--", "python", project.write("job.py", START + job))
    listing = project.path / "captured/capture.json"
    return done, json.loads(listing.read_text()) if listing.exists() else None


def reproduced(found):
    return [each["path"] for each in found["reproducers"] if each["reproduced"]]


def test_an_abort_of_the_compiler_gives_stablehlo_without_the_jobs_constants(project):
    done, found = capture(project, ABORTS)
    assert (done.returncode, done.stdout, reproduced(found)) == (-signal.SIGABRT, "3.0\n", ["jit_weigh.py"])
    script = (project.path / "captured/jit_weigh.py").read_text()
    assert "stablehlo.iota" in script and "3.15" not in script and "jnp" not in script
    assert found["reproducers"][0]["holds"].endswith("no data")


@heavy
def test_a_crash_in_a_run_is_blamed_on_its_own_computation_and_not_on_lapack(project):
    project.matrix("""
        cpu: {vendor: cpu}
        mended: {vendor: cpu, env: {XLA_FLAGS: --xla_cpu_experimental_ynn_fusion_type=-reduce}}
    """)
    _, found = capture(project, CRASHES, "--device=cpu")
    assert reproduced(found) == ["jit_contract.py"]
    assert "@lapack_" in (project.path / "captured/jit_contract.py").read_text()
    project.kernrepro("run", "captured", "--device=cpu,mended")
    assert [result["verdict"] for result in project.results()] == ["xfail", "fixed"]


@heavy
def test_a_computation_that_calls_python_is_refused(project):
    job = "import os\njax.jit(lambda x: jax.pure_callback(lambda x: os.abort(), x, x))(jnp.ones(2)).block_until_ready()"
    _, found = capture(project, job, "--rerun")
    assert not found["reproducers"] and "calls back into the job's Python" in found["refused"][0]["reason"]


@heavy
def test_what_a_callback_runs_is_not_blamed_for_the_hang_of_its_caller(project):
    job = """
spin = jax.jit(lambda n: jax.lax.while_loop(lambda n: n != 0, lambda n: n | 1, n))

@jax.jit
def outer(n, m):  # Its product is large enough that JAX runs it in the background.
    return jax.pure_callback(lambda n: np.asarray(spin(n)), n, n + (m @ m).sum().astype(n.dtype))

print(outer(np.uint32(1), np.zeros((640, 640), np.float32)))
"""
    _, found = capture(project, job, "--timeout=8", "--rerun")
    assert not found["reproducers"] and [each["kernel"] for each in found["refused"]] == ["jit_outer"]


@heavy
def test_a_computation_whose_partitioning_calls_python_is_refused(project):
    job = """
import os
mesh = jax.sharding.Mesh(np.array(jax.devices()), "x")
values = jax.device_put(np.ones(4), jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("x")))
jax.jit(lambda x: jax.debug.inspect_array_sharding(x * 2, callback=lambda _: os.abort()) or x)(values)
"""
    project.env["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
    _, found = capture(project, job)
    assert not found["reproducers"] and "calls back into the job's Python" in found["refused"][0]["reason"]


@heavy
def test_a_hang_that_needs_the_jobs_values_gets_only_the_integers(project):
    job = """
@jax.jit
def count(step, scale):
    return jax.lax.while_loop(lambda n: n != 0, lambda n: n | step, step) * scale

for step in (0, 1):
    print(count(np.uint32(step), np.float32(3)), flush=True)
"""
    _, found = capture(project, job, "--timeout=8", "--rerun")
    assert reproduced(found) == ["jit_count.py"]
    assert [path.name for path in (project.path / "captured/_jit_count").iterdir()] == ["arg0.raw.gz"]


@heavy
@pytest.mark.skipif(vendors.present() != "nvidia", reason="it needs an NVIDIA card")
def test_a_fault_of_the_device_in_a_later_run_is_blamed_on_its_computation(project):
    job = """
from jax.experimental import pallas
from jax.experimental.pallas import triton

def gather(at, x, out):
    out[...] = x[at[...]]

@jax.jit
def lookup(at, x):
    shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return pallas.pallas_call(gather, shape, compiler_params=triton.CompilerParams())(at, x)

for stride in (1, 3_000_000):
    found = lookup(np.arange(64, dtype=np.int32) * stride, jnp.ones(64))
print((found + 1).sum())
"""
    _, found = capture(project, job, "--rerun")
    assert reproduced(found) == ["jit_lookup.py"]
    assert str(project.path) not in (project.path / "captured/jit_lookup.py").read_text()


@heavy
def test_a_sharded_computation_is_compiled_for_as_many_devices(project):
    sharded = """
mesh = jax.sharding.Mesh(np.array(jax.devices()), "x")
rows = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("x", None))  # A split iota would not abort.
weigh(jax.device_put(np.ones((2, 4), np.float32), rows))
"""
    project.env["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
    _, found = capture(project, ABORTS.replace("weigh(np.float32(2))", sharded))
    assert reproduced(found) == ["jit_weigh.py"]
    del project.env["XLA_FLAGS"]
    project.kernrepro("run", "captured", "--device=cpu")
    assert "num_partitions=2" in (project.path / "captured/jit_weigh.py").read_text()
    assert [result["verdict"] for result in project.results()] == ["xfail"]


@heavy
def test_an_error_of_the_jobs_own_gives_nothing(project):
    done, found = capture(project, "jnp.ones(3) @ jnp.ones(4)")
    assert (done.returncode, found) == (1, None)


@heavy
@pytest.mark.parametrize("stack", ["xla-jax0.4.34", "xla-jax0.10"])
def test_the_gpu_compiler_of_an_old_and_a_new_release(project, stack):
    shutil.copy(ROOT / "matrix.yaml", project.path)
    _, found = capture(project, ABORTS, f"--device={stack}")
    assert reproduced(found) == ["jit_weigh.py"]

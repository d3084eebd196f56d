# Where the reproducers run: `pytest --device=NAME`, or a tag, a glob, or several with commas.
# Every vendor (metax, ascend, nvidia, ...) is also a stack without being listed: this Python on that hardware.
version: 1
stacks:
  # Triton's interpreter, and JAX and torch on the processor.
  cpu: {vendor: cpu}

  # `nogpu`: real compilers with no device. A result says "compiles", never "correct" (docs/modes.md).
  # `packages` are installed once, in a cache. Without them a stack uses this Python's Triton.
  sm61-triton2.3: {vendor: nvidia, mode: compile, arch: 61, packages: [triton==2.3.1], tags: [nogpu]}
  sm61-triton3.0: {vendor: nvidia, mode: compile, arch: 61, packages: [triton==3.0.0], tags: [nogpu]}
  sm80: {vendor: nvidia, mode: compile, arch: 80, tags: [nogpu]}
  sm90: {vendor: nvidia, mode: compile, arch: 90, tags: [nogpu]}
  sm90-triton3.6: {vendor: nvidia, mode: compile, arch: 90, packages: [triton==3.6.0], tags: [nogpu]}
  gfx942: {vendor: amd, mode: compile, arch: gfx942, tags: [nogpu]}
  gfx942-triton3.6: {vendor: amd, mode: compile, arch: gfx942, packages: [triton==3.6.0], tags: [nogpu]}
  gfx942-triton3.8: {vendor: amd, mode: compile, arch: gfx942, packages: [triton==3.8.0], tags: [nogpu]}
  gfx1201-triton3.6: {vendor: amd, mode: compile, arch: gfx1201, packages: [triton==3.6.0], tags: [nogpu]}

  # Intel's Triton, as far as SPIR-V. With `ocloc` on PATH (Debian's intel-opencl-icd), it goes on to machine code.
  pvc-triton3.3: {vendor: intel, mode: compile, arch: pvc, packages: [triton-xpu==3.3.0b1], tags: [nogpu]}

  # XLA's GPU compiler. `large` stacks take a gigabyte or more each.
  xla-jax0.4.34:
    vendor: nvidia
    mode: compile
    arch: 80
    packages: [jax==0.4.34, jaxlib==0.4.34, jax-cuda12-plugin==0.4.34, nvidia-cuda-nvcc-cu12, nvidia-cuda-runtime-cu12, llvmlite]
    tags: [nogpu, large]
  xla-jax0.10:
    vendor: nvidia
    mode: compile
    arch: 80
    packages: [jax==0.10.2, jaxlib==0.10.2, jax-cuda12-plugin==0.10.2, nvidia-cuda-nvcc-cu12, nvidia-cuda-runtime-cu12, llvmlite]
    tags: [nogpu, large]

  # Ascend's compilers, as far as they get without CANN.
  ascend-pypto: {vendor: ascend, mode: compile, arch: Ascend910B1, packages: [pypto==0.2.0], tags: [nogpu]}
  ascend-triton: {vendor: ascend, mode: compile, arch: Ascend910B4, packages: [triton-ascend==3.2.0, pybind11], tags: [nogpu]}

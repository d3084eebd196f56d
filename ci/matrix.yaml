# The stacks that only the nightly pipelines run (docs/ci.md).
version: 1
repros: ../repros
results: ../results
stacks:
  # For a Python in which Triton and JAX have just been upgraded.
  cpu-newest: {vendor: cpu, tags: [newest]}
  sm90-newest: {vendor: nvidia, mode: compile, arch: 90, tags: [newest]}
  gfx942-newest: {vendor: amd, mode: compile, arch: gfx942, tags: [newest]}
  xla-newest:
    vendor: nvidia
    mode: compile
    arch: 80
    packages: [jax-cuda12-plugin, nvidia-cuda-nvcc-cu12, nvidia-cuda-runtime-cu12, llvmlite]
    tags: [newest]

  # Each vendor's image, on a runner that has its cards. Add `python` or `setup` where an image needs them.
  nvidia: {launcher: [./container.sh, nvidia, "${KERNREPRO_IMAGE}"]}
  amd: {launcher: [./container.sh, amd, "${KERNREPRO_IMAGE}"]}
  intel: {launcher: [./container.sh, intel, "${KERNREPRO_IMAGE}"]}
  metax: {launcher: [./container.sh, metax, "${KERNREPRO_IMAGE}"]}
  ascend: {launcher: [./container.sh, ascend, "${KERNREPRO_IMAGE}"]}
  mthreads: {launcher: [./container.sh, mthreads, "${KERNREPRO_IMAGE}"]}
  cambricon: {launcher: [./container.sh, cambricon, "${KERNREPRO_IMAGE}"]}
  iluvatar: {launcher: [./container.sh, iluvatar, "${KERNREPRO_IMAGE}"]}
  hygon: {launcher: [./container.sh, hygon, "${KERNREPRO_IMAGE}"]}
  tsingmicro: {launcher: [./container.sh, tsingmicro, "${KERNREPRO_IMAGE}"]}
  kunlunxin: {launcher: [./container.sh, kunlunxin, "${KERNREPRO_IMAGE}"]}
  sunrise: {launcher: [./container.sh, sunrise, "${KERNREPRO_IMAGE}"]}
  enflame: {launcher: [./container.sh, enflame, "${KERNREPRO_IMAGE}"]}
  thead: {launcher: [./container.sh, thead, "${KERNREPRO_IMAGE}"]}

  # A board that the runner's ~/.ssh/config calls `spacemit`.
  spacemit: {launcher: [ssh, -o, BatchMode=yes, -o, ConnectTimeout=30, spacemit]}

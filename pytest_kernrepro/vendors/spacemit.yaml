# SpacemiT (spine-triton). Kernels run on the AI cores of the RISC-V processor, on CPU tensors.
title: SpacemiT
aliases: [进迭时空]
marker: '(?i)spacemit'
looks_for: spine-triton (a Triton with the backend `spine_triton`) and its CPUDriver
torch_device: cpu
triton_driver: triton.backends.spine_triton.driver:CPUDriver
# The driver names a SpacemiT core on any machine: one whose runtime cannot tell, and one that sends kernels elsewhere.
processors: [riscv64]
signs: [spacemit-tcm-smi]
sdk: none
driver: none
support_files:
  - $LLVM_BINARY_DIR/mlir-translate
  - $LLVM_BINARY_DIR/opt
  - $LLVM_BINARY_DIR/llc
  - $SPINE_TRITON_CROSS_TOOLCHAIN/bin/clang++
  - g++
helpers: [__spine_triton_kernel_launcher.so, main.cxx]
variables: ['SPINE_*', SPACEMIT_EP_QEMU_SET_CORE_ARCH]
switches: {SPINE_TRITON_USE_REF_PIPELINE: 1}
compile:
  arch: 'spacemit-(x60|x100|x200|a60|a100|a200|a200m)'
  example: spacemit-a100
  backend: spine_triton
  target: cpu
  target_class: triton.backends.spine_triton.driver:AICPUTarget
  target_fields:
    '*': {core: 8, ai_core: 4, num_threads: 4, force_vector_interleave: 2}
    spacemit-x60: {arch_id: '0x503C'}
    spacemit-x100: {arch_id: '0x5064'}
    spacemit-x200: {arch_id: '0x50C8'}
    spacemit-a60: {arch_id: '0xA03C'}
    spacemit-a100: {arch_id: '0xA064'}
    spacemit-a200: {arch_id: '0xA0C8'}
    spacemit-a200m: {arch_id: '0xF000'}
  properties:
    '*': {warp_size: 0, total_memory: 17179869184, multi_processor_count: 8, shared_memory_per_block_optin: 1048576}
  # Left alone, it compiles for the processor that it runs on.
  env: {SPINE_TRITON_TARGET_ARCH: riscv64}
  requires: [spine-opt, llc]

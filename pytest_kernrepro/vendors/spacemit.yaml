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
support_files: [$LLVM_BINARY_DIR/mlir-translate, $LLVM_BINARY_DIR/opt, $LLVM_BINARY_DIR/llc, g++]
helpers: [__spine_triton_kernel_launcher.so, main.cxx]
variables: ['SPINE_*', SPACEMIT_EP_QEMU_SET_CORE_ARCH]
switches: {SPINE_TRITON_USE_REF_PIPELINE: 1}

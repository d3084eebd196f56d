# TsingMicro. No source for the versions of its SDK and driver is known.
title: TsingMicro
aliases: [txda, 清微, 清微智能]
torch_device: txda
extension: torch_txda
distributions: [torch-txda, txops, flagtree]
signs: [/dev/accel_drv_mgr]
masks: [TXDA_VISIBLE_DEVICES]
sdk:
  variables: [KUIPER_PATH]
  folders: [/usr/local/kuiper]
  paths: {PATH: bin, LD_LIBRARY_PATH: [lib, tsm8-profiler/lib]}
tools: [tsm_smi]
support_files: ['$LLVM_BINARY_DIR/mlir-*', $LLVM_BINARY_DIR/clang++]

# Kunlunxin. It uses a torch built for CUDA, whose calls the distribution xmlir takes over.
title: Kunlunxin
aliases: [kunlun, 昆仑芯]
marker: '^xmlir |^P800\b|(?i:kunlun)'
marker_packages: [xmlir]
looks_for: a CUDA device under a torch that has xmlir installed beside it
distributions: [xmlir, flagtree]
signs: [/dev/xpuctrl]
masks: [CUDA_VISIBLE_DEVICES]
sdk:
  variables: [XPU_HOME]
  folders: [/usr/local/xpu]
  paths: {PATH: bin, LD_LIBRARY_PATH: [/usr/local/xcudart/lib, lib]}
  file: '{sdk}/version.txt'
# Intel's tool has the same name, and no such line.
driver: {command: xpu-smi, match: 'XPU-SMI.*Driver Version:\s*(\d[\w.-]*)'}
support_files: ['$TRITON_XPU_CLANG_PATH/*']
variables: ['TRITONXPU_*', 'XMLIR_*']

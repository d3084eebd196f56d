# Cambricon (Neuware).
title: Cambricon
aliases: [mlu, 寒武纪]
marker: '^MLU\d|^torch\.mlu$'
looks_for: a device under torch_mlu
torch_device: mlu
extension: torch_mlu
signs: ['/dev/cambricon_dev[0-9]*']
masks: [MLU_VISIBLE_DEVICES]
sdk:
  variables: [NEUWARE_HOME]
  folders: [/usr/local/neuware]
  paths: {PATH: bin, LD_LIBRARY_PATH: lib64}
  file: '{sdk}/version.txt'
  match: '(\d+\.\d[\w.-]*)'
driver: {command: cnmon, match: 'Driver\s*:?\s*v?(\d[\w.]*)'}
compilers: ['{sdk}/bin/cncc', '{sdk}/bin/cnas']
support_files: ['{sdk}/bin/cnlink']
compile:
  arch: '[3-9]\d\d' # the version of the instruction set
  example: 592
  backend: mlu
  target: mlu
  label: mtp_{arch}
  properties:
    '*': {warp_size: 0, total_memory: 51539607552, cluster_num: 8, core_num_per_cluster: 4}
  libraries: [libcndrv.so, libcnrt.so]
  requires: [cnas, cnlink]
  # Triton turns these answers into options of the compiler.
  driver_answers: {is_linear_pointer: true}
  driver_methods: [launch_as_union_task]

# Moore Threads (MUSA).
title: Moore Threads
aliases: [moorethreads, musa, 摩尔线程]
marker: '^MTT |^torch\.musa$|\+musa'
looks_for: a device under torch_musa
torch_device: musa
extension: torch_musa
distributions: [torch-musa, flagtree]
signs: ['/dev/mtgpu*']
masks: [MUSA_VISIBLE_DEVICES]
sdk:
  variables: [MUSA_HOME]
  folders: [/usr/local/musa]
  paths: {PATH: bin, LD_LIBRARY_PATH: lib}
  file: '{sdk}/version.json'
  match: '(?i)"musa_toolkits?":\s*\{[^}]*?"version":\s*"(.+?)"'
driver: {command: mthreads-gmi, match: 'Driver Version\s*:\s*(\d[\w.-]*)'}
compilers: ['{sdk}/bin/mcc', '{sdk}/bin/llc']
support_files:
  - '{sdk}/bin/ld.lld'
  - '{sdk}/mtgpu/bitcode/libdevice*.bc'
  # Its Triton looks in the usual folder, whatever MUSA_HOME says, unless one of these variables names another place.
  - /usr/local/musa/bin/llc
  - /usr/local/musa/bin/ld.lld
  - /usr/local/musa/mtgpu/bitcode/libdevice*.bc
  - $MTCC_BIN_PATH/llc
  - $MTCC_BIN_PATH/ld.lld
  - $MUSA_LIBDEVICE_PATH
variables: ['MUSA_ENABLE_*', ENABLE_MUSA_MMA, MUSA_LAUNCH_BLOCKING]
compile:
  arch: '(?P<major>[2-9])(?P<minor>\d)'
  example: 31
  backend: mthreads
  target: musa
  label: mp_{arch}
  properties:
    '*': {warp_size: 32, total_memory: 51539607552}
    '2?': {warp_size: 128}
  libraries: [libmusa.so]
  requires: [llc]

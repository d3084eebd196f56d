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

# T-Head (PPU). To torch it looks like CUDA, and its SDK has an `nvidia-smi`.
title: T-Head
aliases: [ppu, 平头哥]
marker: '\+ppu|^PPU\b'
looks_for: a device under a torch built for the PPU (+ppu)
distributions: [flagtree]
signs: [/dev/alixpu_ctl]
masks: [CUDA_VISIBLE_DEVICES]
sdk:
  variables: [PPU_SDK]
  folders: [/usr/local/PPU_SDK]
  script: envsetup.sh
  file: '{sdk}/release.yaml'
  match: '^\s*version:\s*(\d[\w.-]*)'
driver: {command: ppu-smi, match: 'Driver Version:\s*(\d[\w.-]*)'}

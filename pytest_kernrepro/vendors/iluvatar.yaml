# Iluvatar (CoreX). To torch, and even to Triton, it looks like CUDA.
title: Iluvatar
aliases: [corex, 天数智芯]
marker: '(?i)corex|iluvatar|^(BI|MR)-V\d'
looks_for: a device under a torch built for CoreX (+corex or torch.corex)
attributes: [torch.corex]
distributions: [flagtree]
signs: ['/dev/iluvatar[0-9]*']
masks: [CUDA_VISIBLE_DEVICES, ILUVATAR_VISIBLE_DEVICES]
sdk:
  variables: [COREX_ROOT]
  folders: [/usr/local/corex]
  paths: {PATH: bin, LD_LIBRARY_PATH: lib64}
  folder_name: true
  command: ixsmi
  match: ['corex-(\d[\w.]*)', 'IX-ML:\s*(\d[\w.]*)']
driver: {command: ixsmi, match: 'Driver Version:\s*(\d[\w.]*)'}
compilers: ['{sdk}/bin/clang', '{sdk}/bin/llc']
support_files: ['{sdk}/nvvm/libdevice/libdevice.compute_bi*.bc', '$CUDA_HOME/nvvm/libdevice/libdevice.compute_bi*.bc']
helpers: [main.c]
compile:
  arch: '(?P<major>[78])(?P<minor>\d)'
  example: 71
  backend: iluvatar
  target: cuda
  label: capability {arch}
  properties:
    '*': {warp_size: 64, total_memory: 34359738368}
  torch_version: {cuda: '10.2', hip: null}
  requires: ['libdevice.compute_bi*.bc']
  adapters: {thread_limit: '*'}
  driver_answers: {get_cache_path: null}
  torch_attributes: {corex: true}

# Sunrise (TANG). No source for the versions of its SDK and driver is known.
title: Sunrise
aliases: [ptpu, 曦望]
torch_device: ptpu
extension: torch_ptpu
distributions: [torch-ptpu, flagtree]
signs: [/dev/ptpuctrl]
masks: [TANG_VISIBLE_DEVICES]
sdk:
  folders: [/usr/local/tangrt]
  paths: {LD_LIBRARY_PATH: targets/linux-x86_64/lib}
tools: [pt_smi]

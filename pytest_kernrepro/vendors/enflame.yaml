# Enflame (TopsRider). No source for the version of its SDK is known.
title: Enflame
aliases: [gcu, 燧原]
torch_device: gcu
extension: torch_gcu
distributions: [torch-gcu, triton-gcu, flagtree]
signs: ['/dev/gcu*']
masks: [TOPS_VISIBLE_DEVICES]
driver: {command: efsmi, match: 'Driver Ver:\s*(\d[\w.-]*)'}
variables: ['TORCH_GCU_*', 'TORCHGCU_*', ENABLE_I64_CHECK]

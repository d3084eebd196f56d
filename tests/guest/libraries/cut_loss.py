"""The loss of cut-cross-entropy 25.1.1, forward and backward, with each of its options."""

import itertools

import torch
from cut_cross_entropy import linear_cross_entropy

for dtype, softcap, shift in itertools.product((torch.float16, torch.bfloat16), (None, 30.0), (False, True)):
    hidden = torch.randn(2, 65, 96, device="cuda", dtype=dtype, requires_grad=True)
    classes = torch.randn(1001, 96, device="cuda", dtype=dtype, requires_grad=True)
    targets = torch.randint(1001, (2, 65), device="cuda")
    linear_cross_entropy(hidden, classes, targets, softcap=softcap, shift=shift).backward()

"""Attention with 8-bit keys from sageattention 1.0.6, in each of its layouts and head sizes."""

import itertools

import torch
from sageattention import sageattn, sageattn_varlen

for size, causal in itertools.product((64, 96, 128), (False, True)):
    q, k, v = torch.randn(3, 1, 4, 200, size, device="cuda", dtype=torch.float16)
    sageattn(q, k, v, is_causal=causal)
    sageattn(*(each.transpose(1, 2).bfloat16() for each in (q, k, v)), tensor_layout="NHD", is_causal=causal)

for causal in (False, True):
    q, k, v = torch.randn(3, 300, 4, 64, device="cuda", dtype=torch.float16)
    starts = torch.tensor([0, 100, 300], device="cuda", dtype=torch.int32)
    sageattn_varlen(q, k, v, starts, starts, 200, 200, is_causal=causal)

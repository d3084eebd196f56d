"""Operators from flag-gems 5.0.2, many of whose kernels it generates as it runs."""

import flag_gems as gems
import torch

x, y = torch.randn(2, 64, 96, device="cuda", dtype=torch.float16)
rows = torch.randint(64, (16,), device="cuda")
weight = torch.ones(96, device="cuda", dtype=torch.float16)

for unary in (gems.abs, gems.gelu, gems.silu, gems.tanh, gems.erf, gems.isnan, gems.sum, gems.max, gems.triu):
    unary(x)
    unary(x.float()[1:, 1:].t())
for binary in (gems.add, gems.mul, gems.true_divide, gems.floor_divide, gems.pow_tensor_tensor, gems.maximum, gems.eq):
    binary(x, y)
    binary(x, weight)
for along in (gems.softmax, gems.cumsum, gems.argmax, gems.log_softmax):
    along(x, 0)
    along(x, 1)
gems.where_self(x > 0, x, y)
gems.flip(x, [0])
gems.cat([x, y], 1)
gems.index_select(x, 0, rows)
gems.embedding(x, rows)
gems.rms_norm(x, [96], weight)
gems.layer_norm(x, [96], weight, weight)
gems.mm(x, y.t())
gems.topk(x, 4)

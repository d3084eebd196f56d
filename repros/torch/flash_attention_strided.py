# /// script
# dependencies = ["torch>=2.11"]
#
# [tool.kernrepro]
# title = "The CPU's flash attention reads a strided last axis as if it were contiguous"
# url = "https://github.com/pytorch/pytorch/pull/187503"
# requires = { vendor = "cpu" }
#
# [tool.kernrepro.cases]
# default = {}
# contiguous = { args = ["--contiguous"], role = "control" }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^mean of the values \[0\.0, 1\.0, 2\.0, 3\.0\]$'
# ///
"""scaled_dot_product_attention avoids this kernel for such inputs, but a graph that names the operator does not."""

import sys

import torch

# Every value is [0, 2, 4, 6], so any weighted mean of them is too.
values = torch.arange(8.0).repeat(1, 1, 4, 1)[..., ::2]
if "--contiguous" in sys.argv:
    values = values.contiguous()
zeros = torch.zeros(1, 1, 4, 4)

got, _ = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(zeros, zeros, values)
print("mean of the values", got[0, 0, 0].tolist())
torch.testing.assert_close(got, values)

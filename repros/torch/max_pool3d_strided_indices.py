# /// script
# dependencies = ["torch"]
#
# [tool.kernrepro]
# title = "The backward of adaptive_max_pool3d reads strided indices as if they were contiguous"
# url = "https://github.com/pytorch/pytorch/issues/197888"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [[tool.kernrepro.xfail]]
# raises = "AssertionError"
# match = '^gradients in the wrong place: [1-9]'
# ///
import os

import torch

device = os.environ.get("KERNREPRO_DEVICE", "cpu")

volume = torch.arange(128.0, device=device).reshape(1, 2, 4, 4, 4)
pooled, indices = torch.nn.functional.adaptive_max_pool3d(volume, 2, return_indices=True)
upstream = torch.arange(1.0, 17.0, device=device).reshape(pooled.shape)

# The same indices in another layout, as Inductor hands them over for a channels-last input.
strided = indices.contiguous(memory_format=torch.channels_last_3d)
got = torch.ops.aten.adaptive_max_pool3d_backward(upstream, volume, strided).cpu()

want = torch.zeros(2, 64).scatter(1, indices.cpu().reshape(2, 8), upstream.cpu().reshape(2, 8)).reshape(volume.shape)
print("gradients in the wrong place:", (got != want).sum().item())
torch.testing.assert_close(got, want)

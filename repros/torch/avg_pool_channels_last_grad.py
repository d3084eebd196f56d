# /// script
# dependencies = ["torch"]
#
# [tool.kernrepro]
# title = "avg_pool2d with padding gives a shifted gradient for a channels-last CUDA tensor"
# url = "https://github.com/pytorch/pytorch/issues/188344"
# requires = { vendor = ["cpu", "nvidia"], mode = ["interpret", "device"] }
#
# [[tool.kernrepro.xfail]]
# when = { vendor = "nvidia" }
# raises = "AssertionError"
# match = '^windows over the top row: \[1, 2, 3, 3, 3\]$'
# ///
import os

import torch

device = os.environ.get("KERNREPRO_DEVICE", "cuda")

image = torch.ones(1, 4, 5, 5, device=device).contiguous(memory_format=torch.channels_last).requires_grad_()
torch.nn.functional.avg_pool2d(image, kernel_size=3, stride=1, padding=1).sum().backward()

# Each pixel gets a ninth from every window that covers it.
windows = torch.tensor([2.0, 3.0, 3.0, 3.0, 2.0])
ninths = 9 * image.grad.cpu()
print("windows over the top row:", ninths[0, 0, 0].round().int().tolist())
torch.testing.assert_close(ninths, torch.outer(windows, windows).expand(1, 4, 5, 5))

"""Trains a small model for a step under `torch.compile`, and lists the kernels that Triton compiled.

The arguments are the model's name and the file for the list. A line has a kernel's name, its warps, its shared memory,
and a checksum of its source and of what it was specialised on.
"""

import hashlib
import re
import sys

import torch
import torch._inductor.config
import torch.nn.functional as F
from torch import nn


class Function(nn.Module):
    def __init__(self, function, *shapes):
        super().__init__()
        self.function = torch.compile(function)
        self.weights = nn.ParameterList(torch.randn(shape) for shape in shapes)

    def forward(self, x):
        return self.function(x, *self.weights)


def gated(x, scale, up, gate):
    normed = x * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6).to(x.dtype) * scale
    return F.silu(normed @ gate) * (normed @ up)


def classified(tokens, table, head):
    return F.cross_entropy(F.embedding(tokens, table).mean(1) @ head, tokens[:, 0] % 16)


def recurrent(x, weight):
    state = torch.zeros(x.shape[0], 64, device=x.device)
    for step in range(3):
        keep, new = (torch.cat([x[:, step], state], -1) @ weight).chunk(2, -1)
        state = keep.sigmoid() * state + new.tanh()
    return state


def broken(x, weight):
    hidden = (x @ weight).relu()
    torch._dynamo.graph_break()
    return hidden.cumsum(-1).logsumexp(0) if hidden.is_cuda and not hidden.is_cpu else hidden


def mixed(x, weight, scale):
    with torch.autocast("cuda", torch.bfloat16):
        return F.layer_norm(F.gelu(x @ weight), scale.shape, scale).softmax(-1)


def sorted_rows(x, weight):
    values, where = (x * weight).sort(-1)
    return (
        values * torch.tensor(0.5, device=x.device)
        + x.gather(-1, where)
        + torch.tensor([1.0, 2.0] * 32, device=x.device)
    )


def images():
    layers = nn.Conv2d(8, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 16, 3)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1))


MODELS = {
    "mlp": lambda: (nn.Sequential(nn.Linear(64, 128), nn.GELU(), nn.LayerNorm(128), nn.Linear(128, 8)), (32, 64)),
    "dropout": lambda: (nn.Sequential(nn.Linear(64, 64), nn.Dropout(0.1), nn.Tanh()), (32, 64)),
    "gated": lambda: (Function(gated, (256,), (256, 512), (256, 512)).bfloat16(), (128, 256)),
    "classified": lambda: (Function(classified, (100, 64), (64, 16)), None),
    "recurrent": lambda: (Function(recurrent, (128, 128)), (16, 3, 64)),
    "broken": lambda: (Function(broken, (64, 64)), (32, 64)),
    "mixed": lambda: (Function(mixed, (64, 256), (256,)), (4096, 64)),
    "sorted": lambda: (Function(sorted_rows, (64,)), (32, 64)),
    "images": lambda: (images(), (4, 8, 16, 16)),
    "resized": lambda: (nn.Sequential(nn.GroupNorm(2, 8), nn.SiLU(), nn.Upsample(scale_factor=2)), (4, 8, 16, 16)),
    # A card runs attention in a kernel of torch's own, so this one must say that it differs.
    "attention": lambda: (nn.TransformerEncoderLayer(64, 2, 128, dropout=0, batch_first=True), (4, 32, 64)),
}


def print_kernel(src, metadata, **rest):
    body = re.sub(r"@triton_heuristics.*?(?=def )", "", src.fn.src, flags=re.DOTALL)
    checksum = hashlib.sha256(f"{body} {src.signature} {src.constants} {src.attrs}".encode()).hexdigest()[:12]
    with open(sys.argv[2], "a") as file:
        print(metadata["name"], metadata["num_warps"], metadata["shared"], checksum, file=file)


if __name__ == "__main__":
    import triton

    triton.knobs.compilation.listener = print_kernel
    torch._inductor.config.compile_threads = 1
    model, shape = MODELS[sys.argv[1]]()
    model = model.cuda()
    x = torch.randn(shape).to("cuda", next(model.parameters()).dtype) if shape else torch.randint(100, (32, 8)).cuda()
    out = (model if isinstance(model, Function) else torch.compile(model))(x)
    out.float().sum().backward()
    assert out.is_cuda and all(weight.grad.is_cuda for weight in model.parameters())

import os

import triton
import triton.language as tl

exp = tl.exp2 if os.environ.get("TOOLBOX_BASE") == "2" else tl.exp
SCALE = tl.constexpr(2.0)
OFFSET = 3


@triton.jit
def activation(x):
    return exp(x) * SCALE

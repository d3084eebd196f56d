import triton
import triton.language as tl

from toolbox import fast


@tl.core._aggregate
class Window:
    start: tl.tensor

    @triton.constexpr_function
    def __init__(self, start):
        self.start = start

    @triton.jit
    def read(self):
        return fast.activation(tl.load(self.start))

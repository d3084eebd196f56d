"""What the interpreter cannot do is an error that says so, and never the build's failure."""

import pytest

KERNEL = """
import torch, triton, triton.language as tl

@triton.jit
def fill(p):
    tl.store(p, 1)

launched = fill[(1,)](torch.zeros(1))
"""


@pytest.mark.heavy
def test_looking_at_a_compiled_kernel_under_the_interpreter_is_an_error(project):
    project.repro("assembly", KERNEL + "launched.asm")
    project.repro("key", KERNEL + "fill.device_caches")
    project.pytest()
    told = [(each["verdict"], "Under Triton's interpreter" in each["reason"]) for each in project.results()]
    assert told == [("error", True)] * 2

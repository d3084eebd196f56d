"""No accelerator: Triton's interpreter, with torch and JAX on the processor."""

from pytest_kernrepro.vendors.base import Vendor

VENDOR = Vendor(name="cpu", title="CPU", torch_device="cpu", arch_shape=r"(?!gfx|[0-9]).*")

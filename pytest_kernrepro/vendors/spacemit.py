"""SpacemiT (spine-triton). Kernels run on the AI cores of the RISC-V processor, on CPU tensors."""

from pytest_kernrepro.vendors.base import Reading, Vendor

VENDOR = Vendor(
    name="spacemit",
    title="SpacemiT",
    marker=r"(?i)spacemit",
    looks_for="spine-triton (a Triton with the backend `spine_triton`) and its CPUDriver",
    torch_device="cpu",
    triton_driver="triton.backends.spine_triton.driver:CPUDriver",
    signs=(("spacemit-tcm-smi",),),
    variables=("SPINE_*", "SPACEMIT_EP_QEMU_SET_CORE_ARCH"),
    read=lambda facts: Reading(sdk="", driver=""),
    switches={"SPINE_TRITON_USE_REF_PIPELINE": ("1",)},
    aliases=("进迭时空",),
)

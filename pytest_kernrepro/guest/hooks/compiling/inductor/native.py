"""Builds and loads the C++ helper that lets autograd and indexing work on tensors that only name a CUDA device."""

from __future__ import annotations

import ctypes
import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import sys
import time

from ....case import giveup, notes
from ....common.files import cache_folder

#: The methods have no `override`, so that one which a release of torch lacks is merely unused.
_SOURCE = """
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
using namespace c10;

// One device with one stream, on which all work has always finished.
struct OnlyDevice : impl::NoOpDeviceGuardImpl<DeviceType::CUDA> {
  Device getDevice() const { return Device(DeviceType::CUDA, 0); }
  Device exchangeDevice(Device) const { return getDevice(); }
  Stream getStream(Device) const noexcept { return Stream(Stream::DEFAULT, getDevice()); }
  Stream getDefaultStream(Device device) const { return getStream(device); }
  Stream exchangeStream(Stream stream) const noexcept { return stream; }
  void record(void**, const Stream&, DeviceIndex, EventFlag) const {}
  void block(void*, const Stream&) const {}
};

// The answers about cuDNN decide the layout of a convolution's result, and so the kernels around it.
struct Answers : at::CUDAHooksInterface {
  void init() const {}
  bool isBuilt() const { return true; }
  bool hasPrimaryContext(DeviceIndex) const { return true; }
  bool compiledWithCuDNN() const { return true; }
  bool supportsDilatedConvolutionWithCuDNN() const { return true; }
  bool supportsDepthwiseConvolutionWithCuDNN() const { return true; }
  bool supportsBFloat16ConvolutionWithCuDNNv8() const { return true; }
  long versionCuDNN() const { return 91000; }
  long versionRuntimeCuDNN() const { return versionCuDNN(); }
  double batchnormMinEpsilonCuDNN() const { return 0; }
};
static_assert(sizeof(Answers) == sizeof(at::CUDAHooksInterface));

extern "C" void present() {
  impl::DeviceGuardImplRegistrar(DeviceType::CUDA, new OnlyDevice);
  // torch made its own object as it was imported, and keeps it for good. So ours takes that one's place in memory.
  new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) Answers;
}
"""


@functools.lru_cache(maxsize=None)
def load() -> None:
    """Load the helper, which is built once for each build of torch. Skip the case if it cannot be built."""
    torch = sys.modules["torch"]
    identity = f"{torch.__version__} {torch.version.git_version} {os.uname().machine} {_SOURCE}"
    library = os.path.join(cache_folder(), "helpers", f"cuda-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.so")
    try:
        if not os.path.exists(library):
            _build(library)
        ctypes.CDLL(library).present()
    except OSError as error:
        giveup.cannot_run(f"torch.compile needs a helper on a compile stack, which cannot be kept or loaded: {error}")


def _build(library: str) -> None:
    torch, began = sys.modules["torch"], time.monotonic()
    compiler = shutil.which(os.environ.get("CXX", "c++"))
    if not compiler:
        giveup.cannot_run("torch.compile needs a C++ compiler on a compile stack: install g++, or name one in CXX")
    home = torch.__path__[0]
    abi = f"-D_GLIBCXX_USE_CXX11_ABI={int(torch._C._GLIBCXX_USE_CXX11_ABI)}"
    command = [compiler, "-xc++", "-", "-std=c++20", "-shared", "-fPIC", "-w", abi, f"-I{home}/include"]
    command += [f"-L{home}/lib", "-lc10", "-ltorch_cpu", "-o", f"{library}.part"]
    os.makedirs(os.path.dirname(library), exist_ok=True)
    with open(f"{library}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.path.exists(library):
            built = subprocess.run(command, input=_SOURCE, capture_output=True, text=True)
            if built.returncode:
                cause = next((line for line in built.stderr.splitlines() if "error" in line), built.stderr[-200:])
                giveup.cannot_run(
                    f"the helper for torch.compile does not build with torch {torch.__version__}: {cause}"
                )
            os.replace(f"{library}.part", library)
    notes.compiled("the helper for torch.compile", time.monotonic() - began)

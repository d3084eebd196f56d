"""Finds the facts about a stack that need no device, and no import of torch, Triton or JAX."""

from __future__ import annotations

import glob
import hashlib
import os
import re
import shutil
import sys
from fnmatch import fnmatchcase
from typing import Mapping, Sequence

from .. import wire
from ..case import notes
from ..common import installed
from ..common.files import text
from ..common.secrets import is_secret, redact
from ..wire import SUPPORT, SUPPORT_LOOKED_FOR, TREES_LOOKED_FOR
from . import checkouts, patches, snapshots
from .fingerprints import fingerprints

_COMPILERS = {
    "triton": (
        "_C/libtriton*.so", "backends/*/compiler.py", "backends/*/bin/*", "backends/*/lib/*.so", "backends/*/*.so",
        "third_party/*/bin/*",
    ),
    "torch": ("lib/libtorch_cpu.so", "lib/libtorch_cuda.so", "lib/libtorch_hip.so", "lib/libtorch_xpu.so"),
    "jaxlib": ("libjax_common.so", "xla_extension.so"),
    "jax_plugins": ("*/*.so",),
    "pypto": ("lib/libtile_fwk_*.so",),
}  # fmt: skip
#: The passes that a fork keeps in a plugin, and the bitcode and runtimes that kernels are linked with.
_SUPPORT = {
    "triton": (
        "_C/*Plugin.so", "_C/*Runtime.so", "backends/*/lib/*.bc", "backends/*/lib/*.so.*", "backends/*/*/bin/*",
        "backends/*/*/lib/*.bc", "third_party/*/lib/*.bc",
    ),
}  # fmt: skip
_FRAMEWORKS = ("torch", "triton", "jax")
_NOT_COMPILERS = ("cuobjdump", "nvdisasm")


def survey(variables: Sequence[str], compilers: Sequence[str], support: Sequence[str] | None) -> wire.Survey:
    """Survey the stack, and note a snapshot of the files that the answer rests on, taken before they are read.

    `variables` are globs for names. `compilers` and their `support` files are globs for paths, or programs on PATH.
    `support` is None on a stack that links no kernel.
    """
    snapshot = snapshots.take(checkouts.search_path(), ())
    distributions = installed.distributions()
    names = [name for name in os.environ if any(fnmatchcase(name, v) for v in variables) and not is_secret(name)]
    env = {name: redact(os.environ[name], os.environ) for name in names}
    named = [path for path in env.values() if os.path.isabs(path) and os.access(path, os.X_OK)]  # TRITON_PTXAS_PATH
    programs = [*_in_packages(_COMPILERS), *named, *(path for c in compilers for path in _locate(c))]
    used = [] if support is None else [path for path in _support_files(support, env) if path not in programs]
    trees = checkouts.find(distributions)
    watched = snapshots.take((), [*filter(os.path.isfile, programs + used), *(tree.path for tree in trees)])
    notes.note(snapshot={**snapshot, "trees": watched["trees"]})
    sources = _source_hashes(distributions, trees)
    support_hashes = {SUPPORT + name: value for name, value in _hashes(used).items()}
    counted = {} if support is None else {SUPPORT_LOOKED_FOR: str(len(support_hashes))}
    return {
        "python": "{}.{}.{}".format(*sys.version_info),
        "packages": {name: distribution.version for name, distribution in distributions.items()},
        "provides": installed.provides(distributions),
        "compilers": {**_hashes(programs), **support_hashes, **sources},
        "modules": [name for name in _FRAMEWORKS if installed.spec(name)],
        "env": env,
        "machine": os.uname().machine,
        "processor": _processor(),
        "details": {**_details(), TREES_LOOKED_FOR: ", ".join(sources) or "none", **counted},
    }


def source_hashes() -> dict[str, str]:
    distributions = installed.distributions()
    return _source_hashes(distributions, checkouts.find(distributions))


def _source_hashes(distributions: dict[str, installed.Distribution], trees: list[checkouts.Tree]) -> dict[str, str]:
    return {**checkouts.hashes(trees), **patches.hashes(distributions, _FRAMEWORKS)}


def _support_files(globs: Sequence[str], switches: Mapping[str, str]) -> list[str]:
    named = [path for path in switches.values() if os.path.isabs(path) and path.endswith((".bc", ".so"))]
    return [*_in_packages(_SUPPORT), *named, *(path for each in globs for path in _locate(each))]


def _in_packages(globs: Mapping[str, Sequence[str]]) -> list[str]:
    return [
        path
        for package, patterns in globs.items()
        for folder in installed.folders(package)
        for pattern in patterns
        for path in glob.glob(os.path.join(glob.escape(folder), pattern))
        if os.path.basename(path) not in _NOT_COMPILERS
    ]


def _locate(compiler: str) -> list[str]:
    variable = re.match(r"\$(\w+)(.*)", compiler)
    if variable:
        place = os.environ.get(variable[1])
        return glob.glob(glob.escape(place) + variable[2]) if place else []
    return glob.glob(compiler if "/" in compiler else glob.escape(shutil.which(compiler) or ""))


def _hashes(paths: list[str]) -> dict[str, str]:
    """Return a hash for each file name. Files that share a name share one hash."""
    groups: dict[str, set[str]] = {}
    for path, value in fingerprints(filter(os.path.isfile, paths)).items():
        groups.setdefault(os.path.basename(path), set()).add(value)
    return {
        name: min(values) if len(values) == 1 else hashlib.sha256("".join(sorted(values)).encode()).hexdigest()[:16]
        for name, values in sorted(groups.items())
    }


def _processor() -> str:
    info = text("/proc/cpuinfo", 4096)
    for key in ("model name", "uarch", "Model", "cpu", "CPU part"):
        found = re.search(rf"^{key}\s*:[ \t]*(\S.*)", info, re.M)
        if found:
            return " ".join(found[1].split())
    return os.uname().machine


def _details() -> dict[str, str]:
    """Return what vendors' report forms ask about the server."""
    system = re.search(r'^PRETTY_NAME="?([^"\n]+)', text("/etc/os-release"), re.M)
    server = [text(f"/sys/class/dmi/id/{name}").strip() for name in ("sys_vendor", "product_name")]
    layers = {
        "virtual machine": re.search(r"\bhypervisor\b", text("/proc/cpuinfo", 4096)),
        "container": any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv", "/run/secrets/kubernetes.io"))),
    }
    details = {
        "os": system[1] if system else "",
        "kernel": f"{os.uname().sysname} {os.uname().release}",
        "processor": _processor(),
        "server": " ".join(server).strip(),
        "virtualisation": ", ".join(name for name, is_there in layers.items() if is_there) or "none seen",
    }
    return {name: value for name, value in details.items() if value}

"""Stands in for hardware we lack: a Python of its own with a fake torch, and fake management tools on PATH."""

import json
import sys
import textwrap
import venv

TORCH = """
import os, types

__version__ = SPEC["version"]
version = types.SimpleNamespace(**{"cuda": None, "hip": None, **SPEC["attributes"]})
nn = types.SimpleNamespace(Module=type("Module", (), {}))
globals().update(SPEC["extra"])


class Tensor:
    def __init__(self, values, device="cpu"):
        if device.partition(":")[0] not in ("cpu", SPEC["kind"]):
            raise AssertionError("Torch not compiled with CUDA enabled")
        self.values, self.where = values, device
        self.device = types.SimpleNamespace(type=device.partition(":")[0])

    def to(self, device):
        return Tensor(self.values, device)

    def cuda(self):
        return self.to("cuda")

    def __add__(self, other):
        return Tensor([a + b for a, b in zip(self.values, other.values)], self.where)

    def sum(self):
        return Tensor([sum(self.values)], self.where)

    def item(self):
        return self.values[0]


float32 = "float32"


def arange(count, dtype=None, device="cpu"):
    return Tensor(list(range(count)), device)


def _visible():
    mask = os.environ.get(SPEC["mask"])
    return SPEC["devices"] if mask is None else [SPEC["devices"][int(i)] for i in mask.split(",") if i]


def _api(visible):
    return types.SimpleNamespace(
        is_available=lambda: bool(visible()),
        device_count=lambda: len(visible()),
        get_device_properties=lambda index: types.SimpleNamespace(**visible()[index]),
        synchronize=lambda: visible()[0],
    )


def _register():
    globals()[SPEC["kind"]] = _api(_visible)


cuda = _api(list)
if not SPEC["extension"]:
    _register()
"""


class Machine:
    """Becomes the project's only stack, named `it`."""

    def __init__(self, project):
        self.project = project
        venv.create(project.path / "env", symlinks=True)
        self.site = next((project.path / "env").glob("lib/*/site-packages"))
        self.bin = project.path / "bin"
        project.env["PATH"] = f"{self.bin}:/usr/bin:/bin"
        for name in [name for name in project.env if name.endswith(("_VISIBLE_DEVICES", "PYTHONPATH"))]:
            del project.env[name]

    def write(self, name, text):
        return self.project.write(self.site / name, text)

    def distribution(self, name, version, files=()):
        info = f"{name.replace('-', '_')}-{version}.dist-info"
        self.write(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        self.write(f"{info}/RECORD", "".join(f"{file},,\n" for file in files))

    def torch(
        self, version, devices, *, kind="cuda", mask="CUDA_VISIBLE_DEVICES", extension="", extra=(), **attributes
    ):
        devices = [
            {"name": device, "major": 8, "minor": 0} if isinstance(device, str) else device for device in devices
        ]
        spec = {"version": version, "devices": devices, "kind": kind, "mask": mask, "extension": extension}
        self.write("torch/__init__.py", f"SPEC = {dict(spec, extra=dict(extra), attributes=attributes)!r}\n{TORCH}")
        self.distribution("torch", version)
        if extension:
            self.write(f"{extension}/__init__.py", "import torch\ntorch._register()\n")

    def tool(self, name, outputs):
        """`outputs` maps the start of the arguments to what is printed."""
        branches = "".join(f"'{start}'*) cat <<'END'\n{text}\nEND\n;;\n" for start, text in outputs.items())
        self.program(name, f'case "$*" in\n{branches}esac')

    def program(self, name, body):
        self.project.write(self.bin / name, "").write_text(f"#!/bin/sh\n{textwrap.dedent(body)}\n")
        (self.bin / name).chmod(0o755)

    def stack(self, vendor, *, real_packages=False, **keys):
        """With `real_packages`, the fakes lie over this Python's own Triton and JAX."""
        if real_packages:
            keys.update(python=sys.executable, env={"PYTHONPATH": str(self.site), **keys.get("env", {})})
        keys = {"vendor": vendor, "python": str(self.project.path / "env/bin/python"), **keys}
        self.project.matrix(f"it: {json.dumps(keys)}")

    def doctor(self, vendor, env=None, **keys):
        self.stack(vendor, **keys)
        done = self.project.kernrepro("doctor", "--json", "--device=it", env=env)
        (report,) = json.loads(done.stdout)
        assert done.returncode == (0 if report["ok"] else 1)
        return report

"""A toy compiler, `acmecc`, in releases that a real stack can hold."""

import json
import venv

BROKEN = "def fuse():\n    raise RuntimeError('cannot fuse')\n"
SOUND = "def fuse():\n    return 'fused'\n"
HEADER = 'dependencies = ["acmecc"]\n[[tool.kernrepro.xfail]]\nraises = "RuntimeError"\nmatch = "cannot fuse"'
SCRIPT = "import acmecc\nacmecc.fuse()\n"
#: Source of a function that replaces the release in a folder as pip would. With no version it uninstalls.
INSTALL = """
def install(site, version, body=""):
    import pathlib, shutil
    for old in pathlib.Path(site).glob("acmecc*"):
        shutil.rmtree(old)
    files = {
        "acmecc/__init__.py": "from acmecc.passes import fuse",
        "acmecc/passes.py": body,
        f"acmecc-{version}.dist-info/METADATA": f"Metadata-Version: 2.1\\nName: acmecc\\nVersion: {version}\\n",
    }
    for name, text in files.items() if version else ():
        pathlib.Path(site, name).parent.mkdir(parents=True, exist_ok=True)
        pathlib.Path(site, name).write_text(text)
"""


def install(site, version, body=""):
    exec(f"{INSTALL}\ninstall({str(site)!r}, {version!r}, {body!r})", {})


def bare_stack(project, *folders, **keys):
    """Make `cpu` a Python with no packages and these folders on PYTHONPATH. Return its `site-packages`."""
    venv.create(project.path / "bare", symlinks=True)
    env = {"PYTHONPATH": ":".join(str(project.path / name) for name in folders), "PYTHONDONTWRITEBYTECODE": "1"}
    stack = {"vendor": "cpu", "python": f"{project.path}/bare/bin/python", "env": env, **keys}
    project.matrix(f"cpu: {json.dumps(stack)}")
    return next(project.path.glob("bare/lib/*/site-packages"))

# /// script
# dependencies = ["kernlib"]
#
# [tool.kernrepro]
# title = "kernlib cannot fuse"
# url = "https://example.org/issues/1"
#
# [tool.kernrepro.cases]
# fused = {}
# eager = { args = ["--eager"], role = "workaround" }
#
# [[tool.kernrepro.xfail]]
# raises = "RuntimeError"
# match = "cannot fuse"
# fixed = { vendor = "cpu", mode = "interpret", kernlib = ">=2.0" }
# ///
import sys

import kernlib

if "--eager" not in sys.argv and kernlib.BROKEN:
    raise RuntimeError(f"cannot fuse {object()}")

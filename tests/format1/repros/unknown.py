# /// script
# [tool.kernrepro.cases]
# fails = {}
# changes = {}
# errs = { args = ["import"] }
#
# [[tool.kernrepro.xfail]]
# cases = ["changes"]
# raises = "KeyError"
# match = "no layout for this tile"
# ///
import importlib
import sys

if "import" in sys.argv:
    importlib.import_module("no_such_module")
raise ValueError("结果不对")

# /// script
# requires-python = ">=3.8"
#
# [tool.kernrepro]
# title = "Every way to end"
# timeout = 60
# requires = { mode = ["device", "interpret"], python = ">=3.8,<4" }
#
# [tool.kernrepro.cases]
# aborts = { args = ["abort"] }
# hangs = { args = ["hang"], timeout = 2 }
# exits = { env = { STATUS = "3" } }
# wavers = {}
# elsewhere = { env = { STATUS = "77" } }
# unmet = { requires = { vendor = "metax" }, dependencies = ["torch>=2"] }
# control = { role = "control" }
#
# [[tool.kernrepro.xfail]]
# cases = ["aborts"]
# signal = "SIGABRT"
# match = "ending with status"
#
# [[tool.kernrepro.xfail]]
# cases = ["hangs"]
# hang = true
# match = "ending with status"
#
# [[tool.kernrepro.xfail]]
# cases = ["exits"]
# when = { stack = "c*" }
# exit = 3
# match = ['^ending with', 'status \d+']
# fixed = [{ sdk = ">=3.8", driver = ">=3" }, { arch = ">=80", device = "*C500*" }]
#
# [[tool.kernrepro.xfail]]
# cases = ["wavers"]
# exit = 4
# match = "ending with status"
# flaky = true
# ///
import os
import sys
import time

from _status import STATUS

print("ending with status", STATUS, flush=True)
if "abort" in sys.argv:
    os.abort()
if "hang" in sys.argv:
    time.sleep(600)
sys.exit(STATUS)

"""Holds the code that runs under a stack's own Python, perhaps on another machine.

It is sent as source, so it uses Python 3.8's syntax and standard library, and imports its own
modules relatively. Vendor packages are reached through `importlib` or `imports.after`.

A *hook* is a module with `install(settings)`, which is called in a case's process before the script is compiled.
It may also have these functions:

- `compile_script(source, filename)` returns the code object to run in place of the script's own.
- `before_script()` is called once every hook is installed.
- `run_script(run, compile_script)` runs the script, or something else in its place.
- `collect(settings)` is called in the agent after a failure, and returns text to add to the log.
"""

import os

#: The folder of the guest's source, with a final separator. Frames in it are ours, and not the script's.
FOLDER = os.path.join(os.path.dirname(__file__), "")

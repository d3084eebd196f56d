"""The code that runs under a stack's own Python, perhaps on another machine.

It is sent as source, so it uses Python 3.8's syntax and standard library, and imports its own
modules relatively. Vendor packages are reached through `importlib` or `imports.after`.

A *hook* is a module of this package with `install(settings)`. It is called in a case's process just
before the script runs. A hook may also have `compile_script(source, filename)`, which returns the
code object to run in place of the script's own.
"""

import os

#: The folder of the guest's source, with a final separator. Frames in it are ours, and not the script's.
FOLDER = os.path.join(os.path.dirname(__file__), "")

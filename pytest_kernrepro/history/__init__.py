"""Keeps the results folder. `writer` adds a run to it, and `folder.load` reads it for the queries."""

#: The version of the result files. It rises only when an older reader would get a newer file wrong.
FORMAT = 1

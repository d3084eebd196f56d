"""Finds out whether a clean run reached the bug's trigger, and whether it lost a failure on the way.

`outline` reads a script, `places` finds in it where a failure shows, and `past` looks up where the case last failed.
From these `plan` says what the guest must watch, and `doubts` says what the guest's notes mean.
"""

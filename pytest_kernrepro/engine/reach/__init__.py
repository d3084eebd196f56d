"""Finds out whether a clean run reached the bug's trigger, and whether it lost a failure on the way.

`outline` and `influence` read a script. `places` finds in it where a failure shows, `handlers` where one may be caught,
and `past` looks up where the case last failed. From these `plan` says what the guest must watch, and `doubts`
says what the guest's notes mean.
"""

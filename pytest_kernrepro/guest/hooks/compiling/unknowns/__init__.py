"""Lets a script go on with values that no kernel computed, and keeps track of what those guesses decide.

Fix wrong verdicts here, but add no new idiom: a script that needs one gets `error`, with a remedy.
"""

"""Runs a user's command with our hooks in each of its Python processes.

The host uses this itself for a command on its own machine, so that the command keeps the terminal. Behind a launcher
the agent does.
"""

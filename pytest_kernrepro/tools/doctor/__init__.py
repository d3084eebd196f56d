"""Examines a stack, and writes what it found into a file that can be sent to us."""

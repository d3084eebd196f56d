"""Turns the kernel that made a job fail into a reproducer that stands alone."""

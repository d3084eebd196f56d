"""Keeps warm parents, and runs each case in a fork of one."""

"""Writes a bug report: the post, and the files to attach to it."""

"""Reads and writes text files as people save them."""

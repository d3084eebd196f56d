"""Checks headers and the matrix without running anything, for `kernrepro lint`."""

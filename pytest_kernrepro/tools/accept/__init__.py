"""Proposes edits to headers from recorded results, for `kernrepro accept`."""

"""Holds the changes that the host can ask for in a case's process."""

"""Holds what hooks build on in a case's process."""

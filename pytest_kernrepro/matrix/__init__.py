"""Reads `matrix.yaml`, and selects stacks from it."""

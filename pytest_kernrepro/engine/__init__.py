"""Runs cases on stacks, and confirms their results. pytest and every command use it."""

"""Holds what several test files share. No test imports another test, or `conftest`."""

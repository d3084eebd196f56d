"""Holds the hooks for tests: `one_test` runs a test of a test file, and `own_tests` watches a script run its own."""

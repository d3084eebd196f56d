"""Holds the hooks for tests: `one_test` runs the tests of test files, and `own_tests` watches a script run its own."""

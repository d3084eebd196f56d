"""Hooks for tests. `runner` runs one test of a test file, and `own_run` watches a script that runs its own."""

#: The folder, in a case's working folder, that holds the project's files behind a launcher.
SENT_FOLDER = "_project"
#: Starts the line of the log which says that the test's own `xfail` covers its failure.
EXPECTED_FAILURE = "kernrepro: the test expects to fail."

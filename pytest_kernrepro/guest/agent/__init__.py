"""Serves the host's requests, and watches over the processes of cases."""

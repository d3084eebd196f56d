"""Answers the host's questions about a stack."""

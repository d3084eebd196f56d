"""Narrows a bug down to a release (`bisect`), a setting (`sweep`) or a smaller script (`reduce`)."""

"""Holds the pure decisions: verdicts, conditions, signatures and versions. Nothing here has an effect."""

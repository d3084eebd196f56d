"""Holds the code that several parts of the guest share. The host may import it too."""

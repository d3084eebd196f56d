"""Run reproducers of compiler and kernel bugs across vendors' stacks."""

__version__ = "0.1.0"

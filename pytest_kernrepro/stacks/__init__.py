"""Stacks: the matrix that names them, and the engine that runs cases on them."""

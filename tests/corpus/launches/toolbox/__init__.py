"""A small library of kernels, with the habits that make one hard to copy out."""

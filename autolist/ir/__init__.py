"""Traced programs and loops. Knows nothing of Python objects."""

"""Rows of `normal(...)`, and what they share with `linear`."""

"""Tells the host about the package's tests and benchmark tables."""

"""Finds the cause of an error, and the package's own line."""

"""A module for each command's work."""

"""A module for each stage. It has `run`, which does the work, and `describe`, which says what that would be."""

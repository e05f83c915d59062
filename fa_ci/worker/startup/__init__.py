"""Gets the worker into every Python process of a run."""

"""Scripts that make and inspect a Python environment. They need only the standard library."""

"""Other people's benchmark output as records. A parser raises `ValueError` for what it cannot make sense of."""

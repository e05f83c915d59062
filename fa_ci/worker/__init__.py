"""Runs beside the package under test, as source. It needs only torch, Triton, numpy and pytest."""

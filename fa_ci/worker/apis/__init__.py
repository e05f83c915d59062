"""Calling conventions. The conformance suite and the microbenchmark say what to compute, and an adapter calls it."""

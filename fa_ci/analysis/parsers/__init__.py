"""Reads what other people's benchmarks and test runners put out."""

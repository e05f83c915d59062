"""Keeps a program going while its kernels are only compiled, and so write no values."""

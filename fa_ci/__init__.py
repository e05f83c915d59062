"""Builds and validates attention kernels per platform, with or without a GPU."""

__version__ = "0.1.0"

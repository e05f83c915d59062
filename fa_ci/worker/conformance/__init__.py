"""Judges an implementation of flash-attn's interface, or of PyTorch's SDPA, against a reference in fp64."""

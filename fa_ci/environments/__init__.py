"""Python environments: their layers, what is installed in them, and the pinned Triton."""

"""Times a package beside PyTorch's own attention back ends."""

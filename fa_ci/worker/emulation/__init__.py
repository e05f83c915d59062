"""What stands in for a GPU: the torch side, and Triton's interpreter with its corrections."""

"""What stands in for a GPU: the torch side, Triton's launches, and the sanitizer around both."""

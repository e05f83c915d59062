"""What strings stages and runs together."""

"""What crosses between the host and the worker. Standard library only."""

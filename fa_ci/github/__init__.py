"""GitHub: the runner's files and commands, and the REST API."""

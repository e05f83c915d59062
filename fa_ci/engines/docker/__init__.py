"""The Docker engine. Only this package imports the `docker` SDK."""

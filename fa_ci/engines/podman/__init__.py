"""The Podman engine. It uses the command line, because the Docker socket of Podman drops a request for a GPU."""

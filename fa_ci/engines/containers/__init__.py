"""What Docker and Podman share: images built from the Dockerfiles, and one container for each session."""

"""Where commands run: Docker or the host, with their images, Triton pins and caches."""

"""A package's source as files on this machine, from a folder, git or a package index."""

"""Everything that people and other programs read, rendered from a result alone."""

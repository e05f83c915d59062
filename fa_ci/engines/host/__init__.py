"""The host engine, which needs no daemon."""

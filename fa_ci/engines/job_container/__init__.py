"""The engine of a workflow job that is itself in the platform's image."""

"""What fa-ci keeps on disk: the cache, result folders, plans and the history."""

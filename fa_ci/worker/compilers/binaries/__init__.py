"""Reads what compiled extensions hold, with no GPU. It imports neither torch nor the package."""

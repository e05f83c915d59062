"""A module per stage, and what they share."""

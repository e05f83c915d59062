"""Judgements on results. Pure."""

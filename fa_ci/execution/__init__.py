"""Runs commands: their sessions, logs, deadlines and retries."""

"""Turns others' spans and logs into records."""

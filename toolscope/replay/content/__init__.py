"""Replays the logs themselves, with their text in memory. Only the `replay` command may import this."""

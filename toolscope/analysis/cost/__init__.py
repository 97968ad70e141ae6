"""Prices tokens, and finds where the cache was missed."""

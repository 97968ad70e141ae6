"""Prices recorded runs again under a policy."""

"""Moves spooled records into a database of either engine, and keeps their analysis current."""

"""Lays a task's analysis out as the rows that the store keeps."""

"""Appends spooled records to a database of either engine, and analyses their tasks when they are due."""

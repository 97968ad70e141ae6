"""The local store: a folder with a spool and a DuckDB file."""

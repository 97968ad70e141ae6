"""The DuckDB schema, as numbered steps. A store's format version is the number of steps applied to it.

A released step is never edited: a change is a new file.
"""

from importlib.resources import files


def steps() -> list[str]:
    scripts = (entry for entry in files(__name__).iterdir() if entry.name.endswith(".sql"))
    return [script.read_text("utf-8") for script in sorted(scripts, key=lambda entry: entry.name)]

"""Runs the speed benchmarks and prints Markdown tables: `run.py [agent] [store] [logs] [ingest] [commands]`."""

import importlib
import sys
import tempfile
from pathlib import Path

PARTS = ("agent", "store", "logs", "ingest", "commands")


def table(part, folder):
    """A part has `figures`, which are ratios with targets, or a `table` of its own."""
    module = importlib.import_module(f"bench_{part}")
    if hasattr(module, "table"):
        yield from module.table(folder)
        return
    yield "| what | measured | target | met | behind the ratio |\n|---|--:|---|---|---|"
    for figure in module.figures(folder):
        yield figure.row()


if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        print(f"\n## {part}\n")
        with tempfile.TemporaryDirectory() as folder:
            for line in table(part, Path(folder)):
                print(line, flush=True)

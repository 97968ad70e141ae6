"""Runs the speed benchmarks and prints a Markdown table: `run.py [agent] [store] [logs] [ingest]`."""

import importlib
import sys
import tempfile
from pathlib import Path

PARTS = ("agent", "store", "logs", "ingest")

if __name__ == "__main__":
    print("| what | measured | target | met | behind the ratio |\n|---|--:|---|---|---|")
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            for figure in importlib.import_module(f"bench_{part}").figures(Path(folder)):
                print(figure.row(), flush=True)

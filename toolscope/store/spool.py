"""The spool: a folder of batches that wait for a fold.

A batch is written under a temporary name and then renamed, so writers need no lock and a fold never sees
half of one.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from toolscope.errors import warn_once
from toolscope.records import Record
from toolscope.store.codec import from_lines, to_lines

# A later format takes another suffix, so that this release leaves its batches alone.
_SUFFIX = ".v1.jsonl"
_ABANDONED_SECONDS = 3600
# What one transaction takes in, which bounds a fold's memory.
_FOLD_BYTES = 12_000_000


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def append(self, records: Sequence[Record], *, durable: bool) -> int:
        """Write one batch, and return its size in bytes."""
        data = to_lines(records)
        name = f"{time.time_ns():020d}-{os.getpid()}-{os.urandom(4).hex()}"
        draft = self.folder / f"{name}.tmp"
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with open(draft, "wb") as file:
                file.write(data)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(draft, self.folder / f"{name}{_SUFFIX}")
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()
            raise
        if durable and os.name == "posix":
            folder = os.open(self.folder, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        return len(data)

    def batches(self) -> list[Path]:
        return sorted(self.folder.glob(f"*{_SUFFIX}"))

    def drain(self, batches: Sequence[Path]) -> Iterator[list[Record]]:
        """Yield the batches' records in portions. A portion's files go once the caller asks for the next."""
        records: list[Record] = []
        taken: list[Path] = []
        size = 0
        for path in batches:
            data = path.read_bytes()
            sound, damaged = from_lines(data)
            if damaged:
                self._set_aside(path, damaged)
            records += sound
            taken.append(path)
            size += len(data)
            if size >= _FOLD_BYTES or path is batches[-1]:
                yield records
                for folded in taken:
                    folded.unlink(missing_ok=True)
                records, taken, size = [], [], 0
        self._remove_abandoned()

    def _set_aside(self, path: Path, lines: list[bytes]) -> None:
        kept = self.folder.parent / "damaged" / path.name
        kept.parent.mkdir(exist_ok=True)
        kept.write_bytes(b"\n".join(lines) + b"\n")
        warn_once("damaged", f"some spooled lines are not records, and were set aside in {kept.parent}.")

    def _remove_abandoned(self) -> None:
        for draft in self.folder.glob("*.tmp"):
            with contextlib.suppress(OSError):
                if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                    draft.unlink()

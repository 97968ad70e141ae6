"""The spool: a folder of batches that wait for a fold.

A batch is written under a temporary name and then renamed, so writers need no lock and a fold never sees
half of one.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timezone
from itertools import islice
from pathlib import Path

from toolscope.errors import warn_once
from toolscope.records import Record
from toolscope.store.codec import from_lines, to_lines
from toolscope.store.interface import Damage
from toolscope.store.portions import in_portions

_ABANDONED_SECONDS = 3600
# What one transaction takes in, which bounds a fold's memory.
_FOLD_BYTES = 12_000_000


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder, self._damaged = folder, folder.with_name("damaged")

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
            os.replace(draft, self.folder / f"{name}.{len(records)}-records.jsonl")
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
        return sorted(self.folder.glob("*.jsonl"))

    def drain(
        self,
        batches: Sequence[Path],
        fold: Callable[[list[Record]], list[Record]],
        portions: int | None = None,
    ) -> None:
        """Fold the batches in portions, removing each afterwards. `fold` returns the records that it refuses."""
        for paths in islice(_portions(batches), portions):
            records: list[Record] = []
            for path in paths:
                sound, damaged = from_lines(path.read_bytes())
                if lost := max(len(damaged), _stated(path, "records") - len(sound)):
                    self._set_aside(path.name, b"".join(line + b"\n" for line in damaged), lost)
                records += sound
            if refused := fold(records):
                self._set_aside(f"{paths[-1].name}.refused", to_lines(refused), len(refused))
            for path in paths:
                path.unlink(missing_ok=True)
        self._remove_abandoned()

    def peek(self) -> list[Record]:
        """The records of the first portion, which stays where it is."""
        paths = next(_portions(self.batches()), [])
        return [record for path in paths for record in from_lines(path.read_bytes())[0]]

    def damage(self) -> Damage:
        lost = sum(_stated(path, "lost") for path in self._damaged.glob("*"))
        return Damage(lost, f"the store's folder `{self._damaged.name}`")

    def forget_damage(self, before: datetime) -> None:
        for path in self._damaged.glob("*"):
            if path.stat().st_mtime < before.replace(tzinfo=timezone.utc).timestamp():
                path.unlink()

    def _set_aside(self, name: str, data: bytes, records: int) -> None:
        self._damaged.mkdir(exist_ok=True)
        (self._damaged / f"{name}.{records}-lost").write_bytes(data)
        warn_once("damaged", f"some spooled records are damaged, and were set aside in {self._damaged}.")

    def _remove_abandoned(self) -> None:
        for draft in self.folder.glob("*.tmp"):
            with contextlib.suppress(OSError):
                if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                    draft.unlink()


def _portions(batches: Sequence[Path]) -> Iterator[list[Path]]:
    return in_portions(batches, lambda path: path.stat().st_size, _FOLD_BYTES)


def _stated(path: Path, what: str) -> int:
    """A count in a file's name, where it outlives the loss of the content. No batch is written empty."""
    match = re.search(rf"\.(\d+)-{what}\b", path.name)
    return int(match[1]) if match else 1

"""What an import adds to each record: where it came from, its labels, and what measured it."""

from __future__ import annotations

import functools
import time
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from toolscope.measure import Measurer, digest, identity_hash
from toolscope.records import Labels, Record, ToolCall
from toolscope.sources.files import Source


class Stamp(NamedTuple):
    labels: Labels
    measured_with: int
    imported_at: int

    @classmethod
    def now(cls, measurer: Measurer, labels: Labels) -> Stamp:
        settings = measurer.settings
        operations = sorted((tool, own.operation) for tool, own in settings.tools.items() if own.operation)
        measuring = (
            (_code_hash(), settings.names, settings.labels, settings.notices, settings.preview_chars),
            (settings.operations, operations, settings.encoding, measurer.text("a").basis),
            digest("a"),  # it changes with the hash key
        )
        return cls(labels, identity_hash(repr(measuring)), time.time_ns())

    def on(self, record: Record, source: Source) -> Record:
        added: dict[str, Any] = {"measured_with": self.measured_with, "imported_at": self.imported_at}
        if self.labels:
            added["labels"] = tuple(sorted(dict((*record.labels, *self.labels)).items()))
        if isinstance(record, ToolCall):
            added["source"] = record.source or source.place
        return replace(record, **added)


@functools.cache
def _code_hash() -> int:
    """An install from git keeps its version number while the code changes, so the code itself is hashed."""
    package = Path(__file__).parents[2]
    files = sorted(file for name in ("measure", "sources") for file in (package / name).rglob("*.py"))
    return identity_hash(b"".join(file.read_bytes() for file in files))

"""What a reader of a log format is."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Protocol

from toolscope.records import Record
from toolscope.sources.source import Source


class Reader(Protocol):
    """A reader may also have any of these:

    - `ROWS = True`, when the log has a row on each line. An array of such rows is then read as they are.
    - `STATES_USAGE = False`, when it is no surprise that a file has no token counts.
    - `side_files(paths)`: those of an import's files that it reads with another, or that repeat another.
    - `MAGIC` and `unpack(source)`: the first bytes of a binary file, and the JSON values that it holds.
    - `usual_paths()`: where the harness keeps its logs, for `toolscope import --from`.
    """

    @property
    def NAME(self) -> str: ...

    def recognises(self, value: Any) -> bool:
        """Whether a file with this JSON value among its first is of this format."""

    def read(self, values: Iterator[Any], source: Source) -> Iterator[Record]:
        """The records of a file, given all its JSON values: one for each line, or the whole document."""

"""What a reader of a log format is written with. docs/readers.md has a worked example.

A reader is a module that fits `Reader`. Another package registers one under the entry-point group
`toolscope.readers`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Protocol

from toolscope.lookup import lookup
from toolscope.measure.usage import Usage, read_usage
from toolscope.records import Record
from toolscope.sources.files import Source, UnknownRole, UnreadableFile, folder_from
from toolscope.sources.log_values import run_name, text_of, usage_of
from toolscope.sources.messages import MessageText, ToolRequest, ToolResult, parts_of
from toolscope.sources.outcomes import outcome_of
from toolscope.sources.transcript import Mark, Transcript
from toolscope.times import nanoseconds

__all__ = [
    "Mark",
    "MessageText",
    "Reader",
    "Record",
    "Source",
    "ToolRequest",
    "ToolResult",
    "Transcript",
    "UnknownRole",
    "UnreadableFile",
    "Usage",
    "folder_from",
    "lookup",
    "nanoseconds",
    "outcome_of",
    "parts_of",
    "read_usage",
    "run_name",
    "text_of",
    "usage_of",
]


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

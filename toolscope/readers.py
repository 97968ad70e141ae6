"""What a reader of a log format is written with. docs/development.md has a worked example.

A reader is a module that fits `Reader`. Another package registers one under the entry-point group
`toolscope.readers`.
"""

from __future__ import annotations

from toolscope.lookup import lookup
from toolscope.measure.usage import Usage, read_usage
from toolscope.records import Record
from toolscope.sources.files import UnreadableFile, folder_from
from toolscope.sources.history import Mark
from toolscope.sources.log_values import run_name, text_of, usage_of
from toolscope.sources.messages import MessageText, ToolRequest, ToolResult, parts_of
from toolscope.sources.outcomes import outcome_of
from toolscope.sources.reader import Reader
from toolscope.sources.source import Source, UnknownRole
from toolscope.sources.transcript import Transcript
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

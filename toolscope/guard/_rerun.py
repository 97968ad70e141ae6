"""For paging without a copy: whether a call may be made again, and whether it then gave the same rows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from toolscope.measure.exact_json import read_exactly
from toolscope.measure.names import words_in
from toolscope.measure.operations import use_of

_READING = re.compile(r"get|list|search|find|read|fetch|show|view|lookup|describe|count|history|status")
_CHANGING = re.compile(
    r"ack|add|append|apply|approve|archive|assign|book|buy|cancel|charge|claim|clear|close|commit|consume|create"
    r"|delete|deploy|dequeue|dispatch|drain|drop|edit|enqueue|import|insert|invite|kill|launch|mark|merge|migrate"
    r"|modify|move|notify|patch|pay|place|pop|post|process|publish|purge|push|put|receive|refund|remove|rename"
    r"|replace|reserve|reset|restart|revoke|save|sell|send|set|start|stop|submit|sync|take|transfer|trigger"
    r"|update|upload|upsert|write"
)
_CHANGING_VALUE = re.compile(
    r"\b(?:insert\s+into|delete\s+from|merge\s+into|update\s+\S+\s+set)\b"  # SQL
    r"|\A\s*mutation\b"  # GraphQL
    r"|(?:\A|-X ?)(?:post|put|patch|delete)(?:\Z|\s+(?:/|http))",  # HTTP
    re.IGNORECASE,
)


def may_change_something(tool: str, arguments: dict[str, Any]) -> bool:
    """As far as its name and arguments show. `list_refunds` reads, while `find_and_refund` does not."""
    words = words_in(tool)
    only_reads = any(map(_READING.fullmatch, words[:2])) and {"and", "or"}.isdisjoint(words)
    if any(map(_CHANGING.fullmatch, words[:1] if only_reads else words)):
        return True
    texts = (value for value in arguments.values() if isinstance(value, str))
    return any(map(_CHANGING_VALUE.search, texts)) or (
        not only_reads and use_of(arguments, tool, None, None).writes
    )


def starts_alike(before: list[str], after: list[str], count: int) -> bool:
    """Whether two lists of JSON values start with the same `count` rows, though a price or a time has moved."""
    later = dict(_fields_of(after))
    return any(
        len(set(values)) == len(values) and values[:count] == later.get(name, [])[:count]
        for name, values in _fields_of(before)
    )


def _fields_of(column: list[str]) -> Iterator[tuple[str | None, list[str]]]:
    """The whole rows, and then the values of each field. One that never repeats may stand for its row."""
    yield None, column
    rows = list(map(read_exactly, column))
    if rows and all(isinstance(row, dict) for row in rows):
        for name in rows[0]:
            yield name, [repr(row.get(name)) for row in rows]

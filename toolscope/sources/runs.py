"""Marks the records of a log whose calls may have no ids, so that its run can be told from any other.

The hashes are of the log's own values and never of what was measured, so a new release gives the same ones. Those
of content are keyed. One of the messages' lengths alone finds a run that was stored under another key.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from toolscope.measure import digest, identity_hash
from toolscope.measure.content import encode
from toolscope.records import Record
from toolscope.sources.source import Source

# What makes a message. Other fields, such as a rating, may be added to it later.
_TELLING = (
    *("role", "content", "parts", "tool_calls", "function_call", "tool_call_id", "id", "call_id", "name"),
    *("arguments", "input", "output", "usage", "timestamp", "created_at", "created"),
)


class RunMarks:
    def __init__(self, source: Source, repeat: int = 0) -> None:
        """A file that lists one run twice, word for word, lists two runs. `repeat` counts the earlier ones."""
        self._source, self._so_far, self._sizes = source, repeat, repeat
        self._records: list[Record] = []

    def add(self, logged: Any, records: Iterable[Record] = ()) -> None:
        """The next thing in the log, and the records that it gave."""
        written = encode(_plain(logged), sort_keys=True)
        self._so_far = digest(f"{self._so_far} {digest(written)}")
        self._sizes = identity_hash(f"{self._sizes} {len(written)}")
        marks = {"run_so_far": self._so_far, "run_sizes": self._sizes}
        self._records += (replace(self._source.placed(record), **marks) for record in records)

    def finish(self, ending: Iterable[Record]) -> Iterator[Record]:
        """All the records. Words after the last call make no new run."""
        run, sizes = self._so_far, self._sizes
        if self._records:
            run, sizes = self._records[-1].run_so_far, self._records[-1].run_sizes
        self._records += (replace(record, run_so_far=run, run_sizes=sizes) for record in ending)
        return (replace(record, run=run) for record in self._records)


def telling(message: dict[str, Any]) -> dict[str, Any]:
    return {name: message[name] for name in _TELLING if name in message}


def opening_marked(records: Iterable[Record], opening: Any) -> Iterable[Record]:
    """For a log whose opening has a time, and so tells its run from any other."""
    mark = digest(encode(opening, sort_keys=True))
    return (replace(record, run_so_far=mark) for record in records)


def _plain(value: Any) -> Any:
    """Without what changes when a client saves one history again: cache marks, and the blocks that bear them."""
    if isinstance(value, dict):
        kept = {name: _plain(member) for name, member in value.items() if name != "cache_control"}
        kept = {name: member for name, member in kept.items() if member not in (None, "", [])}
        return kept["text"] if kept.keys() == {"type", "text"} else kept
    if isinstance(value, list):
        members = [_plain(member) for member in value]
        return members[0] if len(members) == 1 else members
    return value

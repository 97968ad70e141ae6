"""Log formats. Each is a module with `NAME`, `recognises(value)` and `read(values, source)`.

`recognises` sees the first JSON values of a file, one at a time, and `read` sees them all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any, Protocol

from toolscope.records import Record
from toolscope.sources.files import Source, UnreadableFile, json_values, open_utf8
from toolscope.sources.logs import chat, tau2

# Some logs open with rows of bookkeeping that say nothing of their format.
_PROBE_VALUES = 200


class Format(Protocol):
    NAME: str

    def recognises(self, value: Any) -> bool: ...

    def read(self, values: Iterator[Any], source: Source) -> Iterator[Record]: ...


# The more particular formats come first.
FORMATS: tuple[Format, ...] = (tau2, chat)


def read_file(source: Source, on_progress: Callable[[int], None] | None = None) -> Iterator[Record]:
    with open_utf8(source.path, on_progress) as lines:
        values = json_values(lines, source.skipped)
        head = []
        for value in islice(values, _PROBE_VALUES):
            head.append(value)
            if found := next((known for known in FORMATS if known.recognises(value)), None):
                break
        else:
            if not head and source.skipped:
                raise UnreadableFile(source.skipped.pop())
            raise UnreadableFile(f"unknown format. Known formats: {', '.join(f.NAME for f in FORMATS)}")
        try:
            yield from found.read(chain(head, values), source)
        except (AttributeError, KeyError, IndexError, TypeError, ValueError, RecursionError) as error:
            raise UnreadableFile(f"it starts as {found.NAME}, but is malformed ({error!r})") from None

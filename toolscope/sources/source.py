"""One file while it is being imported: how far it has been read, and what there is to say of it."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from msgspec.structs import replace

from toolscope.measure import Measurer
from toolscope.records import Record, ToolCall
from toolscope.sources.files import (
    UnreadableFile,
    is_whole_value,
    json_lines,
    json_values,
    plain_name,
    read_document,
)
from toolscope.sources.signature import Signature, signature

# What reading a value of an unexpected shape raises.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError, ArithmeticError, RecursionError)

State = TypeVar("State")


class UnknownRole(ValueError):
    """A message whose role is unknown could hide a model call, so it is never passed over in silence."""

    def __init__(self, role: object) -> None:
        super().__init__(f"the message has the unknown role {str(role)[:40]!r}")


class Position(NamedTuple):
    offset: int  # in bytes
    lines: int  # how many have ended before it


@dataclass
class Source:
    """One file being imported."""

    path: Path
    measurer: Measurer
    variant: str | None = None  # as the user named it
    skipped: list[str] = field(default_factory=list)  # what was left out, and why
    line: int = 0  # where the latest value starts
    warnings: list[str] = field(default_factory=list)  # why the numbers that were read may mislead
    counts: Counter[str] = field(default_factory=Counter)  # of calls and results, to find gaps by
    # The files and folders that are read with it.
    others: dict[bytes, Signature] = field(default_factory=dict)
    format: str = ""  # its reader's name
    state: Any = None  # the reader's, from `resumable`
    position: Position | None = None  # how far its lines have been read. Reading starts here
    # Called when the reader has taken in the last row, with the bytes that were read if they were lines.
    at_end: Callable[[int | None], None] = lambda read: None
    # Hears each transcript's texts and model calls in order. Only a replay of the logs themselves has one.
    listener: Callable[[object, Any], None] | None = None

    def __post_init__(self) -> None:
        self.name = self._reading = _printable(self.path)

    @property
    def modified_at(self) -> int:
        """Stands in for the time in logs that state none."""
        return self.path.stat().st_mtime_ns // 1000 * 1000

    @property
    def stem(self) -> str:
        return Path(plain_name(self.path)).stem

    def placed(self, record: Record) -> Record:
        """A tool call gets the `FILE:LINE` of the latest value, unless it has its own."""
        if isinstance(record, ToolCall) and not record.source:
            return replace(record, source=f"{self._reading}:{self.line}")
        return record

    def values(self, lines: Iterator[bytes]) -> Iterator[Any]:
        """The JSON values in its lines, which start at `position`. It notes where each is, and where they end."""
        resumed = self.position is not None
        offset, number = self.position or Position(0, 0)
        last, is_lines = b"", resumed

        def counted() -> Iterator[bytes]:
            nonlocal offset, number, last, is_lines
            for last in lines:
                if not offset:
                    is_lines = is_whole_value(last)
                offset += len(last)
                number += 1
                yield last

        found = (
            json_lines(counted(), self.skipped, number) if resumed else json_values(counted(), self.skipped)
        )
        for self.line, value in found:
            yield value
        if is_lines and last:
            if not last.endswith(b"\n"):
                # If the last line gave no value, it is torn, and is read again once the file has grown.
                self.position = Position(offset if self.line == number else offset - len(last), number - 1)
            else:
                self.position = Position(offset, number)
            self.at_end(offset)

    def resumable(self, begin: Callable[[], State]) -> State:
        """The object in which a reader keeps all that it knows between rows, made by `begin` for a new file.

        It is saved after the last row, and given back when the file has grown, with only the new rows to read.
        So it must be fit to pickle, and must hold no text of the log. One that does is not saved.
        """
        if self.state is None:
            self.state = begin()
        return cast("State", self.state)

    def part(self, place: str = "") -> AbstractContextManager[None]:
        """Read one row or message in this block. If it is malformed, it alone is skipped, and reported."""
        return _Part(self, place)

    def skip_malformed(self, place: str = "", error: BaseException | None = None) -> None:
        reason = error if isinstance(error, UnknownRole) else "it does not have the fields of its format"
        self.skipped.append(f"{place or f'line {self.line}'}: {reason}")

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def beside(self, path: Path) -> Any:
        """The JSON document in another file of the same run. None if it is absent or, as is reported, damaged."""
        self.depends_on(path)
        try:
            return read_document(path) if path.is_file() else None
        except UnreadableFile as error:
            self.skipped.append(f"{path.name}, which belongs to it: {error}")
            return None

    def depends_on(self, path: Path) -> None:
        """Say, before reading another file or listing a folder, that a change to it is a change to this log."""
        self.others.setdefault(os.fsencode(os.path.abspath(path)), signature(path))

    def move_to(self, path: Path) -> None:
        """Say that the next records come from another file of the same run."""
        self._reading, self.line = _printable(path), 1


@dataclass(slots=True)
class _Part:
    source: Source
    place: str

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if malformed := isinstance(error, MALFORMED):
            self.source.skip_malformed(self.place, error)
        return malformed


def _printable(path: Path) -> str:
    return str(path.resolve()).encode(errors="backslashreplace").decode()

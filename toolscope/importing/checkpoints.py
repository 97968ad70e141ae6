"""Saves a reader's state after a file's last row, so that the file can be taken up there when it has grown.

Loading a pickle can run code, so checkpoints lie in the user's own state folder and never in a store, which may
come from somebody else. They are only a cache: without one, the file is read from its start.
"""

from __future__ import annotations

import io
import os
import pickle
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, cast

import msgspec

from toolscope.measure import Content, identity_hash
from toolscope.measure.names import MARK
from toolscope.measure.secret import state
from toolscope.records import Arguments
from toolscope.sources.files import TORN, Position, Source
from toolscope.sources.marks import Mark
from toolscope.sources.messages import MessageText, ToolRequest, ToolResult
from toolscope.sources.signature import Signature

_LONGEST_NAME = 400
_KEPT_SECONDS = 30 * 24 * 3600


class Checkpoint(NamedTuple):
    """A `Source` as it stood after its last row."""

    state: bytes
    format: str
    position: Position | None
    skipped: list[str]
    warnings: list[str]
    requested: int
    counts: Counter[str]
    others: dict[bytes, Signature]

    @classmethod
    def of(cls, source: Source) -> Checkpoint | None:
        """None if the reader keeps no state, or one that holds text of the log or cannot be pickled."""
        if source.state is None:
            return None
        try:
            _Pickler(data := io.BytesIO(), source).dump(source.state)
        except (pickle.PicklingError, TypeError, AttributeError, ValueError, OverflowError, RecursionError):
            return None
        skipped = [reason for reason in source.skipped if not reason.endswith(TORN)]  # it is read again
        progress = (skipped, [*source.warnings], source.requested, source.counts, source.others)
        return cls(data.getvalue(), source.format, source.position, *progress)

    def restore(self, source: Source) -> None:
        source.state = _Unpickler(io.BytesIO(self.state), source).load()
        source.format, source.position = self.format, self.position
        if self.position:
            source.skipped, source.warnings, source.others = self.skipped, self.warnings, self.others
            source.requested, source.counts = self.requested, self.counts


def save(name: bytes, checkpoint: Checkpoint) -> int:
    """Returns the hash by which to load it, or 0 if it could not be kept."""
    if path := _path(name):
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, exist_ok=True)
            handle, draft = tempfile.mkstemp(dir=path.parent)
            with open(handle, "wb") as file:
                file.write(data := pickle.dumps(checkpoint))
            os.replace(draft, path)
            return identity_hash(data)
    return 0


def load(name: bytes, saved: int) -> Checkpoint | None:
    if saved and (path := _path(name)):
        with suppress(OSError):
            if identity_hash(data := path.read_bytes()) == saved:
                return cast("Checkpoint", pickle.loads(data))
    return None


def remove_old() -> None:
    if path := _path(b""):
        with suppress(OSError):
            for entry in os.scandir(path.parent):
                if entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    os.unlink(entry)


def _path(name: bytes) -> Path | None:
    folder = state().folder
    return folder and folder / "checkpoints" / f"{identity_hash(name):016x}"


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, source: Source) -> None:
        super().__init__(file)
        self._shared = {id(source): "source", id(source.measurer): "measurer"}
        self._marks: set[int] = set()

    def persistent_id(self, value: Any) -> str | None:
        kind = type(value)
        is_text = (kind is str and len(value) > _LONGEST_NAME) or (kind is dict and "type" in value)
        if is_text or kind in (Content, MessageText, ToolRequest, ToolResult):
            raise pickle.PicklingError("a part of the log")
        return self._shared.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Arguments) and MARK in value.operation:
            raise pickle.PicklingError("a name that only this process can spell")
        if isinstance(value, msgspec.Struct) and type(value).__module__ == Arguments.__module__:
            return _decoded, (type(value), msgspec.msgpack.encode(value))  # far quicker than field by field
        if isinstance(value, Mark) and id(value) not in self._marks:
            # Marks form a chain too long to follow by recursion, so the earlier ones are written first.
            chain = [value]
            while chain[-1].earlier is not None and id(chain[-1].earlier) not in self._marks:
                chain.append(chain[-1].earlier)
            self._marks.update(map(id, chain))
            return _mark, (chain[:0:-1], *value)
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, source: Source) -> None:
        super().__init__(file)
        self._source = source

    def persistent_load(self, name: str) -> Any:
        return self._source if name == "source" else self._source.measurer


def _decoded(kind: type, data: bytes) -> Any:
    return msgspec.msgpack.decode(data, type=kind)


def _mark(earlier: list[Mark], *fields: Any) -> Mark:
    return Mark(*fields)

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
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from toolscope.measure import Content, identity_hash
from toolscope.measure.names import MARK
from toolscope.measure.secret import state
from toolscope.records import ToolCall
from toolscope.sources.files import TORN
from toolscope.sources.messages import MessageText, ToolRequest, ToolResult
from toolscope.sources.source import Position, Source

_LONGEST_NAME = 400
_KEPT_SECONDS = 30 * 24 * 3600


def of(source: Source) -> bytes | None:
    """None if the reader keeps no state, or one that holds text of the log or cannot be pickled."""
    if source.state is None:
        return None
    fields = {name: getattr(source, name) for name in ("state", "format", "position")}
    if source.position:
        fields |= {name: getattr(source, name) for name in ("warnings", "counts", "others")}
        fields["skipped"] = [reason for reason in source.skipped if not reason.endswith(TORN)]  # read again
    try:
        _Pickler(data := io.BytesIO(), source).dump(fields)
    except (pickle.PicklingError, TypeError, AttributeError, ValueError, OverflowError, RecursionError):
        return None
    return data.getvalue()


def save(name: bytes, checkpoint: bytes) -> int:
    """Returns the hash by which to load it, or 0 if it could not be kept."""
    if path := _path(name):
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, exist_ok=True)
            handle, draft = tempfile.mkstemp(dir=path.parent)
            with open(handle, "wb") as file:
                file.write(checkpoint)
            os.replace(draft, path)
            return identity_hash(checkpoint)
    return 0


def restore(source: Source, name: bytes, saved: int, *, only_grown: bool) -> bool:
    """Put the source back as it stood, if its checkpoint is still there and the file can be taken up at it."""
    if not saved or not (path := _path(name)):
        return False
    with suppress(OSError):
        if identity_hash(data := path.read_bytes()) == saved:
            fields = _Unpickler(io.BytesIO(data), source).load()
            # A reader of a database has no position. It tells by itself what has changed.
            if fields["position"] is None or (
                only_grown and _is_between_rows(source.path, fields["position"])
            ):
                vars(source).update(fields)
                return True
    return False


def _is_between_rows(path: Path, position: Position) -> bool:
    """The last row may have been read before its line had ended."""
    with open(path, "rb") as file:
        file.seek(position.offset - 1)
        return not {*file.read(2)}.isdisjoint(b"\r\n")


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

    def persistent_id(self, value: Any) -> str | None:
        kind = type(value)
        is_text = (kind is str and len(value) > _LONGEST_NAME) or (kind is dict and "type" in value)
        if is_text or kind in (Content, MessageText, ToolRequest, ToolResult):
            raise pickle.PicklingError("a part of the log")
        return self._shared.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        arguments = value.arguments if isinstance(value, ToolCall) and not value.ended_at else None
        if arguments and MARK in arguments.operation:
            raise pickle.PicklingError("a waiting call has a name that only this process can spell")
        if isinstance(value, msgspec.Struct) and type(value).__module__ == ToolCall.__module__:
            return _decoded, (type(value), msgspec.msgpack.encode(value))  # far quicker than field by field
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, source: Source) -> None:
        super().__init__(file)
        self._source = source

    def persistent_load(self, name: str) -> Any:
        return self._source if name == "source" else self._source.measurer


def _decoded(kind: type, data: bytes) -> Any:
    return msgspec.msgpack.decode(data, type=kind)

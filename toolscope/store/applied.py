"""The changes that `toolscope apply` has made. Of a settings file, only what was changed is kept."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from typing import Any

import msgspec
from msgspec import Struct

from toolscope.errors import StoreError
from toolscope.store.interface import Store, StoreReader

_NAME = "applied"


class SettingEdit(Struct):
    key: list[str]
    action: str  # "set", or "add" for items that were put in a list
    value: Any
    previous: Any  # what a "set" replaced; None if the key was absent
    # To undo it, `replaced` goes back in place of the characters from `start` to `end`.
    start: int
    end: int
    replaced: str


class FileEdit(Struct):
    harness: str
    path: str
    edits: list[SettingEdit]
    digest: str  # of the file as it was left
    created: bool
    created_folder: bool


class AppliedChange(Struct):
    ids: list[str]
    stack: str
    applied_at: datetime  # UTC
    for_user: bool
    files: list[FileEdit]
    promised_usd: float | None  # on the runs that were stored then
    promised_share: float | None  # of their cost
    undone_at: datetime | None = None
    folders: tuple[int, ...] = ()  # as in `Filter`, when the promise was for one project's tasks


def now() -> datetime:
    return datetime.now(timezone.utc).replace(tzinfo=None)


def history(reader: StoreReader) -> list[AppliedChange]:
    """The oldest first, with those that were undone."""
    return _decoded(reader.shared_value(_NAME))


def in_force(reader: StoreReader) -> set[str]:
    """The ids of the findings that were applied and not undone."""
    return {name for change in history(reader) if not change.undone_at for name in change.ids}


@contextmanager
def changing_history(store: Store) -> Iterator[list[AppliedChange]]:
    """One process at a time has the list. What it holds at the end is kept."""
    with store.shared_state(_NAME) as state:
        yield (changes := _decoded(state.data))
        state.data = msgspec.json.encode(changes)


def _decoded(data: bytes) -> list[AppliedChange]:
    try:
        return msgspec.json.decode(data or b"[]", type=list[AppliedChange])
    except msgspec.DecodeError as error:
        raise StoreError(
            f"The store's list of applied changes is damaged ({error}). "
            f"In a store that is a folder, delete {_NAME}.state to start the list again."
        ) from None

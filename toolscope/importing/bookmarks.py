"""What a store remembers of the files that were imported into it: sizes, times and hashes, never their text."""

from __future__ import annotations

import os
from pathlib import Path

import msgspec
import xxhash

from toolscope.measure import digest
from toolscope.records import Labels
from toolscope.sources.signature import Signature, signature
from toolscope.store import Store
from toolscope.store.duckdb.folder import FolderStore

_NAME = "imports"


class Bookmark(msgspec.Struct, frozen=True, array_like=True, gc=False):
    method: int
    estimated: bool  # the vocabulary was missing, so tokens were estimated
    labels: Labels
    signature: Signature
    size: int
    content: int  # the hash of those bytes
    others: tuple[tuple[bytes, Signature], ...]  # the files and folders that were read with it
    readable: bool
    skipped: list[str]
    warnings: list[str]
    checkpoint: int = 0  # the hash of the reader's saved state, if there is one

    def others_unchanged(self) -> bool:
        return all(signature(path) == seen for path, seen in self.others)


# By variant and path.
Bookmarks = dict[bytes, Bookmark]


def bookmark_key(path: Path, variant: str | None) -> bytes:
    return os.fsencode(f"{variant!r}\0{os.path.abspath(path)}")


def content_hashes(path: Path, *sizes: int) -> list[int]:
    """For each of these rising sizes, the keyed hash of that much of the file. It takes a hundredth of a parse."""
    hashed, found = xxhash.xxh3_64(), []
    with open(path, "rb", buffering=0) as file:
        for size in sizes:
            while chunk := file.read(min(2**18, size - file.tell())):
                hashed.update(chunk)
            found.append(digest(hashed.digest()))
    return found


def load(store: Store) -> Bookmarks:
    data = store.shared_value(_NAME)
    if data and isinstance(store, FolderStore) and not store.spool.batches() and not store.database.exists():
        with store.shared_state(_NAME) as state:  # its database was removed, to be made again from the logs
            data = state.data = b""
    return _decoded(data)


def update(store: Store, changes: Bookmarks) -> None:
    """Call it once the files' records are safely in the store. One that could not be hashed is forgotten."""
    with store.shared_state(_NAME) as state:
        bookmarks = {**_decoded(state.data), **changes}
        state.data = msgspec.msgpack.encode(
            {key: bookmark for key, bookmark in bookmarks.items() if bookmark.content}
        )


def _decoded(data: bytes) -> Bookmarks:
    try:
        return msgspec.msgpack.decode(data, type=Bookmarks)
    except msgspec.DecodeError:  # it is empty, damaged or another release's, so files are read again
        return {}

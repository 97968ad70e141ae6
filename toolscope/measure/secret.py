"""The secret that keys hashes, and the private folder that keeps it apart from every store."""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from toolscope.errors import warn_once

_KEY_BYTES = 32
# Drawn at import, so that forked children share it if no folder can keep it.
_NEW_KEY = os.urandom(_KEY_BYTES).hex()


class LocalState(NamedTuple):
    key: str
    folder: Path | None  # None when nothing can be written


@functools.cache
def hash_key() -> str:
    """`TOOLSCOPE_HASH_KEY`, or else this user's secret on this machine, which is made at first use.

    Reading the environment takes as long as a hash, so it is read again only for each new `Measurer`.
    """
    return os.environ.get("TOOLSCOPE_HASH_KEY", "").strip() or state().key


@functools.cache
def state() -> LocalState:
    for folder in _folders():
        with contextlib.suppress(OSError, ValueError):
            return LocalState(_key_in(folder), folder)
    if not os.environ.get("TOOLSCOPE_HASH_KEY"):
        warn_once(
            "hash key",
            "no folder can keep the secret for hashes, so this process has one of its own, and a loop that "
            "spans processes is not found. Set TOOLSCOPE_HASH_KEY, or name a folder in TOOLSCOPE_STATE_FOLDER.",
        )
    return LocalState(_NEW_KEY, None)


def _folders() -> Iterator[Path]:
    named = os.environ.get("TOOLSCOPE_STATE_FOLDER")
    base = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA") or "~/.local/state"
    preferred = os.path.expanduser(named or os.path.join(base, "toolscope"))
    if named or os.path.isabs(preferred):  # `~` stays as it is for a user without a home
        yield Path(preferred)
    with contextlib.suppress(OSError):
        user = os.getuid() if hasattr(os, "getuid") else 0
        spare = Path(tempfile.gettempdir(), f"toolscope-state-{user}")
        spare.mkdir(mode=0o700, exist_ok=True)
        # Another user of a shared temporary folder could have made it first, with a key that they know.
        if (found := spare.lstat()).st_uid == user and (os.name == "nt" or not found.st_mode & 0o077):
            yield spare


def _key_in(folder: Path) -> str:
    path = folder / "hash-key"
    if not path.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=folder)
        try:
            with open(handle, "w") as file:
                file.write(_NEW_KEY)
                file.flush()
                os.fsync(handle)
            # Unlike a rename, a link never replaces the key of a process that started at the same moment.
            with contextlib.suppress(FileExistsError):
                os.link(draft, path)
        finally:
            os.unlink(draft)
    if len(key := path.read_text("ascii").strip()) < _KEY_BYTES:
        raise ValueError(f"{path} is damaged")
    return key

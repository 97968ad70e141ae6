"""A folder store's shared values, each in a small file that is replaced whole."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

PATTERN = "*.state"


def read(folder: Path, name: str) -> bytes:
    try:
        return (folder / f"{name}.state").read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return b""


def write(folder: Path, name: str, data: bytes) -> None:
    """The caller holds the value's lock."""
    with open(draft := folder / f"{name}.new", "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    os.replace(draft, folder / f"{name}.state")


def write_if_absent(folder: Path, name: str, data: bytes) -> None:
    """For an agent, which must not wait for a lock."""
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError), open(folder / f"{name}.state", "xb") as file:
        file.write(data)

"""A folder store's small files. Each shared value has one, which is replaced whole."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

PATTERN = "*.state"


def make_folder(folder: Path) -> None:
    """A store often lies in a project, where it must not be committed. A folder that exists is the user's."""
    with suppress(FileExistsError):
        folder.mkdir(parents=True)
        (folder / ".gitignore").write_text("*\n")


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
    make_folder(folder)
    with suppress(FileExistsError), open(folder / f"{name}.state", "xb") as file:
        file.write(data)

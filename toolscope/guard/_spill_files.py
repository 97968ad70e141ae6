"""The spill folder: a private subfolder for each owner, and a file for each call.

A file's modification time is set to the moment when it expires, so any process can tell.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import stat
import tempfile
import time
from pathlib import Path

from toolscope.guard._limit import GuardError, current_settings
from toolscope.guard._owner import current_owner
from toolscope.measure import digest
from toolscope.settings import parse_duration

REFERENCE = re.compile(r"[0-9a-f]{16}")
_TASK_FOLDER = re.compile(r"task-[0-9a-f]+")
_SWEEP_SECONDS = 60
_LONGEST_SECONDS = 10**9
# A file that is still being written has not been given its time yet.
_WRITING_SECONDS = 3600
_USER = os.getuid() if hasattr(os, "getuid") else 0
_swept: dict[Path, float] = {}


def seconds_in(expires: float | str) -> float:
    seconds = parse_duration(expires) if isinstance(expires, str) else expires
    if not isinstance(seconds, (int, float)) or not 0 < seconds < _LONGEST_SECONDS:
        raise GuardError(f'expires is a number of seconds or a duration such as "2h", not {expires!r}.')
    return seconds


def write(call: str, text: str, seconds: float) -> str:
    """Store a result and return its reference, the same for the same call and result. May raise `OSError`."""
    raw = text.encode("utf-8", "surrogatepass")
    # It is keyed, so that it cannot be worked out from a guess at the result.
    reference = f"{digest(ascii((call, current_owner())).encode() + raw):016x}"
    folder = _own_folder()
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    _check(folder)
    descriptor, partial = tempfile.mkstemp(".part", dir=folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(raw)
        os.utime(partial, (time.time(), time.time() + seconds))
        os.replace(partial, folder / f"{reference}.txt")
    except OSError:
        os.unlink(partial)
        raise
    return reference


def read(reference: str) -> str | None:
    """None when there is no such result, or no longer, or it is another owner's."""
    if not REFERENCE.fullmatch(reference):
        return None
    path = _own_folder() / f"{reference}.txt"
    try:
        _check(path.parent)
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode) or status.st_mtime < time.time():
            return None
        return path.read_bytes().decode("utf-8", "surrogatepass")
    except (OSError, UnicodeError):
        return None


def _own_folder() -> Path:
    """The current owner's. Each use of it is a chance to sweep the folders of all."""
    # Not in the store, which holds no content and so may be shared.
    named = current_settings().spill_folder
    root = Path(named).expanduser() if named else Path(tempfile.gettempdir(), f"toolscope-spill-{_USER}")
    _sweep(root)
    # Users may choose the ids of their conversations, so two must never share a hash.
    return root / f"task-{hashlib.sha256(current_owner().encode()).hexdigest()[:32]}"


def _check(folder: Path) -> None:
    """In a shared temporary folder, someone else may have made ours first."""
    status = folder.lstat()
    private = os.name == "nt" or (status.st_uid == _USER and not status.st_mode & 0o077)
    if not (stat.S_ISDIR(status.st_mode) and private and folder.parent.stat().st_uid in (0, _USER)):
        raise PermissionError(f"{folder} is not private to this user")


def _sweep(root: Path) -> None:
    now = time.time()
    if now - _swept.get(root, 0) < _SWEEP_SECONDS:
        return
    _swept[root] = now
    for folder in root.glob("task-*"):
        with contextlib.suppress(OSError):
            if _TASK_FOLDER.fullmatch(folder.name):
                _check(folder)
                idle = now - folder.stat().st_mtime > _SWEEP_SECONDS
                for path in folder.iterdir():
                    if path.lstat().st_mtime + (_WRITING_SECONDS if path.suffix == ".part" else 0) < now:
                        path.unlink()
                if idle:
                    folder.rmdir()  # fails unless it is empty

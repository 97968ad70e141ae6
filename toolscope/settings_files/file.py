"""One settings file: read as it was saved, changed in memory, and written whole or not at all."""

from __future__ import annotations

import codecs
import copy
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from toolscope.errors import ToolscopeError
from toolscope.settings_files.syntax import JSON, TOML
from toolscope.store.applied import FileEdit, SettingEdit

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    b"": "utf-8",
}


class SettingsFile:
    def __init__(self, path: Path) -> None:
        self.path, self._syntax = path, TOML if path.suffix == ".toml" else JSON
        self.edits: list[SettingEdit] = []
        self._saved = _read(path)
        self._created = (self._saved is None, not path.parent.exists())
        data = self._saved or b""
        self._mark = next(mark for mark in _BYTE_ORDER_MARKS if data.startswith(mark))
        try:
            self._text = data.removeprefix(self._mark).decode(_BYTE_ORDER_MARKS[self._mark])
            self._values = self._syntax.parse(self._document())
            if not isinstance(self._values, dict):
                raise ValueError("it is not an object")
        except (ValueError, RecursionError) as error:
            ignored = " Claude Code ignores all of a file that has a comment or a trailing comma."
            raise ToolscopeError(
                f"{path} cannot be parsed: {error}.{ignored if self._syntax is JSON else ''} "
                "Correct the file and try again. Nothing was changed."
            ) from None

    @property
    def digest(self) -> str:
        return hashlib.sha256(self._bytes()).hexdigest()

    def get(self, key: Sequence[str]) -> Any:
        """None if the key is absent."""
        value = self._values
        for name in key:
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def change(self, key: Sequence[str], action: str, value: Any) -> None:
        """Sets a value, or adds a list's items."""
        expected, previous = copy.deepcopy(self._values), self.get(key)
        table = expected
        for depth, name in enumerate(key[:-1], start=1):
            if not isinstance(table := table.setdefault(name, {}), dict):
                raise self._wrong_kind(key[:depth], "a table of settings")
        text = self._document()
        if action == "add" and key[-1] in table:
            if not isinstance(previous, list):
                raise self._wrong_kind(key, "a list")
            table[key[-1]] += value
            for item in value:
                text = self._syntax.append(text, key, item)
        elif isinstance(previous, dict | list):
            raise self._wrong_kind(key, "a single value")
        else:
            table[key[-1]] = value
            text = self._syntax.put(text, key, value)
        self._check(text, expected, key)
        replaced = previous if action == "set" else None
        self.edits.append(SettingEdit(list(key), action, value, replaced, *_difference(self._text, text)))
        self._text, self._values = text, expected

    def describe(self, harness: str) -> FileEdit:
        """What is needed to undo the changes."""
        return FileEdit(harness, str(self.path), self.edits, self.digest, *self._created)

    def take_back(self, made: FileEdit) -> None:
        """Only for a file that is exactly as `made` left it."""
        for edit in reversed(made.edits):
            self._text = self._text[: edit.start] + edit.replaced + self._text[edit.end :]

    def save(self, *, remove: bool = False) -> None:
        if _read(self.path) != self._saved:
            raise ToolscopeError(f"{self.path} was edited just now, so it was left alone. Try again.")
        _write(self.path, None if remove else self._bytes())

    def restore(self) -> None:
        """After `save`, puts back what was read."""
        _write(self.path, self._saved)

    def _bytes(self) -> bytes:
        return self._mark + self._text.encode(_BYTE_ORDER_MARKS[self._mark])

    def _document(self) -> str:
        return "{}\n" if self._syntax is JSON and not self._text.strip() else self._text

    def _check(self, text: str, expected: dict[str, Any], key: Sequence[str]) -> None:
        """No other setting may change, however the file is laid out."""
        with suppress(ValueError):
            if self._syntax.parse(text) == expected:
                return
        raise ToolscopeError(
            f"`{'.'.join(key)}` cannot be set in {self.path} without disturbing another setting. "
            "Make the change by hand. Nothing was changed."
        )

    def _wrong_kind(self, key: Sequence[str], wanted: str) -> ToolscopeError:
        return ToolscopeError(
            f"In {self.path}, `{'.'.join(key)}` should be {wanted}. "
            "Correct the file and try again. Nothing was changed."
        )


@contextmanager
def all_or_none() -> Iterator[list[SettingsFile]]:
    """The block lists each file that it has saved. If it fails, they are put back."""
    saved: list[SettingsFile] = []
    try:
        yield saved
    except BaseException:
        for file in saved:
            file.restore()
        raise


def _difference(before: str, after: str) -> tuple[int, int, str]:
    """The part of `after` that differs, and what `before` had there."""
    start = _shared_length(before, after)
    shared_end = _shared_length(before[start:][::-1], after[start:][::-1])
    return start, len(after) - shared_end, before[start : len(before) - shared_end]


def _shared_length(one: str, other: str) -> int:
    shorter = min(len(one), len(other))
    return next((index for index in range(shorter) if one[index] != other[index]), shorter)


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ToolscopeError(f"Cannot read {path}: {error.strerror}. Nothing was changed.") from None


def _write(path: Path, data: bytes | None) -> None:
    """None removes the file. A link stays a link, and a file keeps its mode and its owner."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        if data is None:
            return path.unlink()
        if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
            raise ToolscopeError(f"{path} is read-only, so it was left alone.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(draft, "xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
                with suppress(PermissionError, AttributeError):  # Windows has no owners of this kind
                    os.chown(draft, path.stat().st_uid, path.stat().st_gid)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise ToolscopeError(f"Cannot write {path}: {error.strerror}.") from None

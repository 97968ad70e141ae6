"""What `toolscope import` says of the files that it could not read, or read with doubts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from toolscope.cli.common import say
from toolscope.errors import ToolscopeError
from toolscope.figures import plain
from toolscope.plural import count

if TYPE_CHECKING:
    from toolscope.importing.importer import Reading

_SKIPS_SHOWN = 20
_FILES_NAMED = 3


def say_problems(readings: Mapping[Path, Reading]) -> None:
    """Raises `ToolscopeError` if no file could be read."""
    from toolscope.sources.files import UNKNOWN_FORMAT
    from toolscope.sources.logs import all_readers

    failed = not any(reading.readable for reading in readings.values())
    skipped = [f"{path}: {reason}" for path, reading in readings.items() for reason in reading.skipped]
    for line in skipped[:_SKIPS_SHOWN]:
        say(f"Skipped {plain(line)}", "yellow", stderr=failed)
    if len(skipped) > _SKIPS_SHOWN:
        say(f"Skipped {len(skipped) - _SKIPS_SHOWN:,} more.", "yellow", stderr=failed)
    if any(UNKNOWN_FORMAT in line for line in skipped):
        known = "; ".join(reader.NAME for reader in all_readers().values())
        say(f"Known formats: {known}.", "yellow", stderr=failed)

    warned: dict[str, list[Path]] = defaultdict(list)
    for path, reading in readings.items():
        for warning in reading.warnings:
            warned[warning].append(path)
    for warning, paths in warned.items():
        named = ", ".join(map(str, paths[:_FILES_NAMED]))
        more = f" and {count(len(paths) - _FILES_NAMED, 'other file')}" if len(paths) > _FILES_NAMED else ""
        say(f"Warning for {plain(named)}{more}: {plain(warning)}.", "yellow")
    if failed:
        raise ToolscopeError("No file could be read.")

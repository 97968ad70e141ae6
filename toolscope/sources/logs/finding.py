"""Which files an import reads: those that are named, those in named folders, and a harness's usual ones."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from toolscope.errors import ToolscopeError
from toolscope.sources.logs import all_readers

SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".eval", ".gz", ".zst")
# opencode's database, and the sessions that OpenClaw has put away.
_OTHER_LOGS = re.compile(r"opencode[\w.-]*\.db|.+\.jsonl\.(?:reset|deleted)\..+")
_BOOKKEEPING = re.compile(
    r"\._.+|(?:.+[._-])?(?:meta|metadata|settings|settings\.local|config|index|lock|state)\.json"
    r"|(?:sessions|logs|projects|package|eval-set|listing|results?|\.mcp)\.json|(?:history|journal)\.jsonl"
    r"|.+\.trajectory(?:\.jsonl|-path\.json)|.+-agent-[\da-f-]{36}\.json"
)


def files_in(paths: Iterable[Path]) -> list[Path]:
    """Each file once, however many of the paths lead to it."""
    return list(dict(found for path in paths for found in _walk(path)).values())


def side_files(files: Sequence[Path]) -> set[Path]:
    """Those that are read as a part of another of these files, or that repeat one."""
    readers: list[Any] = [reader for reader in all_readers().values() if hasattr(reader, "side_files")]
    return {path for reader in readers for path in reader.side_files(files)}


def is_log_name(name: str) -> bool:
    """Whether a file of this name is read when it lies in a folder."""
    return name.lower().endswith(SUFFIXES) or bool(_OTHER_LOGS.fullmatch(name))


def is_bookkeeping(path: Path) -> bool:
    """Whether the name is one that harnesses give to settings and indexes, which no one expects to be read."""
    return bool(_BOOKKEEPING.fullmatch(path.name.lower()))


def harnesses() -> list[str]:
    """Those whose usual paths are known."""
    return sorted(name for name, reader in all_readers().items() if hasattr(reader, "usual_paths"))


def usual_paths(harness: str) -> list[Path]:
    """Where a harness keeps its logs. The paths may not exist."""
    if harness not in harnesses():
        raise ToolscopeError(
            f"--from does not know where {harness!r} keeps its logs. It knows: {', '.join(harnesses())}. "
            "For any other, name the folder itself."
        )
    reader: Any = all_readers()[harness]
    return list(dict.fromkeys(reader.usual_paths()))


def _walk(path: Path) -> Iterator[tuple[str, Path]]:
    """Each file under its real path."""
    if not path.exists():
        raise ToolscopeError(f"{path} does not exist.")
    if not path.is_dir():
        yield os.path.realpath(path), path
    for folder, subfolders, names in os.walk(path):
        # A store inside the folder is not input. One that was never read has only its spool.
        own = (name.endswith((".gitignore", "lock", ".state")) for name in names)
        if "spool" in subfolders and ("toolscope.duckdb" in names or all(own)):
            subfolders[:] = set(subfolders) - {"spool", "damaged"}
        subfolders.sort()
        home, real_home = Path(folder), os.path.realpath(folder)
        for name in filter(is_log_name, sorted(names)):
            real = os.path.join(real_home, name)
            if os.path.isfile(real):
                yield os.path.realpath(real) if os.path.islink(real) else real, home / name

"""The logs that are followed: where they lie, and which of them to read next."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from toolscope.errors import ToolscopeError
from toolscope.sources.logs import finding
from toolscope.watch.changes import FileChanges

_ROOTS_SECONDS = 1
# The system gives out few watchers, so more folders than this are watched through the one above them.
_FOLDERS_A_SOURCE = 4
# All files are looked at when one is new, and now and then for a change that the system did not report, as on a
# network drive. Each is the least pause in seconds, and the pause as a multiple of the time that a look takes.
_WHEN_NEW, _WHEN_DEAF, _ANYWAY = (0.2, 3), (1, 10), (30, 500)


class Logs:
    def __init__(self, paths: Sequence[Path], harnesses: Sequence[str], ignored: Path | None) -> None:
        """With neither paths nor harnesses, it follows every harness. `ignored` is the store's own folder."""
        for path in paths:
            if not path.exists():
                raise ToolscopeError(f"{path} does not exist.")
        every = "all" in harnesses or not (paths or harnesses)
        self.harnesses = finding.harnesses() if every else list(dict.fromkeys(harnesses))
        self._paths, self._ignored = [path.resolve() for path in paths], ignored and ignored.resolve()
        self.roots = self._find_roots()
        self.changes = FileChanges()
        self._files: set[Path] = set()
        self._has_new = True
        self._roots_at = self._listed_at = self._listing_took = 0.0

    @property
    def is_settled(self) -> bool:
        return not self._has_new

    def to_read(self) -> list[Path]:
        """The files that may have grown since the last call. At first, that is all of them."""
        now = time.monotonic()
        if not self._roots_at or now - self._roots_at >= _ROOTS_SECONDS:
            self.roots, before, self._roots_at = self._find_roots(), self.roots, now
            self._has_new |= self.roots != before
            self.changes.watch(
                {folder: deep for roots in self.roots.values() for folder, deep in _folders(roots)}
            )
        files, folders = self.changes.take()
        # SQLite writes to a file beside its database.
        files = {path.with_name(path.name.removesuffix("-wal")) for path in files}
        others = (path for path in files - self._files if finding.is_log_name(path.name))
        self._has_new |= any(map(self._is_followed, (*folders, *others)))
        least, factor = _WHEN_NEW if self._has_new else _WHEN_DEAF if self.changes.is_deaf else _ANYWAY
        if self._listed_at and now - self._listed_at < max(least, factor * self._listing_took):
            return sorted(files & self._files)
        listed = self._list()
        self._files, self._has_new = set(listed), False
        # The importer then takes about as long again to see which of them have changed.
        self._listed_at, self._listing_took = now, 2 * (time.monotonic() - now)
        return listed

    def _find_roots(self) -> dict[str, list[Path]]:
        """The paths that exist, by harness. Those that the user named have none."""
        found = {"": self._paths, **{name: finding.usual_paths(name) for name in self.harnesses}}
        roots = {
            name: [path.resolve() for path in paths if os.path.exists(path)] for name, paths in found.items()
        }
        return {name: paths for name, paths in roots.items() if paths}

    def _is_followed(self, path: Path) -> bool:
        return not (self._ignored and path.is_relative_to(self._ignored))

    def _list(self) -> list[Path]:
        files: dict[Path, None] = {}
        for roots in self.roots.values():
            for root in roots:
                with suppress(ToolscopeError, OSError):  # it has just been deleted
                    files.update(dict.fromkeys(filter(self._is_followed, finding.files_in([root]))))
        side = finding.side_files(list(files))
        return [file for file in files if file not in side]


def _folders(roots: Sequence[Path]) -> list[tuple[Path, bool]]:
    """What to watch for these paths, and whether with subfolders."""
    folders = {root.parent: False for root in roots if not root.is_dir()}
    folders.update((root, True) for root in roots if root.is_dir())
    if len(folders) > _FOLDERS_A_SOURCE:
        with suppress(ValueError):  # they are on several drives
            if not Path.home().is_relative_to(above := Path(os.path.commonpath(list(folders)))):
                return [(above, True)]
    return list(folders.items())

"""Hears from the system which files have changed in some folders."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from toolscope.errors import warn_once

# Opening a file is an event too, and our own reading must not wake us.
_KINDS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
]


class FileChanges(events.FileSystemEventHandler):
    def __init__(self) -> None:
        self.arrived = threading.Event()
        self._lock = threading.Lock()
        self._files: set[Path] = set()
        self._folders: set[Path] = set()
        self._watches: dict[tuple[Path, bool, int], ObservedWatch | None] = {}
        self._observer = Observer()
        self._observer.start()

    @property
    def is_deaf(self) -> bool:
        """Whether the system refused to watch some folder, whose files must then be looked at in turn."""
        return None in self._watches.values()

    def watch(self, folders: Mapping[Path, bool]) -> None:
        """Watch just these folders, each with its subfolders or without. Call it regularly: they come and go."""
        wanted = set()
        for folder, recursive in folders.items():
            with suppress(OSError):
                wanted.add((folder, recursive, folder.stat().st_ino))
        # A folder that was deleted and made again may have its old number, but its watch has ended.
        alive = {emitter.watch for emitter in self._observer.emitters if emitter.is_alive()}
        for key, watch in list(self._watches.items()):
            if key not in wanted or (watch and watch not in alive):
                del self._watches[key]
                if watch:
                    self._observer.unschedule(watch)
        for key in wanted - self._watches.keys():
            self._watches[key] = self._schedule(*key[:2])
            self._note(key[0], is_folder=True)

    def take(self) -> tuple[set[Path], set[Path]]:
        """The files and the folders that have changed since the last call."""
        with self._lock:
            taken, self._files, self._folders = (self._files, self._folders), set(), set()
            self.arrived.clear()
        return taken

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        path = Path(os.fsdecode(event.dest_path or event.src_path))
        self._note(path, is_folder=event.is_directory)

    def _note(self, path: Path, *, is_folder: bool) -> None:
        with self._lock:
            (self._folders if is_folder else self._files).add(path)
            self.arrived.set()

    def _schedule(self, folder: Path, recursive: bool) -> ObservedWatch | None:
        try:
            return self._observer.schedule(self, str(folder), recursive=recursive, event_filter=_KINDS)
        except OSError as error:
            warn_once(
                "watching", f"the system will not report changes in {folder} ({error}), so it is polled."
            )
            return None

"""The file locks of a folder store. The system releases them when their holder dies."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from toolscope.errors import StoreBusy, StoreError
from toolscope.store.duckdb.state import make_folder

_POLL_SECONDS = 0.01


class Locks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def store(self, wait_seconds: float) -> Iterator[None]:
        """Whoever is next holds `next.lock`, so a process that lets go cannot jump the queue at once."""
        deadline = time.monotonic() + wait_seconds
        with ExitStack() as held:
            with self.named("next", wait_seconds):
                held.enter_context(self._file("lock", max(0, deadline - time.monotonic())))
            yield

    def is_held(self, name: str) -> bool:
        try:
            with self.named(name, 0):
                return False
        except StoreError:
            return True

    @contextmanager
    def named(self, name: str, wait_seconds: float) -> Iterator[None]:
        with self._file(f"{name}.lock", wait_seconds):
            yield

    @contextmanager
    def _file(self, name: str, wait_seconds: float) -> Iterator[None]:
        from filelock import FileLock, Timeout

        try:
            make_folder(self._folder)
            with FileLock(self._folder / name).acquire(wait_seconds, poll_interval=_POLL_SECONDS):
                yield
        except Timeout:
            raise StoreBusy(
                f"{self._folder} is locked: another toolscope process has been using it for "
                f"{wait_seconds:.0f} seconds. Agents keep recording meanwhile."
            ) from None
        except OSError as error:
            raise StoreError(f"The store at {self._folder} cannot be used: {error}") from None

"""The process that `background.start` runs."""

import contextlib
import os
import signal
import sys
import threading

import msgspec

from toolscope.errors import StoreError, logger
from toolscope.settings import Settings
from toolscope.store import open_store
from toolscope.store.duckdb.folder import FolderStore
from toolscope.store.fold import backlog
from toolscope.store.fold.background import SETTINGS_VARIABLE


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    store = open_store(msgspec.json.decode(os.environ[SETTINGS_VARIABLE], type=Settings))
    if sys.argv[1] == "fold" and isinstance(store, FolderStore):
        with contextlib.suppress(StoreError):  # it gives way if the store is in use
            store.fold(0)
            backlog.analyse_waiting(store, long_ones_when_due=True)
    else:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        try:
            backlog.follow(store, rebuild_stale=sys.argv[1] == "stale")
        except StoreError as error:
            logger.warning("toolscope: long and stale tasks are held up. %s", error)
            sys.exit(1)

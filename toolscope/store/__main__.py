"""The fold that a writer starts in the background. It gives way if the store is in use."""

import contextlib
import sys
from pathlib import Path

import msgspec

from toolscope.settings import Settings
from toolscope.store.base import StoreError
from toolscope.store.folder import FolderStore

if __name__ == "__main__":
    folder, settings = sys.argv[1:]
    with contextlib.suppress(StoreError):
        FolderStore(Path(folder), msgspec.json.decode(settings, type=Settings)).fold(0)

"""Where records are kept, and the queries over them."""

from __future__ import annotations

from pathlib import Path

from toolscope.errors import StoreError
from toolscope.settings import Settings
from toolscope.store.interface import Store, StoreReader

__all__ = ["Store", "StoreError", "StoreReader", "open_store"]


def open_store(settings: Settings) -> Store:
    """The store that the settings name. Nothing is opened or created until it is used."""
    if settings.store_is_url:
        from toolscope.store.clickhouse import open_url

        return open_url(settings)
    from toolscope.store.duckdb.folder import FolderStore

    return FolderStore(Path(settings.store).expanduser().absolute(), settings)

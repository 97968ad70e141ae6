"""The store for a fleet: a ClickHouse database that many processes share.

ClickHouse has no transactions or locks, so the store builds what it needs from inserts.

1. A writer inserts its batch into `_inbox`. `serve` acknowledges spans only after that.
2. One process at a time holds the fold lease (`lease.py`). If it is killed, another takes over and folds the
   same batches. The record of sent alerts is under a lease too, so several servers alert once.
3. The holder runs the same fold as a folder store. It adds rows under a new revision, and lists those that
   they replace.
4. Its last insert releases the lease and commits the revision. The views show only committed rows.
5. Every ten minutes, `sweep.py` has the server delete replaced rows and folded batches.

In a `Replicated` database, writes wait for a majority, and a reader first lets its replica catch up. That and the
read are separate requests, which must reach one replica. These tables have only been checked to parse.
"""

from toolscope.settings import Settings
from toolscope.store.clickhouse.address import parse_address
from toolscope.store.interface import Store


def open_url(settings: Settings) -> Store:
    address = parse_address(settings.store)  # first, since it names a missing extra
    from toolscope.store.clickhouse.store import ClickHouseStore

    return ClickHouseStore(address, settings)

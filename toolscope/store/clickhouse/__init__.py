"""The store for a fleet: a ClickHouse database that many processes share. `docs/clickhouse.md` has the plan."""

from toolscope.settings import Settings
from toolscope.store.clickhouse.address import parse_address
from toolscope.store.interface import Store


def open_url(settings: Settings) -> Store:
    address = parse_address(settings.store)  # first, since it names a missing extra
    from toolscope.store.clickhouse.store import ClickHouseStore

    return ClickHouseStore(address, settings)

"""A named value that one process holds at a time, on a database that has no locks.

Each change is a numbered step, inserted with its number as the deduplication token. Of several processes that
offer the same step, ClickHouse keeps the first. So a holder that stalled and lost its lease cannot save: the
step that it needs is taken. Clocks decide only when a takeover may be tried, and only the server's is read.
"""

from __future__ import annotations

import random
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from toolscope.errors import StoreError
from toolscope.store.clickhouse.connection import ClickHouseConnection
from toolscope.store.clickhouse.schema import STEP

# How long a killed holder keeps the others waiting.
LEASE_SECONDS = 15.0
_WAIT_SECONDS = 120


class LeaseLost(StoreError):
    """Another process took over, so nothing was saved."""


class LeaseStep(NamedTuple):
    step: int = 0
    turn: int = 0  # counts the holders
    held: bool = False
    payload: bytes = b""
    age: float = 0


def latest(connection: ClickHouseConnection, name: str) -> LeaseStep:
    connection.catch_up("_leases")
    found = connection.rows(
        """SELECT step, turn, held, payload, dateDiff('millisecond', written_at, now64(6)) / 1000
        FROM _leases WHERE name = $name ORDER BY step DESC LIMIT 1""",
        name=name,
    )
    return LeaseStep(*found[0]) if found else LeaseStep()


class Lease:
    def __init__(self, connection: ClickHouseConnection, name: str, before: LeaseStep) -> None:
        self.turn, self.data = before.turn + 1, before.payload
        self._connection, self._name, self._before = connection, name, before
        self._step, self._author = before.step, secrets.randbits(63)
        self._ended = threading.Event()
        self._stepping = threading.Lock()

    def take(self) -> bool:
        # After a long stall, ClickHouse may have forgotten that our step was taken. Later steps show it.
        taken = (
            self._offer(True, self._before.payload)
            and latest(self._connection, self._name).step == self._step
        )
        if taken:
            threading.Thread(target=self._keep, name="toolscope-lease", daemon=True).start()
        return taken

    def release(self, data: bytes) -> bool:
        self._ended.set()
        with self._stepping:
            # A renewal whose answer was lost may have taken the next step, so we ask where we stand.
            last = latest(self._connection, self._name)
            self._step = last.step
            return last.turn == self.turn and self._offer(False, data)

    def _keep(self) -> None:
        while not self._ended.wait(LEASE_SECONDS / 4):
            with self._stepping, suppress(StoreError):
                if self._ended.is_set() or not self._offer(True, self._before.payload):
                    return

    def _offer(self, held: bool, data: bytes) -> bool:
        step = self._step + 1
        row = [self._name, step, self.turn, self._author, held, data]
        self._connection.insert("_leases", STEP, [row], insert_deduplication_token=f"{self._name} {step}")
        self._connection.catch_up("_leases")
        winners = self._connection.rows(
            "SELECT author, held FROM _leases WHERE name = $name AND step = $step ORDER BY written_at LIMIT 1",
            name=self._name,
            step=step,
        )
        if won := winners == [(self._author, held)]:
            self._step = step
        return won


@contextmanager
def holding(
    connection: ClickHouseConnection, name: str, wanted: Callable[[], bool] = lambda: True
) -> Iterator[Lease | None]:
    """Wait for the lease while it is `wanted`, else yield None. Its `data` is saved if the block ends well."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        before = latest(connection, name)
        lease = Lease(connection, name, before)
        if (not before.held or before.age > LEASE_SECONDS) and lease.take():
            break
        if time.monotonic() > deadline:
            raise StoreError(
                f"{connection.address.location} is busy: other toolscope processes have held its {name} lease "
                f"for {_WAIT_SECONDS} seconds. Agents keep recording meanwhile."
            )
        time.sleep(random.uniform(0.05, 0.25))
        if not wanted():
            yield None
            return
    try:
        yield lease
    except BaseException:
        with suppress(StoreError):
            lease.release(before.payload)
        raise
    if not lease.release(lease.data):
        raise LeaseLost(
            f"This process stalled, and another took over its work on {connection.address.location}."
        )

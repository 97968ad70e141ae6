"""The settings that shape stored rows. They belong to the store, and not to whoever reads it.

A store takes those of its first writer, and only `toolscope rebuild` changes them.
"""

from __future__ import annotations

from contextlib import suppress

import msgspec

from toolscope.errors import StoreError
from toolscope.settings import Settings
from toolscope.store.interface import Store

STATE = "analysis"
_TABLES = ("polling", "stalls")


def encoded(settings: Settings) -> bytes:
    return msgspec.json.encode({table: getattr(settings, table) for table in _TABLES})


def only_these(settings: Settings) -> Settings:
    """The analysis is given no others, so none can shape rows unnoticed."""
    return msgspec.json.decode(encoded(settings), type=Settings)


def read(store: Store, *, claim: bool = False) -> Settings:
    """If the store has none yet they are this process's, and with `claim` it keeps them."""
    data = store.shared_value(STATE)
    if claim and not data:
        with store.shared_state(STATE) as state:
            data = state.data = state.data or encoded(store.settings)
    try:
        return msgspec.json.decode(data, type=Settings) if data else only_these(store.settings)
    except msgspec.DecodeError:
        raise StoreError(
            f"The analysis settings of {store.location} are damaged. Run `toolscope rebuild` to give it yours."
        ) from None


def adopt(store: Store) -> Settings | None:
    """Make this process's settings the store's. Returns those that it had, if they can be read."""
    before = None
    with suppress(StoreError):
        before = read(store)
    with store.shared_state(STATE) as state:
        state.data = encoded(store.settings)
    return before


def differences(own: Settings, other: Settings) -> list[str]:
    """Such as `stalls.window = 8 (not 16)`, where `own` has the 8."""
    return [
        f"{table}.{name} = {value} (not {theirs})"
        for table in _TABLES
        for name, value in msgspec.structs.asdict(getattr(own, table)).items()
        if value != (theirs := getattr(getattr(other, table), name))
    ]


def describe(differing: list[str]) -> str:
    return (
        f"The store analyses its tasks with {', '.join(differing)}, unlike the settings here. "
        "To give it these instead, run `toolscope rebuild`."
    )

"""How views read the store: briefly, and only when it has changed."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import streamlit as st

from toolscope.report.build import build_report
from toolscope.report.headline import Figures
from toolscope.settings import Settings, load_settings
from toolscope.store import Store, StoreError, open_store
from toolscope.store.queries import Filter, Selection, contents

T = TypeVar("T")

_POLL_SECONDS = 5


@cache
def opened() -> tuple[Store, Settings]:
    settings = load_settings()
    return open_store(settings), settings


def settings() -> Settings:
    return opened()[1]


def read(query: Callable[..., T], chosen: Filter, *arguments: object) -> T:
    """`query(selection, *arguments)`, with the store held for no longer than that."""
    with opened()[0].reading() as reader:
        return query(Selection(reader, chosen), *arguments)


def load(query: Callable[..., T], chosen: Filter, *arguments: object) -> T:
    """`read`, remembered until the store changes. `query` must be a module's own function."""
    key = repr((st.session_state["stamp"], query.__module__, query.__name__, chosen, arguments))
    return cast(T, _remembered(key, lambda: read(query, chosen, *arguments)))


def report(chosen: Filter) -> Figures:
    return load(_report, chosen)


def task_total() -> int:
    """Starts a run: notes the store's state, and counts its tasks."""
    stamp = st.session_state["stamp"] = _stamp()
    st.session_state["just_stamped"] = True
    if isinstance(stamp, str):
        raise StoreError(stamp)
    return int(stamp["total"])


@st.fragment(run_every=_POLL_SECONDS)
def follow() -> None:
    """Draws the page again when the store has changed, and otherwise leaves it alone."""
    if not st.session_state.pop("just_stamped", False) and _stamp() != st.session_state.get("stamp"):
        st.rerun()


def _stamp() -> Figures | str:
    """The store's state, or why it cannot be read."""
    try:
        with opened()[0].reading() as reader:
            return contents.stamp(reader)
    except StoreError as error:
        return str(error)


def _report(selection: Selection) -> Figures:
    return build_report(selection, settings())


@st.cache_resource(max_entries=64, ttl=300, show_spinner=False)
def _remembered(key: str, _read: Callable[[], Any]) -> Any:
    return _read()

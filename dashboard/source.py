"""How views read the store: briefly, and only when it has changed."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import streamlit as st

from toolscope.errors import ToolscopeError
from toolscope.report.build import build_report
from toolscope.report.headline import Figures
from toolscope.settings import Settings, load_settings
from toolscope.store import Store, StoreError, open_store
from toolscope.store.queries import Filter, Selection, contents

T = TypeVar("T")

_POLL_SECONDS = 5
_STARTED_IN = Path.cwd()


@cache
def opened() -> Store:
    return open_store(settings())


def settings() -> Settings:
    """Read afresh, so that a new price or budget needs no restart."""
    return load_settings(_STARTED_IN)


def read(query: Callable[..., T], chosen: Filter, *arguments: object, **named: object) -> T:
    """`query(selection, *arguments)`, with the store held for no longer than that."""
    with opened().reading() as reader:
        return query(Selection(reader, chosen), *arguments, **named)


def load(query: Callable[..., T], chosen: Filter, *arguments: object, **named: object) -> T:
    """`read`, remembered until the store changes. `query` must be a module's own function."""
    key = repr((st.session_state["stamp"], query.__module__, query.__name__, chosen, arguments, named))
    return cast(T, _remembered(key, lambda: read(query, chosen, *arguments, **named)))


def report(chosen: Filter) -> Figures:
    return load(_report, chosen)


def begin_run() -> int:
    """Notes the store's state, starts to follow it, and counts its tasks."""
    with st.spinner("Reading the store…"):
        stamp = st.session_state["stamp"] = _stamp()
    st.session_state["just_stamped"] = True
    with st.container(key="unseen_follower"):
        _follow()
    if isinstance(stamp, str):
        settings()  # if the fault is theirs, it is raised as such
        raise StoreError(stamp)
    return int(stamp["counts"]["tasks"])


@st.fragment(run_every=_POLL_SECONDS)
def _follow() -> None:
    """Draws the page again when the store has changed, and otherwise leaves it alone."""
    if not st.session_state.pop("just_stamped", False) and _stamp() != st.session_state.get("stamp"):
        st.rerun()


def _stamp() -> Figures | str:
    """The store's state and the settings, or why they cannot be read."""
    try:
        with opened().reading() as reader:
            return {
                # A store that is made anew, or put back from a copy, counts its revisions again.
                "counts": contents.counts(reader),
                "revision": reader.revision,
                "applied": reader.shared_value("applied"),
                "settings": settings(),
            }
    except ToolscopeError as error:
        return str(error)


def _report(selection: Selection) -> Figures:
    return build_report(selection, settings(), store=opened())


@st.cache_resource(max_entries=64, ttl=300, show_spinner=False)
def _remembered(key: str, _read: Callable[[], Any]) -> Any:
    return _read()

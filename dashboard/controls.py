"""Controls that Streamlit binds to a parameter of the URL.

It writes an option's label into the URL, so a label is the value itself. It also drops a value that is no option,
which would quietly widen a filter, so the URL's value is always among the options.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import streamlit as st

from toolscope.figures import variant_name

from . import address


def select(
    label: str, name: str, options: Sequence[str], *, everything: str | None = None, **style: Any
) -> str | None:
    """The first option is the default. If `everything` is given it comes first, and choosing it gives None."""
    shown = variant_name if name in address.NAMES else str
    values = {shown(value): value for value in (*options, address.get(name)) if value is not None}
    labels = [label for label in dict.fromkeys((everything, *values)) if label]
    chosen = st.selectbox(label, labels, **_bound(name), **style)
    return None if chosen is None or chosen == everything else values.get(chosen, chosen)


def narrow(label: str, options: Sequence[str]) -> str | None:
    """A box beside a heading, which chooses one of these or all."""
    name = label.lower()
    return select(label, name, options, everything=f"All {name}s", label_visibility="collapsed")


def select_many(label: str, name: str, options: Sequence[str], **style: Any) -> list[str]:
    offered = list(dict.fromkeys((*options, *address.get_all(name))))
    return st.multiselect(label, offered, select_all=False, persist_state="page", **_bound(name), **style)


def text(label: str, name: str, **style: Any) -> str:
    return (st.text_input(label, **_bound(name), **style) or "").strip()


def number(label: str, name: str, default: int, greatest: int, *, step: int = 1) -> int:
    """An empty box stands for the default, which may change as data arrives."""
    chosen = st.number_input(
        label, 1, greatest, None, step, placeholder=f"{default:,}", persist_state="page", **_bound(name)
    )
    return default if chosen is None else chosen


def switch(label: str, name: str, options: Sequence[str]) -> str:
    """The first option is the default."""
    chosen = st.segmented_control(
        label, options, default=options[0], required=True, label_visibility="collapsed", **_bound(name)
    )
    return chosen or options[0]


def _bound(name: str) -> dict[str, Any]:
    return {"key": name, "bind": "query-params", "on_change": _forget_what_follows, "args": (name,)}


def _forget_what_follows(changed: str) -> None:
    """Lists go back to their first page, and a newly chosen context is no longer the one with that call."""
    for name in list(st.query_params):
        if name.endswith("page") or (changed, name) == ("context", "context_call"):
            del st.query_params[name]

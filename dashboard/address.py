"""The URL is the dashboard's only state: links write it, and controls mirror it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, timezone
from typing import Any
from urllib.parse import urlencode

import streamlit as st

from toolscope.settings import parse_duration
from toolscope.store.queries import Filter

FILTERS = ("since", "variant", "service", "model")
_MAX_SINCE = timedelta(days=36_500)


def get(name: str) -> str | None:
    """The empty string is a value like any other: it is the variant of tasks that name none."""
    return st.query_params.get(name)


def whole_number(name: str, default: int, least: int, greatest: int) -> int:
    text = get(name) or ""
    return min(greatest, max(least, int(text[:18]))) if text.isascii() and text.isdigit() else default


def chosen_filter() -> Filter:
    since = None
    if duration := get("since"):
        # To the minute, so that answers can be remembered for that long.
        now = datetime.now(timezone.utc).replace(tzinfo=None, second=0, microsecond=0)
        since = now - min(timedelta(seconds=parse_duration(duration)), _MAX_SINCE)
    return Filter(since=since, variant=get("variant"), service=get("service"), model=get("model"))


def to_view(path: str, **parameters: str | None) -> str:
    """A link to another view, which keeps the filters. It is relative, so it works under a proxy's prefix."""
    return f"./{path}{_query({**{name: get(name) for name in FILTERS}, **parameters})}"


def to_tool(tool: str) -> str:
    return to_view("tools", tool=tool)


def to_task(variant: str, task_id: str) -> str:
    # `variant` would name the task too, but would stay on as a filter.
    return to_view("tasks", task=task_id, task_variant=None if get("variant") == variant else variant)


def changed(**parameters: str | None) -> str:
    """A link to this view with some parameters changed. None removes one."""
    return _query({**st.query_params.to_dict(), **parameters}) or "?"


def choose(
    label: str,
    name: str,
    options: Sequence[str | None],
    show: Callable[[Any], str] = str,
    *,
    labelled: bool = False,
) -> str | None:
    """A select box whose first option is the default."""
    value = get(name) if name in st.query_params else options[0]
    # In tuples, since to Streamlit None means that nothing is chosen.
    st.selectbox(
        label,
        [(option,) for option in dict.fromkeys((*options, value))],
        format_func=lambda option: show(option[0]),
        label_visibility="visible" if labelled else "collapsed",
        **mirrored(name, (value,), lambda option: option[0]),
    )
    return value


def mirrored(name: str, value: object, write: Callable[[Any], str | list[str] | None]) -> dict[str, Any]:
    """The arguments that tie a control to a parameter, which now stands for `value`."""
    key = f"control_{name}"
    # Setting it to what it already holds would wipe out what the reader is typing.
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value

    def on_change() -> None:
        if (written := write(st.session_state[key])) is None:
            st.query_params.pop(name, None)
        else:
            st.query_params[name] = written
        st.query_params.pop("page", None)

    return {"key": key, "on_change": on_change}


def _query(parameters: dict[str, str | None]) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value is not None})
    return query and f"?{query}"

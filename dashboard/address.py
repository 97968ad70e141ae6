"""The URL is the dashboard's only state. Links write it, and `controls` are bound to it."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from typing import NoReturn
from urllib.parse import urlencode

import streamlit as st

from toolscope.figures import from_variant_name, variant_name
from toolscope.store.queries import Filter
from toolscope.store.queries.filters import FILTERS, make_filter

Value = str | list[str] | None

# `task` opens a task's own page, so it is not carried from page to page as the others are.
KEPT_FILTERS = tuple(option for option in FILTERS if option.name != "task")
# A bound control drops an empty parameter, so the URL spells an empty name as it is shown.
NAMES = ("variant", "service", "model", "a", "b")


def get(name: str) -> str | None:
    value = st.query_params.get(name)
    return from_variant_name(value) if value and name in NAMES else value


def get_all(name: str) -> list[str]:
    return [value for value in st.query_params.get_all(name) if value]


def whole_number(name: str, default: int, least: int, greatest: int) -> int:
    text = get(name) or ""
    return min(greatest, max(least, int(text[:18]))) if text.isascii() and text.isdigit() else default


def chosen_filter() -> Filter:
    return _filter_for({name: value for name, value in _filters().items() if value or name in NAMES})


# "7d" names another moment on every run. Holding it for a minute lets answers be remembered for that long.
@st.cache_resource(ttl=60, max_entries=256, show_spinner=False)
def _filter_for(given: dict[str, Value]) -> Filter:
    return make_filter(**given)


def to_view(path: str, **parameters: Value) -> str:
    """A link to another view, which keeps the filters. It is relative, so it works under a proxy's prefix."""
    return f"./{path}{_query({**_filters(), **parameters})}"


def to_tool(tool: str, operation: str | None = None) -> str:
    return to_view("tools", tool=tool, operation=operation) + ("" if operation is None else "#operations")


def to_task(variant: str, task_id: str) -> str:
    # `variant` would name the task too, but would stay on as a filter.
    return to_view("tasks", task=task_id, task_variant=None if get("variant") == variant else variant)


def changed(**parameters: Value) -> str:
    """A link to this view with some parameters changed. None removes one."""
    present: dict[str, Value] = {name: st.query_params.get_all(name) for name in st.query_params}
    return _query(present | parameters) or "?"


def without_filters() -> str:
    return changed(**dict.fromkeys(_filters()))


def correct(**parameters: Value) -> NoReturn:
    """Ends this run and starts one at the changed URL, which takes the place of this one in the history."""
    url = json.dumps(changed(**parameters))
    with st.container(key="unseen_correction"):
        # The time makes the script new, so that the browser runs it again for the same URL.
        st.html(f"<script>toolscopeCorrect({url}) // {time.time()}</script>", unsafe_allow_javascript=True)
    st.stop()


def spell_out_empty_names() -> None:
    """An alert's link says `variant=` for the tasks that name no variant."""
    if empty := [name for name in NAMES if st.query_params.get(name) == ""]:
        correct(**dict.fromkeys(empty, ""))


def _filters() -> dict[str, Value]:
    return {option.name: (get_all if option.repeats else get)(option.name) for option in KEPT_FILTERS}


def _query(parameters: Mapping[str, Value]) -> str:
    given = {name: value for name, value in parameters.items() if value is not None}
    names = {name: variant_name(value) for name in NAMES if isinstance(value := given.get(name), str)}
    query = urlencode(given | names, doseq=True)
    return query and f"?{query}"

"""What surrounds every view: the tabs, the filters, and what to say when there is nothing to draw."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from toolscope.errors import ToolscopeError
from toolscope.render.colours import ToolColours
from toolscope.render.markup import stylesheet, tag
from toolscope.render.names import Names
from toolscope.store import StoreError
from toolscope.store.queries import Filter, Selection, contents, lists
from toolscope.store.queries.filters import FilterOption

from . import address, controls, draw, source
from .views import common, compare, loops, overview, replay, tasks, tools

View = Callable[[Filter, Names], None]

_HERE = Path(__file__).parent
_VIEWS: dict[str, tuple[str, View]] = {
    "": ("Overview", overview.show),
    "tools": ("Tools", tools.show),
    "tasks": ("Tasks", tasks.show),
    "replay": ("Replay", replay.show),
    "loops": ("Loops", loops.show),
    "compare": ("Compare", compare.show),
}
_TIMES = ("1h", "24h", "7d", "30d")
_NO_LIMIT = {"since": "All time", "until": "Now"}
_WRAP = """import toolscope

@toolscope.tool
def list_orders(status: str) -> str: ...

with toolscope.task("ticket-42") as task:
    toolscope.model_call(response)
    list_orders("paid")
    task.resolve()"""


def run() -> None:
    st.set_page_config(page_icon=_HERE / "icon.svg", layout="wide")
    # Streamlit's pages only say which view to draw. A control drawn inside one would be a new control on each.
    pages = [
        st.Page(lambda: None, title=f"{title} · toolscope", url_path=path or "overview", default=not path)
        for path, (title, _) in _VIEWS.items()
    ]
    page = st.navigation(pages, position="hidden")
    page.run()
    with st.container(key="unseen"):
        style, script = ((_HERE / name).read_text("utf-8") for name in ("shell.css", "links.js"))
        st.html(f"<style>{stylesheet()}{style}</style>")
        st.html(f"<script>{script}</script>", unsafe_allow_javascript=True)
    _tabs(page.url_path)
    bar, view = st.container(key="bar", horizontal=True), st.container(key="view")
    address.spell_out_empty_names()
    with view:
        show(page.url_path, bar)


def show(path: str, bar: DeltaGenerator) -> None:
    """Draws the filters in `bar`, and then one view."""
    try:
        if not source.begin_run():
            _welcome()
        choices, colours = source.load(_contents, Filter())
        with bar:
            for option in address.KEPT_FILTERS:
                _filter(option, choices.get(option.name, []))
        chosen = address.chosen_filter()
        names = Names(
            colours, address.to_tool, address.to_task, with_folders=True, flags=common.flags(chosen)
        )
        _VIEWS[path][1](chosen, names)
    except ToolscopeError as error:
        title = "The store cannot be read" if isinstance(error, StoreError) else "This view cannot be shown"
        draw.instead(tag("h1", title), tag("p.warning", str(error)))


def _contents(selection: Selection) -> tuple[dict[str, list[str]], ToolColours]:
    labels = [f"{row['key']}={row['value']}" for row in lists.common_labels(selection)]
    choices = {**contents.choices(selection.reader), "label": labels}
    return choices, ToolColours(contents.tool_names(selection.reader))


def _tabs(current: str) -> None:
    tabs = (
        tag("a", title, href=address.to_view(path), aria_current="page" if path == current else None)
        for path, (title, _) in _VIEWS.items()
    )
    draw.html(tag("nav", tag("strong", "toolscope"), *tabs))


def _filter(option: FilterOption, values: list[str]) -> None:
    name, label = option.name, option.name.capitalize()
    if name in _NO_LIMIT:
        how = "How long ago, as in 90m or 7d, or type a date in UTC, as in 2026-03-01 or 2026-03-01T14:30."
        controls.select(label, name, _TIMES, everything=_NO_LIMIT[name], accept_new_options=True, help=how)
    elif option.repeats:
        # A task has one value of each label, so a second could match nothing.
        taken = {pair.partition("=")[0] for pair in address.get_all(name)}
        free = [pair for pair in values if pair.partition("=")[0] not in taken]
        controls.select_many(f"{label}s", name, free, placeholder=f"Any {name}s", accept_new_options=True)
    else:
        controls.select(label, name, values, everything=f"All {name}s")


def _welcome() -> NoReturn:
    location = source.opened().location
    ways = (
        ("Try the demo", "toolscope demo\ntoolscope dashboard --store .toolscope-demo"),
        ("Import logs", f"toolscope import path/to/logs --store {shlex.quote(location)}"),
        ("Wrap your tools", _WRAP),
    )
    draw.html(
        tag("h1", "No tasks yet"),
        tag("p.muted", f"This page fills by itself once there are some in {location}."),
    )
    draw.instead(
        tag("div.findings", *(tag("div.finding", tag("h3", way), tag("pre", code)) for way, code in ways))
    )

"""What surrounds every view: the tabs, the filters, and what to say when there is nothing to draw."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

import streamlit as st

from toolscope.errors import ToolscopeError
from toolscope.report.colours import ToolColours
from toolscope.report.figures import variant_name
from toolscope.report.markup import stylesheet, tag
from toolscope.report.sections import Names
from toolscope.store import StoreError
from toolscope.store.queries import Filter, Selection, contents

from . import address, draw, source
from .views import compare, loops, overview, tasks, tools

View = Callable[[Filter, Names], None]

_HERE = Path(__file__).parent
_VIEWS: dict[str, tuple[str, View]] = {
    "": ("Overview", overview.show),
    "tools": ("Tools", tools.show),
    "tasks": ("Tasks", tasks.show),
    "loops": ("Loops", loops.show),
    "compare": ("Compare", compare.show),
}
_PERIODS = {
    None: "All time",
    "1h": "Last hour",
    "24h": "Last 24 hours",
    "7d": "Last 7 days",
    "30d": "Last 30 days",
}
_WRAP = """import toolscope

@toolscope.tool
def list_orders(status: str) -> str: ...

with toolscope.task("ticket-42") as task:
    toolscope.model_call(response)
    list_orders("paid")
    task.resolve()"""


def run() -> None:
    st.set_page_config(page_icon=_HERE / "icon.svg", layout="wide")
    pages = [
        st.Page(
            partial(_page, path), title=f"{title} · toolscope", url_path=path or "overview", default=not path
        )
        for path, (title, _) in _VIEWS.items()
    ]
    st.navigation(pages, position="hidden").run()


def _page(path: str) -> None:
    with st.container(key="unseen"):
        style, script = ((_HERE / name).read_text("utf-8") for name in ("shell.css", "links.js"))
        st.html(f"<style>{stylesheet()}{style}</style>")
        st.html(f"<script>{script}</script>", unsafe_allow_javascript=True)
    with st.container(key="bar"):
        tabs, *filters = st.columns([3.3, 1, 1.25, 1, 1.15], vertical_alignment="center")
    with tabs:
        _tabs(path)
    with st.container(key="view"):
        try:
            with st.spinner("Reading the store…"):
                total = source.task_total()
            if total:
                choices, colours = source.load(_contents, Filter())
                for column, name in zip(filters, address.FILTERS, strict=True):
                    with column:
                        _filter(name, choices)
                _VIEWS[path][1](address.chosen_filter(), Names(colours, address.to_tool, address.to_task))
            else:
                _welcome()
        except ToolscopeError as error:
            title = (
                "The store cannot be read" if isinstance(error, StoreError) else "This view cannot be shown"
            )
            draw.html(tag("h1", title), tag("p.warning", str(error)))
    source.follow()


def _contents(selection: Selection) -> tuple[dict[str, list[str]], ToolColours]:
    return contents.choices(selection.reader), ToolColours(contents.tool_names(selection.reader))


def _tabs(current: str) -> None:
    tabs = (
        tag("a", title, href=address.to_view(path), aria_current="page" if path == current else None)
        for path, (title, _) in _VIEWS.items()
    )
    draw.html(tag("nav", tag("strong", "toolscope"), *tabs))


def _filter(name: str, choices: dict[str, list[str]]) -> None:
    if name == "since":
        address.choose("Time", name, list(_PERIODS), lambda since: _PERIODS.get(since, f"Last {since}"))
    else:
        address.choose(
            name.capitalize(),
            name,
            [None, *choices[name]],
            lambda value: f"All {name}s" if value is None else variant_name(value),
        )


def _welcome() -> None:
    ways = (
        ("Try the demo", "toolscope demo\ntoolscope dashboard --store .toolscope-demo"),
        ("Import logs", "toolscope import path/to/logs"),
        ("Wrap your tools", _WRAP),
    )
    draw.html(
        tag("h1", "No tasks yet"),
        tag("p.muted", f"This page fills by itself once there are some in {source.opened()[0].location}."),
    )
    draw.html(
        tag("div.findings", *(tag("div.finding", tag("h3", way), tag("pre", code)) for way, code in ways))
    )

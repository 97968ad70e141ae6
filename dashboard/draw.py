"""Draws HTML, charts and tables. Users' text never goes through Streamlit's Markdown."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from toolscope.render import markup
from toolscope.render.chart import Chart
from toolscope.render.csv import to_csv
from toolscope.render.markup import Column, link, tag
from toolscope.report.headline import Figures

from . import address

_CSV_ROWS = 100_000


class Paging(NamedTuple):
    size: int = 25
    parameter: str = "page"  # ends in "page", so that a control takes the list back to its start


class StoredRows(NamedTuple):
    """A list that may be too long to hold. The functions take a limit, and for a page also an offset."""

    total: int
    page: Callable[[int, int], Sequence[Figures]]
    first: Callable[[int], Sequence[Figures]]  # called at a click on CSV, outside any run of the page


class Sorting(NamedTuple):
    key: str
    ascending: bool
    sortable: frozenset[str]

    @classmethod
    def chosen(cls, columns: Sequence[Column], default: str, *, ascending: bool = False) -> Sorting:
        keys, asked = frozenset(column.key for column in columns), address.get("sort")
        if asked is None or asked not in keys:
            return cls(default, ascending or address.get("order") == "asc", keys)
        return cls(asked, address.get("order") == "asc", keys)

    def header(self, column: Column) -> object:
        if column.key not in self.sortable:
            return column.label
        current = column.key == self.key
        ascending = not self.ascending if current else column.style != "number"
        arrow = (" ↑" if self.ascending else " ↓") if current else ""
        url = address.changed(sort=column.key, order="asc" if ascending else None, page=None)
        return link(column.label + arrow, url)


_ONE_PAGE = Paging(_CSV_ROWS)
_UNSORTED = Sorting("", False, frozenset())


def html(*children: object) -> None:
    st.html(str(tag("div.ts", *children, data_query=address.changed())))


def instead(*children: object) -> NoReturn:
    """Ends the run. After a whole one, Streamlit would take the controls that were not drawn out of the URL."""
    html(*children)
    st.stop()


def heading(title: object, hint: object = None) -> None:
    html(markup.heading(title, hint))


def remark(*children: object) -> None:
    html(tag("p.muted", *children))


def chart(drawn: Chart) -> None:
    st.vega_lite_chart(spec=drawn.spec(), width="stretch")


def warn(text: str) -> None:
    html(tag("p.warning", text))


def bar(name: str) -> DeltaGenerator:
    """A heading with its controls beside it."""
    return st.container(horizontal=True, vertical_alignment="bottom", key=f"{name}_bar")


def table(
    name: str,
    columns: Sequence[Column],
    rows: Sequence[Figures] | StoredRows,
    paging: Paging = _ONE_PAGE,
    *,
    sorting: Sorting = _UNSORTED,
    below: Callable[[Figures], object] = lambda row: None,
) -> None:
    """The page that the URL asks for, and a CSV of the whole list."""
    listed = rows if isinstance(rows, StoredRows) else _held(rows)
    total, size = listed.total, paging.size
    pages = max(1, math.ceil(total / size))
    page = address.whole_number(paging.parameter, 1, 1, pages)
    offset = (page - 1) * size

    def step(label: str, to: int) -> object:
        return link(label, address.changed(**{paging.parameter: str(to)}) if 1 <= to <= pages else None)

    shown = f"{offset + 1:,}–{min(total, offset + size):,} of {total:,}"
    pager = tag("div.pager.muted", step("Previous", page - 1), shown, step("Next", page + 1))
    with st.container(gap=None):
        html(markup.table(columns, listed.page(size, offset), sorting.header, below))
        with st.container(horizontal=True, vertical_alignment="center"):
            html(pager if pages > 1 else None)
            st.download_button(
                f"CSV (first {_CSV_ROWS:,})" if total > _CSV_ROWS else "CSV",
                lambda: _csv(columns, listed.first(_CSV_ROWS)),
                f"toolscope-{name}.csv",
                "text/csv",
                key=f"csv_{name}",
                on_click="ignore",
                type="tertiary",
                icon=":material/download:",
            )


def _csv(columns: Sequence[Column], rows: Sequence[Figures]) -> bytes:
    """The columns, and then the rows' other plain values, such as those that mark a figure as an estimate."""
    keys = dict.fromkeys(column.key for column in columns)
    for key, value in rows[0].items() if rows else ():
        if isinstance(value, str | int | float | None) and key != "task_key":
            keys[key] = None
    text = to_csv(list(keys), ([row[key] for key in keys] for row in rows))
    return text.encode("utf-8-sig")  # Excel needs the mark


def _held(rows: Sequence[Figures]) -> StoredRows:
    return StoredRows(
        len(rows), lambda limit, offset: rows[offset : offset + limit], lambda limit: rows[:limit]
    )

"""Draws HTML, charts and tables. Users' text never goes through Streamlit's Markdown."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn

import streamlit as st

from toolscope.render import markup
from toolscope.render.chart import Chart
from toolscope.render.csv import to_csv
from toolscope.render.markup import Column, link, tag
from toolscope.report.headline import Figures

from . import address

PAGE_ROWS = 25
CSV_ROWS = 100_000


@dataclass(frozen=True, slots=True)
class Paging:
    """The page of a list that the URL asks for."""

    total: int
    size: int = PAGE_ROWS
    parameter: str = "page"  # ends in "page", so that a control takes the list back to its start

    @property
    def pages(self) -> int:
        return max(1, -(-self.total // self.size))

    @property
    def page(self) -> int:
        return address.whole_number(self.parameter, 1, 1, self.pages)

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.size

    def of(self, rows: Sequence[Figures]) -> Sequence[Figures]:
        return rows[self.offset : self.offset + self.size]


@dataclass(frozen=True, slots=True)
class Sorting:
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


def table(
    name: str,
    columns: Sequence[Column],
    rows: Sequence[Figures],
    *,
    sorting: Sorting | None = None,
    paging: Paging | None = None,
    all_rows: Callable[[], Sequence[Figures]] | None = None,
    also: Sequence[str] = (),
    below: Callable[[Figures], object] | None = None,
) -> None:
    """`all_rows` gives the whole list for the CSV, and `also` its further keys, such as the rows' caveats.

    The list is read at the click, outside any run of the page.
    """

    def csv() -> bytes:
        keys = [*dict.fromkeys((*(key for column in columns for key in (column.key, *column.also)), *also))]
        text = to_csv(keys, ([row[key] for key in keys] for row in (all_rows() if all_rows else rows)))
        return text.encode("utf-8-sig")  # Excel needs the mark

    with st.container(gap=None):
        html(markup.table(columns, rows, sorting.header if sorting else None, below))
        with st.container(horizontal=True, vertical_alignment="center"):
            html(_pager(paging) if paging and paging.pages > 1 else None)
            label = f"CSV (first {CSV_ROWS:,})" if paging and paging.total > CSV_ROWS else "CSV"
            st.download_button(
                label,
                csv,
                f"toolscope-{name}.csv",
                "text/csv",
                key=f"csv_{name}",
                on_click="ignore",
                type="tertiary",
                icon=":material/download:",
            )


def _pager(paging: Paging) -> object:
    def step(label: str, page: int) -> object:
        url = address.changed(**{paging.parameter: str(page)})
        return link(label, url if 1 <= page <= paging.pages else None)

    shown = f"{paging.offset + 1:,}–{min(paging.total, paging.offset + paging.size):,} of {paging.total:,}"
    return tag("div.pager.muted", step("Previous", paging.page - 1), shown, step("Next", paging.page + 1))

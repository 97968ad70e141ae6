"""Pieces of HTML. Whatever is not already `Markup` is escaped, so users' text stays text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from importlib.resources import files

from markupsafe import Markup, escape

from toolscope.figures import UNKNOWN, shortened
from toolscope.render.columns import Column as Column
from toolscope.report.headline import Figures

_ONE_LINE_CHARS = 40
_MAX_NAME_CHARS = 160
# On a phone, each row of a wider table becomes a small card.
_NARROW_COLUMNS = 3
_CODE = re.compile(r"`([^`]+)`|\b(guard\.[a-z_]+(?:\([^()]*\))?)")


def tag(name: str, *children: object, **attributes: str | None) -> Markup:
    """`name` may carry classes, as in `div.card.wide`. Children and attributes of None are left out."""
    element, *classes = name.split(".")
    given = {"class": " ".join(classes) or None, **attributes}
    written = "".join(
        f' {key.replace("_", "-")}="{escape(value)}"' for key, value in given.items() if value is not None
    )
    return Markup(f"<{element}{written}>{join(children)}</{element}>")


def join(children: Iterable[object]) -> Markup:
    return Markup().join(escape(child) for child in children if child is not None)


def stylesheet() -> str:
    return files("toolscope.render").joinpath("style.css").read_text("utf-8")


def link(text: object, url: str | None) -> Markup:
    """A link that leaves the dashboard opens in a new tab."""
    if url is not None and "://" in url.partition("?")[0]:
        return tag("a", text, href=url, target="_blank", rel="noopener noreferrer")
    return tag("span" if url is None else "a", text, href=url)


def name(text: str) -> Markup:
    """A user's name for something, which cannot turn the direction of the text around it."""
    if len(text) <= _ONE_LINE_CHARS:
        return tag("bdi", text)
    return tag("bdi.long", shortened(text, _MAX_NAME_CHARS), title=text)


def copyable(text: str) -> Markup:
    """One click selects all of it, and on the dashboard copies it."""
    return tag("code.copy", tag("bdi", text), title=text, tabindex="0")


def with_code(text: str) -> Markup:
    """Marks up what stands between backticks, and the names of guards."""
    pieces = enumerate(_CODE.split(text))  # plain text, and then the pattern's two groups
    return join(tag("code", piece) if index % 3 else piece for index, piece in pieces if piece)


def swatch(colour: str, shape: str = "box") -> Markup:
    return tag(f"span.swatch.{shape}", style=f"background:{colour}")


def badge(text: str, tone: str = "plain") -> Markup:
    return tag(f"span.badge.{tone}", text)


def badges(*marks: tuple[object, str, str]) -> Markup:
    """Each is whether it applies, its text and its tone."""
    return join(badge(text, tone) for applies, text, tone in marks if applies)


def warning(text: str) -> Markup:
    return tag("p.warning", with_code(text))


def notes(texts: Iterable[str]) -> Markup:
    return tag("ul.notes", *(tag("li", with_code(text)) for text in texts))


def bar(share: float, colour: str) -> Markup:
    return tag("span.bar", tag("span", style=f"width:{min(1, max(0, share)):.1%};background:{colour}"))


def heading(title: object, hint: object = None) -> Markup:
    return tag("div.heading", tag("h2", title), hint and tag("p.muted", hint))


def card(label: str, value: object, detail: object = None, *, lead: bool = False) -> Markup:
    parts = tag("div.label", label), tag("div.value", value), tag("div.detail", detail)
    return tag("div.card.lead" if lead else "div.card", *parts)


def moment(time: datetime | None) -> str:
    return UNKNOWN if time is None else f"{time:%Y-%m-%d %H:%M}"


def table(
    columns: Sequence[Column],
    rows: Iterable[Figures],
    header: Callable[[Column], object] = lambda column: column.label,
    below: Callable[[Figures], object] = lambda row: None,
) -> Markup:
    """`below` gives what to show under a row, across its width."""

    def drawn(row: Figures) -> Iterator[Markup]:
        cells = (tag(f"td.{column.style}", column.show(row), data_label=column.label) for column in columns)
        yield tag("tr", *cells)
        if more := below(row):
            yield tag("tr.below", tag("td", more, colspan=str(len(columns))))

    head = tag("tr", *(tag(f"th.{column.style}", header(column), scope="col") for column in columns))
    body = tag("tbody", *(line for row in rows for line in drawn(row)))
    kind = "div.table.broad" if len(columns) > _NARROW_COLUMNS else "div.table"
    return tag(kind, tag("table", tag("thead", head), body))

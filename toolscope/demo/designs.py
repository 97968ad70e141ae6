"""Five ways to give an agent the same table."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable

import toolscope
from toolscope.demo.orders import ORDERS, with_status

_CUT_CHARS = 4000
_PAGE_ROWS = 20
_MOST_ROWS = 50


@toolscope.tool
def list_orders() -> str:
    """List the orders."""
    return json.dumps(ORDERS)


@toolscope.tool
def list_orders_cut() -> str:
    """List the orders."""
    return json.dumps(ORDERS)[:_CUT_CHARS]


@toolscope.tool
def list_orders_marked(status: str | None = None, offset: int = 0) -> str:
    """List the orders."""
    text = json.dumps(with_status(status)[offset:])
    if len(text) <= _CUT_CHARS:
        return text
    return (
        f"{text[:_CUT_CHARS]}\n[Truncated: these are the first {_CUT_CHARS:,} of {len(text):,} characters. "
        "Narrow the request by status.]"
    )


@toolscope.tool
def search_orders(status: str | None = None, offset: int = 0) -> str:
    """Search the orders by status, a page at a time."""
    rows = with_status(status)
    page = rows[offset : offset + _PAGE_ROWS]
    return json.dumps(
        {"total": len(rows), "offset": offset, "has_more": offset + len(page) < len(rows), "rows": page}
    )


@toolscope.tool
def find_orders(status: str | None = None) -> str:
    """List the orders with a status, if there are 50 at most."""
    rows = with_status(status)
    if len(rows) > _MOST_ROWS:
        return f"{len(rows):,} orders match, over the limit of 50. None were returned. Use count_orders."
    return json.dumps(rows)


@toolscope.tool
def count_orders() -> str:
    """Count the orders and sum their amounts, by status."""
    counts = Counter(order["status"] for order in ORDERS)
    amounts = {status: round(sum(order["amount"] for order in with_status(status)), 2) for status in counts}
    return json.dumps({status: {"orders": counts[status], "amount": amounts[status]} for status in counts})


@toolscope.tool
def send_reply(text: str) -> str:
    """Send the answer to the ticket."""
    return "Sent."


DESIGNS: dict[str, list[Callable[..., str]]] = {
    "every-row": [list_orders, send_reply],
    "silent-cut": [list_orders_cut, send_reply],
    "marked-cut": [list_orders_marked, send_reply],
    "paging": [search_orders, send_reply],
    "counts": [find_orders, count_orders, send_reply],
}

"""The whole bill as one picture: parts, then tools or names, then operations, each as tall as it is dear.

It is plain HTML, so that every piece is a link and its text fits any width.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from markupsafe import Markup

from toolscope.figures import percent
from toolscope.plural import count
from toolscope.render.breakdown_wording import BillTree, Share
from toolscope.render.colours import MUTED, OTHER_TOOLS, PART_COLOURS
from toolscope.render.markup import name, tag
from toolscope.render.names import Names

SMALLER = "smaller"
BY_TOOL = ("results", "arguments")
# A piece with less than this share of the picture's height has no room for its name.
_LEAST_NAMED = 0.028
_MEANINGS = {
    "thinking": "The model's earlier thinking, sent back to it with each call",
    "system": "The same text, sent with every call",
    "user": "What the user wrote, sent again with each later call",
    "replies": "What the model wrote, sent back to it with each later call",
    "summaries": "What took the place of the history at a compaction",
    "unlogged": "The system prompt and tool definitions, which were not recorded",
    "unexplained": "Billed, but nothing that was recorded accounts for it",
    "output": "What the model wrote, thinking included",
    "searches": "The provider's fees for the searches that it ran",
}


def parts_shown(bill: BillTree, only: str | None) -> list[Share]:
    """One part, the `SMALLER` ones that the whole picture merges, or else all."""
    if only == SMALLER:
        return _too_small(bill.parts, bill.total) or bill.parts
    return [part for part in bill.parts if part.part == only] or bill.parts


def bill_picture(
    bill: BillTree,
    names: Names,
    part_url: Callable[[str], str | None] = lambda part: None,
    only: str | None = None,
) -> Markup:
    parts = parts_shown(bill, only)
    drawn = sum(part.amount for part in parts)

    def piece(share: Share, depth: int, tool: str | None) -> Markup:
        url, colour = part_url(share.part), PART_COLOURS.get(share.part, MUTED)
        if depth == 1 and share.part in BY_TOOL:
            tool = share.label
        if tool is not None:
            url, colour = names.tool_url(tool, share.label if depth == 2 else None), names.colours(tool)
        meaning = _MEANINGS.get(share.part) if not depth and not share.within else None
        has_room = share.within and (not depth or share.within[0].amount >= _LEAST_NAMED * drawn)
        within = column(share.within, depth + 1, tool, url, colour) if has_room else None
        return _row(share, bill, url, colour, meaning, within)

    def column(shares: Sequence[Share], depth: int, tool: str | None, url: str | None, colour: str) -> Markup:
        small = _too_small(shares, drawn)
        rows = [piece(share, depth, tool) for share in shares[: len(shares) - len(small)]]
        if small:
            label = count(len(small), "other") if depth else count(len(small), "smaller part")
            merged = Share("", label, sum(share.amount for share in small), False, [])
            listed = ", ".join(share.label for share in small) if not depth else None
            of_tools = depth == 1 and small[0].part in BY_TOOL
            rows.append(_row(merged, bill, url, OTHER_TOOLS if of_tools else colour, listed, None))
        return tag(f"div.column.depth{depth}", *rows)

    return tag("div.bill", column(parts, 0, None, None if only else part_url(SMALLER), MUTED))


def _too_small(shares: Sequence[Share], drawn: float) -> list[Share]:
    """The largest always keeps its name, and one alone is not merged."""
    small = [share for share in shares[1:] if share.amount < _LEAST_NAMED * drawn]
    return small if len(small) > 1 else []


def _row(
    share: Share, bill: BillTree, url: str | None, colour: str, meaning: str | None, within: Markup | None
) -> Markup:
    amount, of_bill = bill.shown(share), percent(share.amount / bill.total)
    text = tag(
        "span.text",
        tag("span.label", name(share.label)),
        " ",
        tag("strong", amount),
        " ",
        tag("small", of_bill),
    )
    cell = tag(
        "a.piece" if url else "div.piece",
        text,
        href=url,
        title=f"{share.label}: {amount}, {of_bill} of the whole",
        style=f"--tone:{colour}",
    )
    beside = within or tag("div.meaning", meaning and tag("span.text", meaning))
    return tag("div.row", cell, beside, style=f"flex-grow:{1e6 * share.amount / bill.total:.0f}")

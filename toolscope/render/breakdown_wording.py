"""The bill by part, which the terminal words and the dashboard draws."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from toolscope.figures import dollars, percent, plain, rounded, shortened
from toolscope.render.wording import cost_of, is_partial
from toolscope.report.headline import Figures

PART_LABELS = {
    "results": "tool results",
    "arguments": "tool arguments",
    "thinking": "carried thinking",
    "definitions": "tool definitions",
    "system": "system prompt",
    "instructions": "instruction files",
    "listings": "listings",
    "injected": "injected text",
    "user": "user messages",
    "replies": "replies",
    "summaries": "summaries",
    "unlogged": "unlogged opening",
    "unexplained": "unexplained",
    "output": "output",
    "searches": "web searches",
}
# The report has a table of the tools. Of these parts, the largest name is given here.
_WITH_A_NAME = ("instructions", "listings", "injected")
_NAME_CHARS = 30
_NEGLIGIBLE = 0.02


class Share(NamedTuple):
    """A part of the bill, a tool or name in that part, or an operation of that tool."""

    part: str
    label: str
    amount: float
    estimated: bool
    within: list[Share]  # the largest first


class BillTree(NamedTuple):
    parts: list[Share]  # the largest first
    total: float
    priced: bool  # the amounts are dollars, with output; or else input tokens

    def shown(self, share: Share) -> str:
        return "~" * share.estimated + (dollars(share.amount) if self.priced else rounded(share.amount))


def part_name(part: str) -> str:
    return PART_LABELS[part].capitalize()


def bill_of(report: Figures) -> BillTree:
    cost, tools = report["cost"], {tool["tool"]: tool for tool in report["tools"]}
    priced = bool(cost["usd"])
    by_part: dict[str, list[Share]] = defaultdict(list)
    for row in report["breakdown"]:
        part, amount = row["part"], row["cost_usd" if priced else "tokens"] or 0
        # An unlogged opening and the unexplained rest are differences of the provider's own counts.
        estimated = row["basis"] == "estimated" and part not in ("unlogged", "unexplained")
        tool = tools.get(row["name"]) if part == "results" else None
        operations = _operations(tool, amount, priced=priced) if tool else []
        by_part[part].append(Share(part, row["name"], amount, estimated, operations))
    if priced:
        for part, usd in (("output", cost["output_usd"]), ("searches", cost["search_usd"])):
            by_part[part].append(Share(part, "", usd or 0, False, []))
    parts = _ranked(_whole_part(part, shares) for part, shares in by_part.items())
    return BillTree(parts, cost["usd"] if priced else report["input_tokens"] or 0, priced)


def _whole_part(part: str, shares: list[Share]) -> Share:
    total = sum(share.amount for share in shares)
    estimated = sum(share.amount for share in shares if share.estimated) > total / 2
    named = any(share.label and share.amount for share in shares) and part != "unlogged"
    within = [share._replace(label=share.label or "(unnamed)") for share in shares] if named else []
    return Share(part, part_name(part), total, estimated, _ranked(within))


def _operations(tool: Figures, amount: float, *, priced: bool) -> list[Share]:
    if len(tool["operations"]) < 2:
        return []
    return _ranked(
        Share(
            "results",
            row["operation"],
            (row["cost_usd"] or 0) if priced else amount * (row["share_of_tool"] or 0),
            False,
            [],
        )
        for row in tool["operations"]
    )


def _ranked(shares: Iterable[Share]) -> list[Share]:
    return sorted((share for share in shares if share.amount > 0), key=lambda share: -share.amount)


def bill_line(report: Figures) -> str:
    """The parts by dollars, with output among them, or by tokens without prices. Empty when no usage is known."""
    if not (tokens := report["input_tokens"]):
        return ""
    bill, usd = bill_of(report), report["cost"]["usd"]
    shown, rest = [], 0.0
    for part in bill.parts:
        if part.amount >= _NEGLIGIBLE * bill.total or part.part == "results":
            shown.append(_in_words(part, bill))
        else:
            rest += part.amount
    if rest >= _NEGLIGIBLE * bill.total:
        shown.append(f"others {percent(rest / bill.total)}")
    with_output = "" if usd is None else f" ({cost_of(report, usd)} with output)"
    return (
        f"{'At least ' if is_partial(report) else ''}{tokens:,} input tokens{with_output}: {', '.join(shown)}"
    )


def _in_words(part: Share, bill: BillTree) -> str:
    share = percent(part.amount / bill.total)
    details = [share] if bill.priced else []
    if part.part in _WITH_A_NAME and part.within and part.within[0].amount > part.amount / 2:
        details.append(f"mostly {shortened(plain(part.within[0].label), _NAME_CHARS)}")
    amount = f"{'about ' if part.estimated else ''}{dollars(part.amount) if bill.priced else share}"
    said = f"{PART_LABELS[part.part]} {amount}"
    return f"{said} ({', '.join(details)})" if details else said

"""The bill by part, in words."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from toolscope.figures import dollars, percent, plain, shortened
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
}
# The report has a table of the tools. Of these parts, the largest name is given here.
_WITH_A_NAME = ("instructions", "listings", "injected")
_NAME_CHARS = 30
_NEGLIGIBLE = 0.02


def bill_line(report: Figures) -> str:
    """The parts by dollars, with output among them, or by tokens without prices. Empty when no usage is known."""
    if not (tokens := report["input_tokens"]):
        return ""
    cost = report["cost"]
    measure, whole = ("cost_usd", cost["usd"]) if cost["usd"] else ("tokens", tokens)
    by_part: dict[str, list[Figures]] = defaultdict(list)
    for row in report["breakdown"]:
        by_part[row["part"]].append({**row, "amount": row[measure] or 0})
    if cost["usd"]:
        for part, usd in (("output", cost["output_usd"]), ("web searches", cost["search_usd"])):
            by_part[part].append({"name": "", "amount": usd or 0, "basis": "observed"})

    shown, rest = [], 0.0
    for part, rows in sorted(by_part.items(), key=lambda entry: -_total(entry[1])):
        if _total(rows) >= _NEGLIGIBLE * whole or (part == "results" and _total(rows)):
            shown.append(_part(part, rows, whole, priced=bool(cost["usd"])))
        else:
            rest += _total(rows)
    if rest >= _NEGLIGIBLE * whole:
        shown.append(f"others {percent(rest / whole)}")
    with_output = "" if cost["usd"] is None else f" ({cost_of(report, cost['usd'])} with output)"
    return (
        f"{'At least ' if is_partial(report) else ''}{tokens:,} input tokens{with_output}: {', '.join(shown)}"
    )


def _part(part: str, rows: Sequence[Figures], whole: float, *, priced: bool) -> str:
    total, largest = _total(rows), max(rows, key=lambda row: row["amount"])
    # An unlogged opening and the unexplained rest are differences of the provider's own counts.
    guessed = [row for row in rows if row["basis"] == "estimated" and part not in ("unlogged", "unexplained")]
    estimated = _total(guessed) > total / 2
    details = [percent(total / whole)] if priced else []
    if part in _WITH_A_NAME and largest["amount"] > total / 2:
        details.append(f"mostly {shortened(plain(largest['name']), _NAME_CHARS)}")
    amount = f"{'about ' if estimated else ''}{dollars(total) if priced else percent(total / whole)}"
    said = f"{PART_LABELS.get(part, part)} {amount}"
    return f"{said} ({', '.join(details)})" if details else said


def _total(rows: Sequence[Figures]) -> float:
    return float(sum(row["amount"] for row in rows))

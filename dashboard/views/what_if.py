"""What a change to one tool's results would have saved."""

from __future__ import annotations

from collections.abc import Sequence

import streamlit as st

from toolscope.errors import ToolscopeError
from toolscope.figures import dollars, number, percent
from toolscope.records import MAX_COUNT
from toolscope.render.markup import card, link, tag
from toolscope.render.sections import break_even_card
from toolscope.replay.policy import WhatIf
from toolscope.report.headline import Figures
from toolscope.report.what_if import what_if
from toolscope.store.queries import Filter

from .. import address, controls, draw, source

_CHANGES = {
    "cap": "Each result is cut at this size. If the model fetches the rest, a cap can cost more than it saves.",
    "drop": "The fields that you choose are left out of each row.",
    "minify": "JSON is sent in its shortest form, with the same data.",
    "tsv": "Rows are sent as TSV, which names each field once.",
}


def show(tool: Figures, fields: Sequence[str], report: Figures, chosen: Filter) -> None:
    draw.heading("What if", "replayed, assuming that the agent behaves the same")
    left, right = st.columns(2)
    with left:
        kind = controls.select("Change", "what_if", list(_CHANGES) if fields else ["cap"]) or ""
    with right:
        change = _change(kind, tool, fields)
    said = _CHANGES.get(kind, f"Choose one of {', '.join(_CHANGES)}.")
    if change is None:
        return draw.remark(said)
    try:
        result = source.load(what_if, chosen, change, source.settings())
    except ToolscopeError as error:
        return draw.warn(str(error))
    draw.html(_cards(result, report), tag("p.warning", result["reason"]) if result["reason"] else None)
    url = address.to_view("replay", policy=str(change))
    draw.remark(said, " ", link("See it on the costliest task", url))


def _cards(result: Figures, report: Figures) -> object:
    saved, share, usd = result["saving_tokens"], result["share_of_input"], result["saving_usd"]
    before, after = (side["input_tokens_per_resolved_task"] for side in (report, result))
    of_input = None if share is None or not saved else f"{percent(share or 1e-9)} of the input"
    how = "estimated from a sample" if result["saving_usd_sampled"] else "at the rates that were paid"
    return tag(
        "div.cards",
        card("Money saved", dollars(usd), "no price is known" if usd is None else how),
        card("Tokens saved", number(saved), of_input),
        break_even_card(result["break_even_calls"]),
        None if before is None else card("Per resolved task", number(after), f"input tokens, now {before:,}"),
    )


def _change(kind: str, tool: Figures, fields: Sequence[str]) -> WhatIf | None:
    if kind == "minify":
        return WhatIf(tool["tool"], form="minify")
    if kind == "tsv":
        return WhatIf(tool["tool"])
    if kind == "drop":
        dropped = controls.select_many("Fields", "drop", fields)
        return WhatIf(tool["tool"], drop=tuple(dropped)) if dropped else None
    if kind != "cap":
        return None
    # A tool within its budget starts from a cap that would change something.
    p95 = tool["p95_tokens"] or 0
    default = tool["budget"] if p95 > tool["budget"] else max(1, int(float(f"{p95 / 2:.1g}")))
    cap = controls.number("At most, in tokens", "cap", min(default, MAX_COUNT), MAX_COUNT, step=100)
    return WhatIf(tool["tool"], cap=cap)

"""The sections that the dashboard and the HTML file share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from markupsafe import Markup

from toolscope.figures import UNKNOWN, dollars, interval, number, percent, rounded, variant_name
from toolscope.plural import count
from toolscope.render import columns, wording
from toolscope.render.breakdown_wording import part_name
from toolscope.render.colours import ALARM, CAUTION, MISS, MUTED, OTHER_TOOLS, PART_COLOURS, TOOL_COLOURS
from toolscope.render.finding_wording import is_fix
from toolscope.render.markup import Column, badge, bar, card, join, link, name, swatch, table, tag, with_code
from toolscope.render.names import Names
from toolscope.report.headline import Figures
from toolscope.report.notes import OF_METHOD
from toolscope.report.picture import Picture
from toolscope.report.picture_columns import STACKED

_OUTCOMES = {
    "resolved": ("resolved", "good"),
    "failed": ("failed", "bad"),
    "unknown": ("no outcome", "plain"),
}


def task_facts(task: Figures) -> Markup:
    variant = join(("variant ", name(task["variant"]), " · ")) if task["variant"] else None
    usd = (
        None
        if task["cost_usd"] is None
        else join((at_least(dollars(task["cost_usd"]), task["unpriced"]), " · "))
    )
    return join(
        (variant, usd, big_number(task["input_tokens"]), " input tokens ", outcome_badge(task["outcome"]))
    )


def task_cell(row: Figures, names: Names) -> Markup:
    """With the variant underneath."""
    variant = tag("div.muted", name(row["variant"])) if row["variant"] else None
    return join((names.task(row["variant"], row["task_id"]), variant))


def outcome_badge(outcome: str) -> Markup:
    return badge(*_OUTCOMES[outcome])


def big_number(value: int | None, mark: str = "") -> Markup:
    """Rounded, with the exact figure on hover. `mark` goes before one that is known, such as "~"."""
    if value is None:
        return Markup(UNKNOWN)
    return tag(
        "span", mark + rounded(value), title=None if rounded(value) == number(value) else number(value)
    )


def headline(report: Figures, change: Figures | None) -> Markup:
    lead = wording.lead(report)
    cards = (
        card(
            f"Input tokens {lead.unit}", big_number(lead.tokens), _headline_detail(report, change), lead=True
        ),
        cost_card(report, f"{dollars(lead.usd)} {lead.unit}"),
        _saving_card(report),
        input_card(report),
        _cache_card(report["cache"]),
        _resolve_card(report),
    )
    return tag("div.cards", *cards)


def _resolve_card(report: Figures) -> Markup | None:
    tasks = report["tasks"]
    if not (decided := tasks["resolved"] + tasks["failed"]):
        return None
    unknown = f"; {tasks['unknown']:,} unknown" if tasks["unknown"] else ""
    outcomes = f"{tasks['resolved']:,} of {decided:,}{unknown or ' tasks'}"
    return card("Resolve rate", percent(report["resolve_rate"]), outcomes)


def input_card(report: Figures, *, lead: bool = False) -> Markup:
    tokens = at_least(big_number(report["input_tokens"]), wording.is_partial(report))
    return card("Input tokens", tokens, f"in {count(report['model_calls'], 'model call')}", lead=lead)


def cost_card(report: Figures, detail: str) -> Markup:
    usd, unpriced = report["cost"]["usd"], report["cost"]["unpriced_models"]
    detail = "no price is known" if usd is None else "without unpriced models" if unpriced else detail
    return card("Cost", at_least(dollars(usd), unpriced or wording.is_partial(report)), detail)


def at_least(figure: str | Markup, partial: object) -> Markup:
    """A figure that is too low if `partial`, because usage, prices or records are missing."""
    return join((tag("small", "at least ") if partial and figure != UNKNOWN else None, figure))


def _cache_card(cache: Figures) -> Markup | None:
    if cache["read_share"] is None:
        return None
    cost = f" cost {dollars(cache['missed_usd'])}" if cache["missed_usd"] else ""
    return card("Read from the cache", percent(cache["read_share"]), wording.misses(cache["misses"]) + cost)


def _saving_card(report: Figures) -> Markup | None:
    if not any(map(is_fix, report["findings"])):
        return None
    label, usd, whole = "Fixes could save", report["total_saving_usd"], report["cost"]["usd"]
    if usd and whole:
        return card(label, dollars(usd), f"{percent(usd / whole)} of the cost")
    tokens, share = report["total_saving_tokens"], report["total_saving_share"]
    if share is None:
        return card(label, big_number(tokens), "tokens")
    return card(
        label, percent(share), "of the measured input" if wording.is_partial(report) else "of the input"
    )


def _headline_detail(report: Figures, change: Figures | None) -> object:
    if report["input_tokens"] is None:
        return "no usage was recorded"
    per_task = report["input_tokens_per_resolved_task"] is None
    if change is None or change["per_task"] != per_task:
        return (
            f"over {count(report['measured_tasks'], 'task')}" if per_task else "failed tasks' input included"
        )
    tone = {"lower": "good", "higher": "bad"}.get(change["verdict"], "plain")
    said = f" {change['against']}{'' if tone != 'plain' else ', within chance'}"
    return tag("span", badge(percent(change["value"], signed=True), tone), said, title=interval(change))


def warnings(report: Figures) -> Markup:
    return join(
        tag("p.warning", with_code(note["text"])) for note in report["notes"] if note["kind"] not in OF_METHOD
    )


def footnotes(report: Figures) -> Markup:
    texts = [note["text"] for note in report["notes"] if note["kind"] in OF_METHOD]
    if report["findings"]:
        texts.append(report["savings_assume"])
    return tag("ul.notes", *(tag("li", with_code(text)) for text in texts))


def bill_heading(report: Figures) -> tuple[str, str]:
    """The title of the bill's picture, and what it covers."""
    usd, partial = report["cost"]["usd"], wording.is_partial(report)
    if usd:
        lower = "At least " if partial or report["cost"]["unpriced_models"] else ""
        return "Where the money goes", f"{lower}{dollars(usd)} in all"
    lower = "At least " if partial else ""
    return "Where the input goes", f"{lower}{number(report['input_tokens'])} tokens, with no known price"


def variant_columns(rows: Sequence[Figures], url: Callable[[str], str | None]) -> list[Column]:
    """For a table beside a chart, in half the page."""
    left_out = ("tool_calls", "loop_count", "input_tokens" if rows[0]["cost_usd"] else "cost_usd")
    drawn = redrawn(
        columns.VARIANTS, variant=lambda row: link(name(variant_name(row["variant"])), url(row["variant"]))
    )
    return [column for column in drawn if column.key not in left_out]


def costliest_variants(report: Figures) -> list[Figures]:
    return columns.by_cost(sorted(columns.variant_rows(report), key=lambda row: -(row["input_tokens"] or 0)))


def redrawn(shared: Sequence[Column], **draws: Callable[[Figures], object]) -> list[Column]:
    """The shared columns, with links or bars in place of the plain text of those with these keys."""
    return [replace(column, draw=draws.get(column.key, column.draw)) for column in shared]


def tools_table(tools: Sequence[Figures], names: Names, operations: int | None) -> Markup:
    def tool(row: Figures) -> Markup:
        if "operation" in row:
            return tag("span.operation", tag("code", name(row["operation"])))
        return names.tool(row["tool"])

    return table(redrawn(columns.TOOLS, tool=tool), columns.tool_rows(tools, operations))


def measured(value: int | None, greatest: float, colour: str, *, estimated: bool = False) -> Markup:
    """A number beside its bar."""
    return with_bar(("~" if estimated and value is not None else "") + number(value), value, greatest, colour)


def with_bar(shown: object, value: float | None, greatest: float, colour: str) -> Markup:
    return tag("span.measured", tag("span", shown), bar((value or 0) / (greatest or 1), colour))


def cost_column(rows: Sequence[Figures], colour: Callable[[Figures], str] = lambda row: MUTED) -> Column:
    """Each row's `cost_usd` beside its bar."""
    greatest = max((row["cost_usd"] or 0 for row in rows), default=0)
    return Column(
        "Cost",
        "cost_usd",
        lambda row: with_bar(dollars(row["cost_usd"]), row["cost_usd"], greatest, colour(row)),
    )


def legend(picture: Picture, names: Names) -> Markup:
    tools, parts = picture.tools, {(block.band.part, block.band.tool) for block in picture.blocks}
    names = replace(names, colours=names.colours.among(tools))
    entries = [names.tool(tool) for tool in tools[:TOOL_COLOURS]]
    if ("results", None) in parts or tools[TOOL_COLOURS:]:
        entries.append(tag("span.tool", swatch(OTHER_TOOLS), "Other tools"))
    entries += (
        tag("span.tool", swatch(PART_COLOURS[part]), part_name(part))
        for part in STACKED
        if (part, None) in parts and part != "results"
    )
    marks = (
        (picture.loops, "line", ALARM, "Loop"),
        (picture.stalls, "line", CAUTION, "Stall"),
        (picture.misses, "miss", MISS, "Cache miss"),
    )
    entries += (
        tag("span.tool", tag(f"span.swatch.{shape}", style=f"background:{colour}"), label)
        for found, shape, colour, label in marks
        if found
    )
    if any(block.band.truncation != "none" for block in picture.blocks):
        entries.append(tag("span.tool", tag("span.swatch.cut", style=f"background:{ALARM}"), "Cut result"))
    return join((tag("div.legend", *entries), tag("ul.notes", *(tag("li", note) for note in picture.notes))))

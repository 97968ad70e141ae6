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
from toolscope.render.markup import Column, badge, bar, card, join, link, name, notes, swatch, tag, warning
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
    usd = join((at_least(dollars(task["cost_usd"]), task["unpriced"]), " · "))
    tokens = join((big_number(task["input_tokens"]), " input tokens "))
    return join((variant, None if task["cost_usd"] is None else usd, tokens, outcome_badge(task["outcome"])))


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
    exact = None if rounded(value) == number(value) else number(value)
    return tag("span", mark + rounded(value), title=exact)


def headline(report: Figures, change: Figures | None) -> Markup:
    lead, detail = wording.lead(report), _headline_detail(report, change)
    return tag(
        "div.cards",
        card(f"Input tokens {lead.unit}", big_number(lead.tokens), detail, lead=True),
        cost_card(report, report["cost"]["usd"], f"{dollars(lead.usd)} {lead.unit}"),
        _saving_card(report),
        input_card(report),
        _cache_card(report["cache"]),
        _resolve_card(report),
    )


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


def break_even_card(share: float | None) -> Markup | None:
    return None if share is None else card("Break-even", percent(share), "more model calls would cancel it")


def cost_card(report: Figures, usd: float | None, detail: str) -> Markup:
    unpriced = report["cost"]["unpriced_models"]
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


def warnings(told: Sequence[Figures]) -> Markup:
    """Those of a report's notes that say that its figures may mislead."""
    return join(warning(note["text"]) for note in told if note["kind"] not in OF_METHOD)


def footnotes(told: Sequence[Figures], *more: str) -> Markup:
    """The others, which say how the figures were worked out."""
    return notes((*(note["text"] for note in told if note["kind"] in OF_METHOD), *more))


def report_footnotes(report: Figures) -> Markup:
    return footnotes(report["notes"], *([report["savings_assume"]] if report["findings"] else []))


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


def redrawn(shared: Sequence[Column], **draws: Callable[[Figures], object]) -> list[Column]:
    """The shared columns, with links or bars in place of the plain text of those with these keys."""
    return [replace(column, draw=draws.get(column.key, column.draw)) for column in shared]


def tool_or_operation(row: Figures, names: Names) -> Markup:
    """An operation's row stands under its tool's."""
    if row.get("operation") is None:
        return names.tool(row["tool"])
    return tag("span.operation", tag("code", name(row["operation"])))


def with_bars(column: Column, among: Sequence[Figures] | int, colour: str | Names = MUTED) -> Column:
    """The column, with a bar beside each figure. `among` are all the rows, or else their greatest figure.

    With `Names` for a colour, each row has that of its tool.
    """
    greatest = among if isinstance(among, int) else max((row[column.key] or 0 for row in among), default=0)

    def draw(row: Figures) -> Markup:
        shade = colour if isinstance(colour, str) else colour.colours(row["tool"])
        drawn = bar((row[column.key] or 0) / (greatest or 1), shade)
        return tag("span.measured", tag("span", column.show(row)), drawn)

    return replace(column, draw=draw)


def legend(picture: Picture, names: Names) -> Markup:
    tools, parts = picture.tools, {(block.band.part, block.band.tool) for block in picture.blocks}
    names = replace(names, colours=names.colours.among(tools))
    layers = (part for part in STACKED if part != "results")
    keys = (
        (("results", None) in parts or tools[TOOL_COLOURS:], "box", OTHER_TOOLS, "Other tools"),
        *(((part, None) in parts, "box", PART_COLOURS[part], part_name(part)) for part in layers),
        (picture.loops, "line", ALARM, "Loop"),
        (picture.stalls, "line", CAUTION, "Stall"),
        (picture.misses, "miss", MISS, "Cache miss"),
        (any(block.band.truncation != "none" for block in picture.blocks), "cut", ALARM, "Cut result"),
    )
    entries = (
        tag("span.tool", swatch(colour, shape), label) for drawn, shape, colour, label in keys if drawn
    )
    return join((tag("div.legend", *map(names.tool, tools[:TOOL_COLOURS]), *entries), notes(picture.notes)))

"""The sections that the dashboard and the HTML file share."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from markupsafe import Markup

from toolscope.figures import UNKNOWN, dollars, interval, number, percent, variant_name
from toolscope.plural import count
from toolscope.render import columns, finding_wording, wording
from toolscope.render.colours import (
    ALARM,
    CAUTION,
    MISS,
    MUTED,
    OTHER_TOOLS,
    PARTS,
    TOOL_COLOURS,
    ToolColours,
)
from toolscope.render.markup import Column, badge, bar, card, join, link, name, swatch, table, tag
from toolscope.report.headline import Figures
from toolscope.report.notes import OF_METHOD
from toolscope.report.picture import Picture

_TOOLS_SHOWN = 5
_OPERATIONS_SHOWN = 5
_PASSES = ("Compaction and advisor passes", "#a88fb866")
_OUTCOME_TONES = {"resolved": "good", "failed": "bad", "unknown": "plain"}
_CODE = re.compile(r"`([^`]+)`|\b(guard\.[a-z_]+(?:\([^()]*\))?)")


@dataclass(frozen=True, slots=True)
class Names:
    """How tools and tasks are shown: in which colour, and leading where."""

    colours: ToolColours
    tool_url: Callable[[str], str | None] = lambda tool: None
    task_url: Callable[[str, str], str | None] = lambda variant, task_id: None
    with_folders: bool = False  # a log's folder names its user and project, so a shared file leaves it out

    def tool(self, tool: str) -> Markup:
        return tag("span.tool", swatch(self.colours(tool)), link(name(tool), self.tool_url(tool)))

    def task(self, variant: str, task_id: str) -> Markup:
        return link(name(task_id), self.task_url(variant, task_id))


def task_facts(task: Figures) -> Markup:
    variant = join(("variant ", name(task["variant"]), " · ")) if task["variant"] else None
    return join((variant, f"{number(task['input_tokens'])} input tokens ", outcome_badge(task["outcome"])))


def outcome_badge(outcome: str) -> Markup:
    return badge(outcome, _OUTCOME_TONES[outcome])


def headline(report: Figures, change: Figures | None) -> Markup:
    lead = wording.lead(report)
    cards = (
        card(f"Input tokens {lead.unit}", number(lead.tokens), _headline_detail(report, change), lead=True),
        _resolve_card(report),
        input_card(report),
        cost_card(report, f"{dollars(lead.usd)} {lead.unit}"),
        _cache_card(report["cache"]),
        _saving_card(report),
    )
    return tag("div.cards", *cards)


def _resolve_card(report: Figures) -> Markup | None:
    tasks = report["tasks"]
    if not (decided := tasks["resolved"] + tasks["failed"]):
        return None
    unknown = f"; {tasks['unknown']:,} more unknown" if tasks["unknown"] else ""
    outcomes = f"{tasks['resolved']:,} of {count(decided, 'task')}{unknown}"
    return card("Resolve rate", percent(report["resolve_rate"]), outcomes)


def input_card(report: Figures, *, lead: bool = False) -> Markup:
    tokens = at_least(number(report["input_tokens"]), wording.is_partial(report))
    return card("Input tokens", tokens, f"in {count(report['model_calls'], 'model call')}", lead=lead)


def cost_card(report: Figures, detail: str) -> Markup:
    usd, unpriced = report["cost"]["usd"], report["cost"]["unpriced_models"]
    detail = "no price is known" if usd is None else "leaves out unpriced models" if unpriced else detail
    return card("Cost", at_least(dollars(usd), unpriced or wording.is_partial(report)), detail)


def at_least(figure: str, partial: object) -> Markup:
    """A figure that is too low if `partial`, because usage, prices or records are missing."""
    return join((tag("small", "at least ") if partial and figure != UNKNOWN else None, figure))


def _cache_card(cache: Figures) -> Markup | None:
    if cache["read_share"] is None:
        return None
    cost = f" cost {dollars(cache['missed_usd'])}" if cache["missed_usd"] else ""
    return card("Read from the cache", percent(cache["read_share"]), wording.misses(cache["misses"]) + cost)


def _saving_card(report: Figures) -> Markup:
    label, usd, whole = "Fixes could save", report["total_saving_usd"], report["cost"]["usd"]
    if usd and whole:
        return card(label, dollars(usd), f"{percent(usd / whole)} of the cost")
    tokens, share = report["total_saving_tokens"], report["total_saving_share"]
    if share is None:
        return card(label, number(tokens), "tokens")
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
    return join(tag("p.warning", note["text"]) for note in report["notes"] if note["kind"] not in OF_METHOD)


def footnotes(report: Figures) -> Markup:
    texts = [note["text"] for note in report["notes"] if note["kind"] in OF_METHOD]
    if report["findings"]:
        texts.append(report["savings_assume"])
    return tag("ul.notes", *(tag("li", text) for text in texts))


def input_shares(report: Figures, colours: ToolColours) -> list[dict[str, Any]]:
    """Where the input goes. The shares sum to the input tokens."""
    tools = sorted(report["tools"], key=lambda tool: -tool["billed_tokens"])
    listed = _TOOLS_SHOWN + (len(tools) == _TOOLS_SHOWN + 1)
    shown, rest = tools[:listed], tools[listed:]
    parts = {**PARTS, "passes": _PASSES}
    if arguments := wording.arguments_share(report):
        parts["turns"] = f"{parts['turns'][0]} ({arguments})", parts["turns"][1]
    shares = [
        *((it["tool"], it["tool"], it["billed_tokens"], colours(it["tool"])) for it in shown),
        (None, count(len(rest), "other tool"), sum(it["billed_tokens"] for it in rest), OTHER_TOOLS),
        *((None, label, report["input_parts"].get(part), colour) for part, (label, colour) in parts.items()),
    ]
    return [
        {
            "tool": tool,
            "name": label,
            "tokens": tokens,
            "share": tokens / report["input_tokens"],
            "colour": colour,
        }
        for tool, label, tokens, colour in shares
        if tokens
    ]


def share_columns(names: Names) -> list[Column]:
    def part(row: Figures) -> Markup:
        if row["tool"] is None:
            return tag("span.tool", swatch(row["colour"]), row["name"])
        return names.tool(row["tool"])

    return [
        Column("Part", "name", part, "name"),
        Column("Input tokens", "tokens"),
        Column("Share", "share", lambda row: percent(row["share"])),
    ]


variant_rows = columns.variant_rows


def variant_columns(rows: Sequence[Figures], url: Callable[[str], str | None]) -> list[Column]:
    key = "input_tokens_per_resolved_task"
    greatest = max(row[key] or 0 for row in rows) or 1
    drawn = redrawn(
        columns.VARIANTS,
        variant=lambda row: link(name(variant_name(row["variant"])), url(row["variant"])),
        input_tokens_per_resolved_task=lambda row: measured(row[key], greatest, MUTED),
    )
    # The table stands beside a chart, in half the page.
    return [column for column in drawn if column.key not in ("input_tokens", "tool_calls", "loop_count")]


def redrawn(shared: Sequence[Column], **draws: Callable[[Figures], object]) -> list[Column]:
    """The shared columns, with links or bars in place of the plain text of those with these keys."""
    return [replace(it, draw=draws[it.key]) if it.key in draws else it for it in shared]


def tools_table(tools: Sequence[Figures], names: Names) -> Markup:
    def tool(row: Figures) -> Markup:
        if "operation" in row:
            return tag("span.operation", tag("code", name(row["operation"])))
        return names.tool(row["tool"])

    return table(redrawn(columns.TOOLS, tool=tool), columns.tool_rows(tools, _OPERATIONS_SHOWN))


def measured(value: int | None, greatest: float, colour: str, *, estimated: bool = False) -> Markup:
    """A number beside its bar."""
    shown = ("~" if estimated and value is not None else "") + number(value)
    return tag("span.measured", tag("span", shown), bar((value or 0) / (greatest or 1), colour))


def findings(found: Sequence[Figures], names: Names, *, examples: bool = True) -> Markup:
    if not found:
        return tag("p.muted", "No findings.")
    return join(
        tag(
            "section.group",
            tag("h3.muted", group.title),
            tag(
                "div.findings",
                *(_finding(rank, one, found, names, examples) for rank, one in enumerate(group.findings, 1)),
            ),
        )
        for group in finding_wording.finding_groups(found)
    )


def _finding(rank: int, finding: Figures, among: Sequence[Figures], names: Names, example: bool) -> Markup:
    tool = join((names.tool(finding["tool"]), " ")) if finding["tool"] else None
    is_fix, amount = finding_wording.is_fix(finding), finding_wording.amount(finding)
    agent, advice = finding_wording.agent_of(finding, among), finding_wording.advice(finding)
    marks = (
        (amount, "good" if is_fix else "plain"),
        (finding_wording.catch(finding), "plain"),
        (agent, "plain"),
    )
    return tag(
        "div.finding",
        tag("h3", f"{rank}. " if is_fix else None, tool, finding["title"]),
        tag("p", with_code(finding["evidence"])),
        fix(advice, "Fix" if is_fix else "To try") if advice else None,
        tag("p.muted", finding["risk"]) if finding["risk"] else None,
        tag(
            "div.foot",
            *(badge(text, tone) for text, tone in marks if text),
            _example(finding, names) if example else None,
        ),
    )


def _example(finding: Figures, names: Names) -> Markup:
    task, call = names.task(finding["example_variant"], finding["example_task_id"]), finding["example_call"]
    if call is None:
        return tag("span.muted", "Example: ", task)
    whole = wording.call_place(call) if names.with_folders else None
    place = tag("span", name(wording.call_place(call, short=True)), title=whole)
    return tag("span.muted", "Example: ", task, ", ", link(place, call["url"]))


def with_code(text: str) -> Markup:
    return join(
        tag("code", piece) if at % 3 else piece for at, piece in enumerate(_CODE.split(text)) if piece
    )


def fix(advice: str, label: str = "Fix") -> Markup:
    return tag("p.fix", tag("strong", f"{label}: "), with_code(advice))


def legend(picture: Picture, names: Names) -> Markup:
    tools, parts = picture.tools, {(block.band.part, block.band.tool) for block in picture.blocks}
    names = replace(names, colours=names.colours.among(tools))
    entries = [names.tool(tool) for tool in tools[:TOOL_COLOURS]]
    if ("results", None) in parts or tools[TOOL_COLOURS:]:
        entries.append(tag("span.tool", swatch(OTHER_TOOLS), "Other tools"))
    entries += (
        tag("span.tool", swatch(colour), label)
        for part, (label, colour) in PARTS.items()
        if (part, None) in parts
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

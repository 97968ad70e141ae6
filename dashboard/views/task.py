"""One task: its picture, its fixes, and its calls by context."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from markupsafe import Markup

from toolscope.figures import dollars, number, percent, shortened
from toolscope.plural import count
from toolscope.records import TaskKey
from toolscope.render import sections, wording
from toolscope.render.columns import dollar_column, is_estimated
from toolscope.render.finding_wording import savings_line
from toolscope.render.markup import Column, badge, card, copyable, heading, join, link, moment, name, tag
from toolscope.render.names import Names
from toolscope.report.contexts import ContextSummary, summarise_contexts
from toolscope.report.headline import Figures
from toolscope.report.picture import Picture, analyse_stored, build_picture
from toolscope.store.queries import Filter, Selection, lists
from toolscope.store.queries.filters import describe_filter

from .. import address, controls, draw, source
from . import calls, common

_CONTEXTS_SHOWN = 8
_CALLS_SHOWN = 25


def show(task: Figures, chosen: Filter, names: Names) -> None:
    key = task["variant"], task["task_id"]
    alone = Filter(variant=key[0], task_id=key[1])
    report = source.report(alone)
    in_dollars = address.get("measure") == "cost" and report["input_usd"] is not None
    context = address.get("context")
    contexts, picture = source.load(_drawn, Filter(), key, context, in_dollars)
    opened = _opened(contexts)
    common.name_tasks(names, [task])
    names = replace(names, colours=names.colours.among(picture.tools), flags=common.flags(alone))
    _title(task, chosen, names)
    draw.html(
        _context_cards(opened, report) if opened else _cards(task, report), sections.warnings(report["notes"])
    )

    with draw.bar("picture"):
        hint = "Each band is one result, sent again and again."
        draw.heading(f"What each model call {'cost' if in_dollars else 'was sent'}", hint)
        if report["input_usd"] is not None:
            controls.switch("Measure", "measure", ("tokens", "cost"))
        if len(contexts) > 1 or context is not None:
            options = [one.context for one in contexts]
            controls.narrow("Context", options)
    if context is not None and opened is None:
        draw.warn(f"This task has no context {context!r}. Choose another in the box above.")
    elif picture.blocks:
        common.picture(picture, names, 380)
    else:
        draw.remark("No model call with a known input was seen here, so there is nothing to draw.")
    if cache := wording.cache_line(report["cache"]):
        draw.remark(f"In the whole task: {cache}" if opened else cache)
    where = "What to do, in the whole task" if opened else "What to do"
    common.findings(
        heading(where, f"{savings_line(report)}."), report["findings"], report, names, examples=False
    )
    if len(contexts) > 1:
        _contexts(contexts)
    if task["tool_calls"]:
        _calls(key, context, len(contexts) > 1, names)
    draw.html(sections.report_footnotes(report))


def _opened(contexts: Sequence[ContextSummary]) -> ContextSummary | None:
    """The URL names a context and one of its calls. The call decides, since names change while a task runs."""
    named, call = address.get("context"), address.get("context_call")
    if named is None:
        return None
    holding = [one for one in contexts if call in one.call_ids]
    # Ids that only count a log's lines come again in other contexts.
    namesakes = [one for one in holding or contexts if one.context == named]
    opened = next(iter(namesakes or holding), None)
    if opened and not (holding and opened.context == named):
        address.correct(context=opened.context, context_call=opened.call_ids[0])
    return opened


def _drawn(
    selection: Selection, key: TaskKey, context: str | None, in_dollars: bool
) -> tuple[list[ContextSummary], Picture]:
    settings = source.settings()
    analysis = analyse_stored(selection.reader, key)
    picture = build_picture(analysis, context, prices=settings.prices, in_dollars=in_dollars)
    return list(summarise_contexts(analysis, settings.prices)), picture


def _title(task: Figures, chosen: Filter, names: Names) -> None:
    variant = join(("variant ", name(task["variant"]), " · ")) if task["variant"] else None
    facts = join((variant, task["ended_at"] and f"last active {moment(task['ended_at'])} UTC"))
    labels = source.load(lists.task_labels, Filter(), (task["variant"], task["task_id"]))
    pairs = (f"{row['key']}={row['value']}" for row in labels)
    said = names.date_and_length(task["variant"], task["task_id"])
    common.title(
        said or name(task["task_id"]),
        copyable(task["task_id"]) if said else None,
        sections.outcome_badge(task["outcome"]),
        tag("span.muted", facts),
        *(link(tag("code", name(pair)), address.to_view("tasks", label=pair)) for pair in pairs),
    )
    if ignored := describe_filter(replace(chosen, variant=None)):
        draw.remark(f"A task that is opened is shown whether or not it matches the filter ({ignored}).")


def _cards(task: Figures, report: Figures) -> Markup:
    parts, whole = report["input_parts"], task["input_tokens"]
    share = f"{percent(parts['results'] / whole)} of the input" if whole else None
    wasted = report["wasted_tokens"], report["stalled_tokens"]
    waste = f"{number(None if None in wasted else sum(wasted))} tokens wasted"
    stuck = task["loops"] or task["stalls"]
    return tag(
        "div.cards",
        sections.input_card(report, lead=True),
        card("Carried tokens", _carried(task["carried_tokens"], report), share),
        card("Tool calls", number(task["tool_calls"]), f"to {count(len(report['tools']), 'tool')}"),
        card("Loops and stalls", f"{task['loops']:,} and {task['stalls']:,}", waste if stuck else None),
        sections.cost_card(report, report["cost"]["usd"], "input and output"),
    )


def _context_cards(context: ContextSummary, report: Figures) -> Markup:
    whole = f"the whole task has {number(report['input_tokens'])}"
    usd = f"the whole task's is {dollars(report['input_usd'])}"
    return tag(
        "div.cards",
        card("Input tokens of this context", sections.big_number(context.input_tokens), whole, lead=True),
        card("Carried tokens", _carried(context.carried_tokens, report), "in this context"),
        card("Tool calls", number(context.tool_calls), f"to {count(context.tools, 'tool')}"),
        card("Loops and stalls", f"{context.loops:,} and {context.stalls:,}", "in this context"),
        card(
            "Input cost",
            dollars(context.input_usd),
            "no price is known" if context.input_usd is None else usd,
        ),
    )


def _carried(tokens: int | None, report: Figures) -> Markup:
    return sections.big_number(tokens, "~" * any(map(is_estimated, report["tools"])))


def _contexts(contexts: Sequence[ContextSummary]) -> None:
    ranked = sorted(contexts, key=lambda one: (one.input_usd or 0, one.input_tokens or 0), reverse=True)
    rows = [one._asdict() for one in ranked]

    def context(row: Figures) -> Markup:
        opened = badge("shown") if row["context"] == address.get("context") else None
        url = address.changed(context=row["context"], context_call=row["call_ids"][0], page=None)
        return join((link(name(row["context"]), f"./tasks{url}"), " ", opened))

    columns = (
        Column("Context", "context", context, "name"),
        sections.with_bars(Column("Input tokens", "input_tokens"), rows),
        dollar_column("Input cost", "input_usd"),
        Column("Model calls", "model_calls"),
        Column("Tool calls", "tool_calls"),
    )
    draw.heading("Contexts", "Each sub-agent has its own. The costliest comes first.")
    draw.table("contexts", columns, rows, draw.Paging(_CONTEXTS_SHOWN, "context_page"))


def _calls(key: TaskKey, context: str | None, several: bool, names: Names) -> None:
    def tool(call: Figures) -> Markup:
        return join((names.tool(call["tool"]), " ", calls.operation(call)))

    def turn(call: Figures) -> Markup:
        within = tag("span.muted", tag("bdi", shortened(call["context"], 22), title=call["context"]), " · ")
        return join((within if several and context is None else None, f"{call['turn']:,}"))

    leading = [
        Column("After model call", "turn", turn, "name"),
        Column("Tool", "tool", tool, "wrapped"),
    ]
    draw.heading("Tool calls", None if context is None else "of this context")
    search = lists.CallSearch(task=key, context=context, sort="turn", ascending=True)
    calls.table(search, Filter(), leading, names, _CALLS_SHOWN)

"""Pieces that several views draw."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NoReturn

from markupsafe import Markup

from toolscope.figures import dollars, variant_name
from toolscope.render import sections, wording
from toolscope.render.colours import MUTED
from toolscope.render.finding_list import finding_list
from toolscope.render.finding_wording import finding_groups, is_fix
from toolscope.render.markup import Column, join, link, name, tag
from toolscope.render.names import Names
from toolscope.render.picture_chart import task_picture
from toolscope.report.headline import Figures
from toolscope.report.overview import tasks_named
from toolscope.report.picture import Picture
from toolscope.store.queries import Filter, lists
from toolscope.store.queries.filters import as_flags, no_match

from .. import address, draw, source

_FINDINGS_OF_EACH_KIND = 3

VARIANT = Column("Variant", "variant", lambda row: name(variant_name(row["variant"])), "name")
OUTCOME = Column("Outcome", "outcome", lambda row: sections.outcome_badge(row["outcome"]), "text")
COST = Column(
    "Cost",
    "cost_usd",
    lambda task: sections.at_least(dollars(task["cost_usd"]), task["unpriced"] or wording.is_partial(task)),
    also=("unpriced",),
)


def title(text: object, *beside: object) -> None:
    draw.html(tag("div.title", tag("h1", text), *beside))


def nothing_matches(chosen: Filter) -> NoReturn:
    clear = link("Clear the filters", address.without_filters())
    draw.instead(tag("h1", "No tasks"), tag("p", no_match(chosen), " ", clear))


def picture(drawn: Picture, names: Names, height: int) -> None:
    draw.chart(task_picture(drawn, names.colours, height))
    draw.html(sections.legend(drawn, names))


def flags(chosen: Filter) -> list[str]:
    """With these, a command reads these tasks. A database's address may hold a password, so it is left out."""
    store = os.environ.get("TOOLSCOPE_STORE")
    return as_flags(chosen) + ([f"--store={store}"] if store and "://" not in store else [])


def name_tasks(names: Names, rows: Sequence[Figures] = (), report: Figures | None = None) -> None:
    """Looks up the date and length of the tasks that are about to be shown."""
    if keys := tasks_named(report, rows):
        names.starts.update(source.load(lists.starts, Filter(), keys))


def top_findings(found: Sequence[Figures], *, fixes: bool) -> tuple[list[Figures], Markup | None]:
    """The few fixes or observations that matter, unless the URL asks for all, and the link to the other choice."""

    def of_kind(each: int | None) -> list[Figures]:
        groups = finding_groups(found, each)
        return [finding for group in groups for finding in group.findings if is_fix(finding) == fixes]

    top, everything = of_kind(_FINDINGS_OF_EACH_KIND), of_kind(None)
    if len(top) == len(everything):
        return top, None
    if address.get("findings") == "all":
        return everything, link("Show the top ones", address.changed(findings=None))
    return top, link(f"Show all {len(everything):,}", address.changed(findings="all"))


def fixes(
    title: str,
    found: Sequence[Figures],
    report: Figures,
    names: Names,
    hint: str = "",
    *,
    examples: bool = True,
) -> None:
    """Every fix among these findings, in full."""
    if chosen := [finding for finding in found if is_fix(finding)]:
        draw.heading(title, hint or None)
        draw.html(finding_list(chosen, report, names, examples=examples))


def observations(found: Sequence[Figures], report: Figures, names: Names, *, examples: bool = True) -> None:
    shown, more = top_findings(found, fixes=False)
    if shown or more:
        draw.heading("Costs with no sure fix", join(("No saving counts these. ", more)))
    if shown:
        # With nothing to do, what to try is all that there is to say.
        in_full = 0 if any(map(is_fix, found)) else 1
        draw.html(finding_list(shown, report, names, in_full=in_full, examples=examples))


def is_estimated(tool: Figures) -> bool:
    return bool(tool["estimated_calls"] or tool["sized_from_usage_calls"])


def task_column(names: Names) -> Column:
    return Column("Task", "task_id", lambda row: sections.task_cell(row, names), "name", ("variant",))


def tool_column(names: Names) -> Column:
    return Column("Tool", "tool", lambda row: names.tool(row["tool"]), "name")


def input_column(greatest: int) -> Column:
    def tokens(task: Figures) -> object:
        shown = sections.measured(task["input_tokens"], greatest, MUTED)
        return sections.at_least(shown, task["input_tokens"] is not None and wording.is_partial(task))

    return Column("Input tokens", "input_tokens", tokens, also=("model_calls_without_usage", "dropped"))

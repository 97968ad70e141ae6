"""Pieces that several views draw."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import NoReturn

from markupsafe import Markup

from toolscope.figures import dollars, number
from toolscope.render import sections, wording
from toolscope.render.columns import size_of
from toolscope.render.finding_list import finding_list
from toolscope.render.finding_wording import OBSERVATIONS, fixes_and_observations
from toolscope.render.markup import Column, join, link, tag
from toolscope.render.names import Names
from toolscope.render.picture_chart import task_picture
from toolscope.report.headline import Figures
from toolscope.report.overview import tasks_named
from toolscope.report.picture import Picture
from toolscope.store.queries import Filter, lists
from toolscope.store.queries.filters import as_flags, no_match

from .. import address, draw, source

FINDINGS_SHOWN = 3
CARRIED = Column("Carried tokens", "carried_tokens", lambda row: size_of(row, "carried_tokens"))


def title(text: object, *beside: object) -> None:
    draw.html(tag("div.title", tag("h1", text), *beside))


def nothing_matches(chosen: Filter) -> NoReturn:
    clear = link("Clear the filters", address.without_filters())
    draw.instead(tag("h1", "No tasks"), tag("p", no_match(chosen), " ", clear))


def report_of(chosen: Filter, names: Names) -> Figures:
    """Ends the run if no task matches."""
    report = source.report(chosen)
    if not report["tasks"]["total"]:
        nothing_matches(chosen)
    name_tasks(names, report=report)
    return report


def stored_rows(
    total: int, query: Callable[..., Sequence[Figures]], chosen: Filter, names: Names, **arguments: object
) -> draw.StoredRows:
    """Of a query that takes `limit` and `offset`, and whose rows each name a task."""

    def page(limit: int, offset: int) -> Sequence[Figures]:
        rows = source.load(query, chosen, limit=limit, offset=offset, **arguments)
        name_tasks(names, rows)
        return rows

    return draw.StoredRows(total, page, lambda limit: source.read(query, chosen, limit=limit, **arguments))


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


def few_or_all(few: list[Figures], everything: list[Figures]) -> tuple[list[Figures], Markup | None]:
    """The findings that the URL asks for, and the link to the other choice."""
    if len(few) == len(everything):
        return few, None
    if address.get("findings") == "all":
        return everything, link("Show the top ones", address.changed(findings=None))
    return few, link(f"Show all {len(everything):,}", address.changed(findings="all"))


def findings(
    heading: Markup, found: Sequence[Figures], report: Figures, names: Names, *, examples: bool = True
) -> None:
    """Every fix among these in full, under this heading, and then the observations."""
    if fixes := fixes_and_observations(found)[0]:
        draw.html(heading, finding_list(fixes, report, names, examples=examples))
    observations(found, report, names, examples=examples)


def observations(found: Sequence[Figures], report: Figures, names: Names, *, examples: bool = True) -> None:
    fixes, everything = fixes_and_observations(found)
    shown, more = few_or_all(fixes_and_observations(found, FINDINGS_SHOWN)[1], everything)
    if everything:
        draw.heading(OBSERVATIONS, join(("No saving counts these. ", more)))
    if shown:
        # With nothing to do, what to try is all that there is to say.
        draw.html(finding_list(shown, report, names, in_full=0 if fixes else 1, examples=examples))


def task_column(names: Names) -> Column:
    return Column("Task", "task_id", lambda row: sections.task_cell(row, names), "name")


def task_columns(greatest: int) -> tuple[Column, Column, Column]:
    """A task's outcome, its input tokens against the `greatest`, and its cost."""

    def tokens(task: Figures) -> Markup:
        return sections.at_least(number(task["input_tokens"]), wording.is_partial(task))

    def cost(task: Figures) -> Markup:
        return sections.at_least(dollars(task["cost_usd"]), task["unpriced"] or wording.is_partial(task))

    return (
        Column("Outcome", "outcome", lambda task: sections.outcome_badge(task["outcome"]), "text"),
        sections.with_bars(Column("Input tokens", "input_tokens", tokens), greatest),
        Column("Cost", "cost_usd", cost),
    )

"""Pieces that several views draw."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from toolscope.figures import variant_name
from toolscope.render import sections, wording
from toolscope.render.colours import MUTED
from toolscope.render.finding_wording import finding_groups
from toolscope.render.markup import Column, join, link, name, tag
from toolscope.render.picture_chart import task_picture
from toolscope.render.sections import Names
from toolscope.report.headline import Figures
from toolscope.report.picture import Picture
from toolscope.store.queries import Filter
from toolscope.store.queries.filters import no_match

from .. import address, draw

_FINDINGS_OF_EACH_KIND = 3

VARIANT = Column("Variant", "variant", lambda row: name(variant_name(row["variant"])), "name")
OUTCOME = Column("Outcome", "outcome", lambda row: sections.outcome_badge(row["outcome"]), "text")


def title(text: object, *beside: object) -> None:
    draw.html(tag("div.title", tag("h1", text), *beside))


def nothing_matches(chosen: Filter) -> NoReturn:
    clear = link("Clear the filters", address.without_filters())
    draw.instead(tag("h1", "No tasks"), tag("p", no_match(chosen), " ", clear))


def picture(drawn: Picture, names: Names, height: int) -> None:
    draw.chart(task_picture(drawn, names.colours, height))
    draw.html(sections.legend(drawn, names))


def findings(
    title: str, found: Sequence[Figures], names: Names, *, hint: str = "", examples: bool = True
) -> None:
    groups = finding_groups(found, _FINDINGS_OF_EACH_KIND)
    top = [finding for group in groups for finding in group.findings]
    everything, more = address.get("findings") == "all", None
    if len(found) > len(top):
        label = "Show the top ones" if everything else f"Show all {len(found):,} findings"
        more = link(label, address.changed(findings=None if everything else "all"))
    draw.heading(title, join((hint and f"{hint}. ", more)))
    draw.html(sections.findings(found if everything else top, names, examples=examples))


def is_estimated(tool: Figures) -> bool:
    return bool(tool["estimated_calls"] or tool["sized_from_usage_calls"])


def task_column(names: Names) -> Column:
    """With the variant underneath."""

    def task(row: Figures) -> object:
        variant = tag("div.muted", name(row["variant"])) if row["variant"] else None
        return join((names.task(row["variant"], row["task_id"]), variant))

    return Column("Task", "task_id", task, "name", ("variant",))


def tool_column(names: Names) -> Column:
    return Column("Tool", "tool", lambda row: names.tool(row["tool"]), "name")


def input_column(greatest: int) -> Column:
    def tokens(task: Figures) -> object:
        shown = sections.measured(task["input_tokens"], greatest, MUTED)
        return sections.at_least(shown, task["input_tokens"] is not None and wording.is_partial(task))

    return Column("Input tokens", "input_tokens", tokens, also=("model_calls_without_usage", "dropped"))

"""The tasks: sorted, searched and paged in SQL."""

from __future__ import annotations

from dataclasses import replace

import streamlit as st

from toolscope.figures import variant_name
from toolscope.plural import count
from toolscope.render.markup import Column, badge, moment, name, tag
from toolscope.render.names import Names
from toolscope.store.queries import Filter, lists

from .. import address, controls, draw, source
from . import common, task

_OUTCOMES = ("resolved", "failed", "unknown")
_RUNS_SHOWN = 25


def show(chosen: Filter, names: Names) -> None:
    if (task_id := address.get("task")) is None:
        return _list(chosen, names)
    variant = address.get("task_variant") if chosen.variant is None else chosen.variant
    found = source.load(lists.tasks, Filter(task_id=task_id, variant=variant), lists.TaskSearch(), 2)
    if not found:
        return _missing(task_id, variant, names)
    if len(found) > 1:
        of_one_task = dict.fromkeys(("task", "context", "context_call", "page", "sort", "order"))
        address.correct(**of_one_task, q=task_id)
    task.show(found[0], chosen, names)


def _missing(task_id: str, variant: str | None, names: Names) -> None:
    where = "" if variant is None else f" in variant {variant_name(variant)}"
    common.title(name(task_id))
    draw.warn(f"There is no task {task_id!r}{where}. It will appear here if it arrives.")
    prices = source.settings().prices
    if runs := source.load(lists.tasks, Filter(task_id=task_id), lists.TaskSearch(), _RUNS_SHOWN, 0, prices):
        draw.heading("Its runs in other variants")
        elsewhere = replace(
            names, task_url=lambda other, _: address.to_view("tasks", task=task_id, variant=other)
        )
        draw.table("tasks", _columns(max(row["input_tokens"] or 0 for row in runs), elsewhere), runs)


def _list(chosen: Filter, names: Names) -> None:
    title, searching, outcomes = st.columns([3, 2.25, 1.4], vertical_alignment="center")
    with searching:
        text = controls.text("Search", "q", placeholder="Search task ids", label_visibility="collapsed")
    with outcomes:
        outcome = controls.narrow("Outcome", _OUTCOMES)
    search = lists.TaskSearch(text, outcome, "cost_usd")
    total, greatest = source.load(lists.task_extent, chosen, search)
    with title:
        common.title("Tasks", tag("span.muted", count(total, "task")))
    if not total and (text or outcome):
        return draw.remark("No task matches this search.")
    if not total:
        common.nothing_matches(chosen)
    columns = _columns(greatest, names)
    sorting = draw.Sorting.chosen(columns, search.sort)
    search = replace(search, sort=sorting.key, ascending=sorting.ascending)
    rows = common.stored_rows(
        total, lists.tasks, chosen, names, search=search, prices=source.settings().prices
    )
    draw.table("tasks", columns, rows, draw.Paging(), sorting=sorting)


def _columns(greatest: int, names: Names) -> list[Column]:
    def flagged(label: str, key: str, tone: str) -> Column:
        return Column(label, key, lambda row: badge(f"{row[key]:,}", tone) if row[key] else "0")

    return [
        Column("Task", "task_id", lambda row: names.task(row["variant"], row["task_id"]), "name"),
        Column("Variant", "variant", lambda row: name(variant_name(row["variant"])), "name"),
        *common.task_columns(greatest),
        Column("Carried", "carried_tokens"),
        Column("Model calls", "model_calls"),
        Column("Tool calls", "tool_calls"),
        flagged("Loops", "loops", "bad"),
        flagged("Stalls", "stalls", "warn"),
        Column("Last active (UTC)", "ended_at", lambda row: moment(row["ended_at"])),
    ]

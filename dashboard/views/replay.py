"""What the recorded runs would have cost under a policy, and how that depends on its threshold."""

from __future__ import annotations

from collections.abc import Sequence

import streamlit as st
from markupsafe import Markup

from toolscope.errors import ToolscopeError
from toolscope.figures import dollars, percent, rounded, shortened
from toolscope.plural import count
from toolscope.render import replay_charts, sections
from toolscope.render import replay_wording as wording
from toolscope.render.finding_list import fix
from toolscope.render.finding_wording import agent_of
from toolscope.render.markup import badge, badges, card, join, link, name, notes, tag, warning
from toolscope.render.names import Names
from toolscope.replay.build import Recommendation, Replay, build_replay
from toolscope.replay.curve import Curve, TaskFigures, build_curve, thresholds_of
from toolscope.replay.policy import Policy
from toolscope.report.headline import Figures
from toolscope.settings import Settings
from toolscope.store.queries import Filter

from .. import address, controls, draw, source
from . import common

_HOW_TO_WRITE = f"Choose a policy, or type your own.\n\n{wording.HOW_TO_WRITE}"


def show(chosen: Filter, names: Names) -> None:
    settings = source.settings()
    grid = source.load(build_replay, chosen, settings)
    if any(note["kind"] == "no_match" for note in grid["notes"]):
        common.nothing_matches(chosen)
    if not grid["policies"]:
        draw.instead(tag("h1", "Replay"), *(warning(note["text"]) for note in grid["notes"]))
    if not (spec := address.get("policy")):
        address.correct(policy=_first_policy(grid))
    with draw.bar("replay"):
        common.title("Replay", tag("span.muted", wording.recorded_line(grid)))
        tried = [row["policy"] for row in grid["policies"]]
        controls.select("Policy", "policy", tried, index=None, accept_new_options=True, help=_HOW_TO_WRITE)
    try:
        curve = _policy(spec, grid, chosen, settings, names)
    except ToolscopeError as error:
        draw.warn(str(error))
        curve = None
    _others(grid, spec)
    draw.html(notes((curve or grid)["assumptions"]))


def _first_policy(grid: Replay) -> str:
    """The best one that has a curve: by what it saves where it is recommended, or else of the modest ones."""

    def rank(row: Figures) -> tuple[float, ...]:
        advised = [one for one in grid["recommended"] if one["policy"] == row["policy"]]
        saving = sum(one["saving_usd"] or 0 for one in advised)
        has_curve = bool(thresholds_of(Policy.parse(row["policy"])))
        return has_curve, bool(advised), saving, row["verdict"] == "saves", row["modest"]

    return max(grid["policies"], key=rank)["policy"]


def _policy(spec: str, grid: Replay, chosen: Filter, settings: Settings, names: Names) -> Curve:
    policy = Policy.parse(spec)
    usable, asked = thresholds_of(policy), address.get("vary")
    curve = source.load(build_curve, chosen, settings, spec, asked if asked in usable else None)
    figures = curve["policy"]
    draw.html(_cards(curve), *(warning(note["text"]) for note in curve["notes"]))
    said = tag("p", tag("strong", f"{wording.sentence(figures)} "), figures["reason"])
    fixes = (fix(one["advice"], _for_whom(one, grid)) for one in grid["recommended"] if one["policy"] == spec)
    draw.html(tag("div.finding", said, *fixes))
    if curve["points"]:
        left, right = st.columns([1.15, 1], gap="large")
        with left:
            _curve(curve, policy, usable)
    with right if curve["points"] else st.container():
        if curve["task"]:
            _task(curve["task"], names)
    return curve


def _for_whom(one: Recommendation, grid: Replay) -> str:
    """The cards are about all the agents together, so each fix says what its own agent would save."""
    agent = agent_of(one, grid["recommended"])
    return f"{f'For {agent}, it' if agent else 'It'} saves {wording.saving_of(one)}"


def _cards(curve: Curve) -> Markup:
    before, after, about = curve["recorded"], curve["policy"], "~" if curve["sampled"] else ""

    def changed(change: float | None, recorded: str) -> Markup:
        tone = "plain" if not change else "good" if change < 0 else "bad"
        return join((badge(wording.signed(change), tone), f" from {recorded}"))

    priced, saved = after["input_usd"] is not None, after["saving_usd"] or 0
    margin, cost = after["saving_usd_margin"], changed(after["cost_change"], dollars(before["input_usd"]))
    edits = f"in {count(after['edits'], 'edit')}" if after["edits"] else None
    cards = (
        card("Input cost", about + dollars(after["input_usd"]), cost, lead=True),
        card(
            "Costs more by" if saved < 0 else "Saves",
            about + dollars(abs(saved)),
            f"give or take {dollars(margin)}" if margin else "if the agent behaves the same",
        ),
    )
    tokens = changed(after["tokens_change"], rounded(before["input_tokens"]))
    cached = percent(after["cache_read_share"]), f"from {percent(before['cache_read_share'])}"
    return tag(
        "div.cards",
        *(cards if priced else ()),
        sections.break_even_card(after["break_even_calls"]),
        card("Input tokens", sections.big_number(after["input_tokens"], about), tokens, lead=not priced),
        None if after["cache_read_share"] is None else card("Read from the cache", *cached),
        card("What the model loses", wording.loss(after), edits),
    )


def _curve(curve: Curve, policy: Policy, usable: Sequence[str]) -> None:
    threshold = curve["threshold"] or ""
    own = getattr(policy, threshold)

    def choice(label: str, current: bool, **parameters: str) -> Markup:
        return tag("a", label, href=address.changed(**parameters), aria_current="true" if current else None)

    varied = (choice(one, one == threshold, vary=one) for one in usable)
    measure = "Tokens" if curve["recorded"]["input_usd"] is None else "Cost"
    draw.heading(
        f"{measure} against the threshold", tag("span.choices", "Vary", *varied) if usable[1:] else None
    )
    draw.chart(replay_charts.cost_curve(curve, own))
    values = (
        choice(f"{point['value']:,}", point["value"] == own, policy=point["policy"], vary=threshold)
        for point in curve["points"]
    )
    draw.html(tag("p.choices.muted", "Try", *values))


def _task(task: TaskFigures, names: Names) -> None:
    calls = task["calls"]
    priced = any(call["recorded_usd"] is not None for call in calls)
    before = sum(call["recorded_usd"] or 0 for call in calls)
    after = sum(call["input_usd"] or 0 for call in calls)
    changes = before != after or any(call["recorded_tokens"] != call["input_tokens"] for call in calls)
    change = f" · {dollars(before)} becomes {dollars(after)}" if priced else None
    common.name_tasks(names, [task])
    draw.heading(
        "The costliest task that it changes" if changes else "The costliest task",
        join((names.task(task["variant"], task["task_id"]), change)),
    )
    draw.chart(replay_charts.task_input(calls, 215 if priced else 400))
    if priced:
        draw.chart(replay_charts.task_cost(calls, 215))


def _others(grid: Replay, spec: str) -> None:
    def policy(row: Figures) -> Markup:
        opened = link(name(row["policy"]), address.to_view("replay", policy=row["policy"]))
        marks = badges(
            (row["policy"] == spec, "shown", "plain"),
            *(
                (one["policy"] == row["policy"], _recommended(one, grid), "good")
                for one in grid["recommended"]
            ),
            (row["verdict"] == "trap", "costs more", "bad"),
        )
        return join((opened, " ", marks))

    draw.heading("Common policies", "The cheapest comes first.")
    columns = sections.redrawn(wording.POLICIES, policy=policy)
    draw.table("policies", columns, grid["policies"])


def _recommended(one: Figures, grid: Replay) -> str:
    agent = agent_of(one, grid["recommended"])
    return f"recommended for {shortened(agent, 24)}" if agent else "recommended"

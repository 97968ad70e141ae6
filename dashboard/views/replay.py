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
from toolscope.render.markup import badge, card, join, link, name, tag, with_code
from toolscope.render.names import Names
from toolscope.replay.build import Replay, build_replay
from toolscope.replay.curve import Curve, TaskFigures, build_curve, thresholds_of
from toolscope.replay.policy import Policy
from toolscope.report.headline import Figures
from toolscope.settings import Settings
from toolscope.store.queries import Filter

from .. import address, controls, draw, source
from . import common

_HOW_TO_WRITE = """Choose a policy, or type your own. Join several with `+`.

- `mask=N[,every=M][,over=T]` replaces all but the newest N results with a placeholder, once M more have come and
  the input would pass T tokens.
- `compact=T[,summary=S]` replaces the history with a summary when the input would pass T tokens.
- `cap=N` cuts every result at N tokens.
- `cache=5m` and `cache=1h` cache the prompt for that long.
- `minify` sends JSON results in their shortest form.
- `TOOL:cap=N`, `TOOL:drop=FIELD,FIELD`, `TOOL:minify` and `TOOL:tsv` change one tool's results."""


def show(chosen: Filter, names: Names) -> None:
    settings = source.settings()
    grid = source.load(build_replay, chosen, settings)
    if any(note["kind"] == "no_match" for note in grid["notes"]):
        common.nothing_matches(chosen)
    if not grid["policies"]:
        draw.instead(tag("h1", "Replay"), *(tag("p.warning", note["text"]) for note in grid["notes"]))
    if not (spec := address.get("policy")):
        address.correct(policy=_first_policy(grid))
    with st.container(horizontal=True, vertical_alignment="bottom", key="replay_bar"):
        common.title("Replay", tag("span.muted", wording.recorded_line(grid)))
        tried = [row["policy"] for row in grid["policies"]]
        controls.select("Policy", "policy", tried, index=None, accept_new_options=True, help=_HOW_TO_WRITE)
    try:
        curve = _policy(spec, grid, chosen, settings, names)
    except ToolscopeError as error:
        draw.html(tag("p.warning", str(error)))
        curve = None
    _others(grid, spec)
    draw.html(tag("ul.notes", *(tag("li", with_code(text)) for text in (curve or grid)["assumptions"])))


def _first_policy(grid: Replay) -> str:
    """The best one that has a curve: of the recommended ones if possible, or else of the modest ones."""
    recommended = [one["policy"] for one in grid["recommended"]]
    best = min(
        grid["policies"],
        key=lambda row: (
            not thresholds_of(Policy.parse(row["policy"])),
            row["policy"] not in recommended,
            row["verdict"] != "saves",
            not row["modest"],
        ),
    )
    return best["policy"]


def _policy(spec: str, grid: Replay, chosen: Filter, settings: Settings, names: Names) -> Curve:
    policy = Policy.parse(spec)
    usable, asked = thresholds_of(policy), address.get("vary")
    curve = source.load(build_curve, chosen, settings, spec, asked if asked in usable else None)
    figures = curve["policy"]
    draw.html(_cards(curve), *(tag("p.warning", with_code(note["text"])) for note in curve["notes"]))
    said = tag("p", tag("strong", f"{wording.sentence(figures)} "), figures["reason"])
    fixes = (
        fix(one["advice"], f"For {agent}" if (agent := agent_of(one, grid["recommended"])) else "Fix")
        for one in grid["recommended"]
        if one["policy"] == spec
    )
    draw.html(tag("div.finding", said, *fixes))
    if curve["points"]:
        left, right = st.columns([1.15, 1], gap="large")
        with left:
            _curve(curve, policy, usable)
    with right if curve["points"] else st.container():
        if curve["task"]:
            _task(curve["task"], names)
    return curve


def _cards(curve: Curve) -> Markup:
    before, after, about = curve["recorded"], curve["policy"], "~" if curve["sampled"] else ""

    def changed(key: str, recorded: str) -> Markup:
        change = after["cost_change"] if key == "cost" else after["tokens_change"]
        tone = "plain" if not change else "good" if change < 0 else "bad"
        return join((badge(wording.signed(change), tone), f" from {recorded}"))

    priced, saved = after["input_usd"] is not None, after["saving_usd"] or 0
    margin, even = after["saving_usd_margin"], after["break_even_calls"]
    cards = (
        card(
            "Input cost",
            about + dollars(after["input_usd"]),
            changed("cost", dollars(before["input_usd"])),
            lead=True,
        ),
        card(
            "Costs more by" if saved < 0 else "Saves",
            about + dollars(abs(saved)),
            f"give or take {dollars(margin)}" if margin else "if the agent behaves the same",
        ),
    )
    tokens = changed("tokens", rounded(before["input_tokens"]))
    cached = percent(after["cache_read_share"]), f"from {percent(before['cache_read_share'])}"
    return tag(
        "div.cards",
        *(cards if priced else ()),
        None if even is None else card("Break-even", percent(even), "more model calls would cancel it"),
        card("Input tokens", sections.big_number(after["input_tokens"], about), tokens, lead=not priced),
        None if after["cache_read_share"] is None else card("Read from the cache", *cached),
        card(
            "What the model loses",
            wording.loss(after),
            f"in {count(after['edits'], 'edit')}" if after["edits"] else None,
        ),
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
    before, after = (
        sum(call["recorded_usd"] or 0 for call in calls),
        sum(call["input_usd"] or 0 for call in calls),
    )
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
        marks = (
            (row["policy"] == spec, "shown", "plain"),
            *(
                (one["policy"] == row["policy"], _recommended(one, grid), "good")
                for one in grid["recommended"]
            ),
            (row["verdict"] == "trap", "costs more", "bad"),
        )
        return join((opened, " ", *(badge(text, tone) for applies, text, tone in marks if applies)))

    draw.heading("Common policies", "The cheapest comes first.")
    draw.table(
        "policies", sections.redrawn(wording.POLICIES, policy=policy), grid["policies"], also=("sampled",)
    )


def _recommended(one: Figures, grid: Replay) -> str:
    agent = agent_of(one, grid["recommended"])
    return f"recommended for {shortened(agent, 24)}" if agent else "recommended"

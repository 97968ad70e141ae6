"""The charts of a replay: cost against a policy's threshold, and one task before and after."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import altair as alt

from toolscope.figures import dollars, number
from toolscope.render.charts import (
    OWN_COLOUR,
    SHORT,
    Chart,
    Points,
    chart_of,
    dollar_axis,
    keyed,
    layered,
    short_axis,
)
from toolscope.render.colours import ACCENT, ALARM, GOOD, MUTED
from toolscope.replay.curve import CallFigures, Curve

THRESHOLD_TITLES = {
    "compact": "Compact at this many tokens",
    "over": "Mask when the input passes this many tokens",
    "after": "Mask once the history passes this many tokens",
    "every": "Mask in batches of this many results",
    "mask": "Keep this many of the newest results",
    "cap": "Cut every result at this many tokens",
}
_MAX_POINTS = 500
_SIDES = {"Recorded": MUTED, "With the policy": ACCENT}


def cost_curve(curve: Curve, own: int, height: int = 400) -> Chart:
    """`own` is the policy's own threshold. Runs with no price are drawn in tokens."""
    priced = curve["recorded"]["input_usd"] is not None
    key, show = ("input_usd", dollars) if priced else ("input_tokens", number)
    rows: list[dict[str, Any]] = [dict(row) for row in (curve["recorded"], *curve["points"])]
    recorded = rows.pop(0)[key]
    points: Points = [
        {"x": row["value"], "y": row[key], "Policy": row["policy"], "label": show(row[key])}
        | {"colour": ALARM if row[key] > recorded else GOOD if row[key] < recorded else MUTED}
        for row in rows
    ]
    values, costs = [point["x"] for point in points], [recorded, *(point["y"] for point in points)]
    margin = max(max(costs) - min(costs), recorded * 0.1, 1e-9) * 0.15
    across = alt.Scale(type="symlog", domain=[min(values) * 0.85, max(values) * 1.18], nice=False, zero=False)
    x = alt.X(
        "x:Q",
        title=THRESHOLD_TITLES[curve["threshold"] or ""],
        scale=across,
        axis=alt.Axis(values=values, labelExpr=SHORT, grid=False, labelOverlap="greedy", labelSeparation=6),
    )
    up = alt.Scale(domain=[max(0, min(costs) - margin), max(costs) + margin], nice=False, zero=False)
    title = "Input cost" if priced else "Input tokens"
    y = alt.Y("y:Q", title=title, scale=up, axis=(dollar_axis if priced else short_axis)())
    tips = ["Policy:N", alt.Tooltip("label:N", title=title)]
    chosen = [point for point in points if point["x"] == own]
    text: dict[str, Any] = {"fontSize": 13, "fontWeight": 600}
    level = chart_of([{"y": recorded, "label": f"Recorded: {show(recorded)}"}]).encode(y=y)
    # The label goes on the side of the line that the curve's left end is not on.
    beside = 12 if points[0]["y"] > recorded else -10
    layers = [
        *(
            chart_of(_gap(points, recorded, side))
            .mark_area(color=colour, opacity=0.13)
            .encode(x=x, y=y, y2="y2:Q")
            for side, colour in ((min, GOOD), (max, ALARM))
        ),
        level.mark_rule(color=MUTED, strokeDash=[5, 4], strokeWidth=1.5),
        level.mark_text(color=MUTED, align="left", dy=beside, **text).encode(x=alt.value(4), text="label:N"),
        chart_of(points).mark_line(color=MUTED, strokeWidth=2).encode(x=x, y=y),
        chart_of(points).mark_circle(size=80, opacity=1).encode(x=x, y=y, color=OWN_COLOUR, tooltip=tips),
        chart_of(chosen).mark_point(size=330, strokeWidth=2.5, opacity=1, color=ACCENT).encode(x=x, y=y),
        chart_of(chosen)
        .mark_text(color=ACCENT, dy=22 if chosen[0]["y"] < recorded else -20, **text)
        .encode(x=x, y=y, text="label:N"),
    ]
    return layered(layers, height)


def _gap(points: Points, recorded: float, side: Any) -> Points:
    """The area between the curve and the recorded cost, on one side of it, with the places where they cross."""
    corners = [(points[0]["x"], points[0]["y"])]
    for a, b in pairwise(points):
        if (a["y"] - recorded) * (b["y"] - recorded) < 0:
            share = (recorded - a["y"]) / (b["y"] - a["y"])
            corners.append(((1 + a["x"]) * ((1 + b["x"]) / (1 + a["x"])) ** share - 1, recorded))
        corners.append((b["x"], b["y"]))
    return [{"x": x, "y": side(y, recorded), "y2": recorded} for x, y in corners]


def task_input(calls: Sequence[CallFigures], height: int = 200) -> Chart:
    sides = [call["recorded_tokens"] for call in calls], [call["input_tokens"] for call in calls]
    return _before_and_after(
        calls, sides, alt.Y("y:Q", title="Input tokens", axis=short_axis(4)), ",", height
    )


def task_cost(calls: Sequence[CallFigures], height: int = 200) -> Chart:
    sides = (
        list(accumulate(call["recorded_usd"] or 0 for call in calls)),
        list(accumulate(call["input_usd"] or 0 for call in calls)),
    )
    y = alt.Y("y:Q", title="Input cost so far", axis=dollar_axis(4))
    return _before_and_after(calls, sides, y, "$,.2f", height)


def _before_and_after(
    calls: Sequence[CallFigures], sides: Sequence[Sequence[float]], y: alt.Y, written: str, height: int
) -> Chart:
    drawn = min(len(calls), _MAX_POINTS)
    runs = [range(*ends) for ends in pairwise(len(calls) * n // drawn for n in range(drawn + 1))]
    points = [
        {"x": index + 1, "y": values[index], "Run": side}
        for side, values in zip(_SIDES, sides, strict=True)
        for index in (max(run, key=values.__getitem__) for run in runs)
    ]
    several = len({call["context"] for call in calls}) > 1
    x = alt.X(
        "x:Q",
        title="Model call, one context after another" if several else "Model call",
        scale=alt.Scale(domain=[1, max(2, len(calls))], nice=False),
        axis=alt.Axis(grid=False, format=",d", tickMinStep=1, tickCount=6),
    )
    tips: list[str | alt.Tooltip] = [
        "Run:N",
        alt.Tooltip("x:Q", title="Model call"),
        alt.Tooltip("y:Q", title="Figure", format=written),
    ]
    base = chart_of(points).encode(x=x, y=y.stack(None), color=keyed("Run:N", _SIDES), tooltip=tips)
    return layered([base.mark_area(opacity=0.16), base.mark_line(strokeWidth=2)], height)

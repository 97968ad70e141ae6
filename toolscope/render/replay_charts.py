"""The charts of a replay: cost against a policy's threshold, and one task before and after."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

from toolscope.figures import dollars, number
from toolscope.render.chart import DOLLARS, SHORT, Chart, Spec, across, between, up
from toolscope.render.colours import ACCENT, ALARM, GOOD, MUTED
from toolscope.replay.curve import Curve
from toolscope.report.headline import Figures

_THRESHOLD_TITLES = {
    "compact": "Compact at this many tokens",
    "over": "Mask when the input passes this many tokens",
    "after": "Mask once the history passes this many tokens",
    "every": "Mask in batches of this many results",
    "mask": "Keep this many of the newest results",
    "cap": "Cut every result at this many tokens",
}
_MAX_POINTS = 500
_SIDES = {"Recorded": MUTED, "With the policy": ACCENT}


def cost_curve(curve: Curve, own: int) -> Chart:
    """`own` is the policy's own threshold. Runs with no price are drawn in tokens."""
    show: Callable[[float], str]
    key, title, show, labels = "input_usd", "Input cost", dollars, DOLLARS
    if curve["recorded"]["input_usd"] is None:
        key, title, show, labels = "input_tokens", "Input tokens", number, SHORT
    figures: Figures = curve
    recorded = figures["recorded"][key]
    points = [
        {"x": row["value"], "y": row[key], "Policy": row["policy"], title: show(row[key])}
        for row in figures["points"]
    ]
    values, costs = [point["x"] for point in points], [recorded, *(point["y"] for point in points)]
    margin = max(max(costs) - min(costs), recorded * 0.1, 1e-9) * 0.15
    x = across(
        _THRESHOLD_TITLES[curve["threshold"] or ""],
        between(min(values) * 0.85, max(values) * 1.18, "symlog"),
        values=values,
        labelExpr=SHORT,
        labelOverlap="greedy",
        labelSeparation=6,
    )
    chart = Chart(
        x, up(title, labels, between(max(0, min(costs) - margin), max(costs) + margin), tickCount=5), 400
    )
    corners = _with_crossings(points, recorded)
    for side, colour in ((min, GOOD), (max, ALARM)):
        gap = [{"x": value, "y": side(cost, recorded), "y2": recorded} for value, cost in corners]
        chart.add("area", gap, color=colour, opacity=0.13)
    chart.add("rule", [{"y": recorded}], color=MUTED, strokeDash=[5, 4], strokeWidth=1.5)
    # The label goes on the side of the line that the curve's left end is not on.
    label, beside = {"y": recorded, "text": f"Recorded: {show(recorded)}"}, 12 if costs[1] > recorded else -10
    chart.add("text", [label], color=MUTED, align="left", x=4, dy=beside, fontSize=13)
    chart.add("line", [{"x": point["x"], "y": point["y"]} for point in points], color=MUTED, strokeWidth=2)
    for point in points:
        cost = point["y"]
        chart.add(
            "circle", [point], size=80, color=ALARM if cost > recorded else GOOD if cost < recorded else MUTED
        )
        if point["x"] == own:
            chart.add("point", [point], size=330, strokeWidth=2.5, color=ACCENT)
            beside = 22 if cost < recorded else -20
            chart.add("text", [{**point, "text": show(cost)}], color=ACCENT, dy=beside, fontSize=13)
    return chart


def _with_crossings(points: Sequence[Spec], recorded: float) -> list[tuple[float, float]]:
    """The curve's corners, with the places where it crosses the recorded cost."""
    corners = [(points[0]["x"], points[0]["y"])]
    for a, b in pairwise(points):
        if (a["y"] - recorded) * (b["y"] - recorded) < 0:
            share = (recorded - a["y"]) / (b["y"] - a["y"])
            corners.append(((1 + a["x"]) * ((1 + b["x"]) / (1 + a["x"])) ** share - 1, recorded))
        corners.append((b["x"], b["y"]))
    return corners


def task_input(calls: Sequence[Figures], height: int) -> Chart:
    sides = [[call[key] for call in calls] for key in ("recorded_tokens", "input_tokens")]
    return _before_and_after(calls, sides, up("Input tokens"), number, height)


def task_cost(calls: Sequence[Figures], height: int) -> Chart:
    sides = [list(accumulate(call[key] or 0 for call in calls)) for key in ("recorded_usd", "input_usd")]
    return _before_and_after(calls, sides, up("Input cost so far", DOLLARS), dollars, height)


def _before_and_after(
    calls: Sequence[Figures],
    sides: Sequence[Sequence[float]],
    y: Spec,
    show: Callable[[float], str],
    height: int,
) -> Chart:
    drawn = min(len(calls), _MAX_POINTS)
    runs = [range(*ends) for ends in pairwise(len(calls) * step // drawn for step in range(drawn + 1))]
    points = [
        {"x": index + 1, "y": values[index], "series": side}
        | {"Run": side, "Model call": index + 1, "Figure": show(values[index])}
        for side, values in zip(_SIDES, sides, strict=True)
        for index in (max(run, key=values.__getitem__) for run in runs)
    ]
    several = len({call["context"] for call in calls}) > 1
    title = "Model call, one context after another" if several else "Model call"
    chart = Chart(
        across(title, between(1, max(2, len(calls))), format=",d", tickMinStep=1, tickCount=6), y, height
    )
    chart.name_series(_SIDES)
    chart.add("area", points, opacity=0.16)
    chart.add("line", points, strokeWidth=2)
    return chart

"""Draws docs/task.png from a made-up task, with the analysis and the chart that the dashboard uses.

Run `python docs/make_picture.py`. It needs the `dashboard` extra.
"""

import io
from pathlib import Path

import vl_convert
from PIL import Image

from toolscope.analysis.task import analyse
from toolscope.records import Arguments, ModelCall, Size, ToolCall
from toolscope.render import charts
from toolscope.render.colours import MUTED, PARTS, ToolColours
from toolscope.render.picture_chart import task_picture
from toolscope.report.picture import build_picture
from toolscope.settings import Settings

OPENING, ANSWER, SUMMARY = 3_200, 180, 1_400
COMPACTION = None
# The tool that each model call asks for, with its result's tokens and truncation.
STEPS = [
    ("get_customer", 900, "none"),
    ("list_orders", 21_400, "none"),
    ("get_order", 1_300, "none"),
    ("search_policies", 7_800, "none"),
    ("get_order", 1_100, "none"),
    ("get_order", 1_500, "none"),
    *[("track_parcel", 3_000, "silent")] * 7,
    ("get_customer", 950, "none"),
    COMPACTION,
    ("get_order", 1_300, "none"),
    ("search_policies", 7_600, "none"),
    ("get_order", 1_200, "none"),
    ("get_customer", 940, "none"),
    ("get_order", 1_250, "none"),
]


def records():
    held, compaction = OPENING, "none"
    for at, step in enumerate([*STEPS, ()]):
        if step is COMPACTION:
            held, compaction = OPENING + SUMMARY, "all"
            continue
        usage = {"input_tokens": held, "output_tokens": ANSWER, "compaction": compaction}
        yield ModelCall(id=f"model-{at}", task_id="ticket", started_at=2 * at + 1, **usage)
        if step:
            tool, tokens, truncation = step
            result = Size(tokens=tokens, digest=tokens, truncation=truncation)
            call = {"tool": tool, "arguments": Arguments(tokens), "result": result}
            yield ToolCall(id=f"tool-{at}", task_id="ticket", started_at=2 * at + 2, **call)
            held, compaction = held + ANSWER + tokens, "none"


def legend(entries):
    """The dashboard's legend is HTML, so a picture on its own needs one in the chart."""
    scale = {"domain": list(entries), "range": list(entries.values())}
    style = {
        "orient": "bottom",
        "title": None,
        "labelColor": MUTED,
        "labelFontSize": 13,
        "symbolType": "square",
        "symbolStrokeWidth": 0,
    }
    fill = {"field": "name", "type": "nominal", "scale": scale, "legend": style}
    return {
        "data": {"values": []},
        "mark": {"type": "point", "opacity": 1},
        "encoding": {"fill": fill},
    }


def main(target):
    tools = ["list_orders", "track_parcel", "search_policies", "get_order", "get_customer"]
    colours = ToolColours(tools)
    picture = build_picture(analyse(list(records()), Settings()))
    spec = charts.standalone(task_picture(picture, colours), width=900)
    parts = dict(PARTS[part] for part in ("opening", "turns"))
    spec["layer"].append(legend({**{tool: colours(tool) for tool in tools}, **parts}))
    spec |= {"background": "white", "padding": 14, "resolve": {"scale": {"color": "independent"}}}
    png = vl_convert.vegalite_to_png(spec, scale=2)
    Image.open(io.BytesIO(png)).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(
        target, optimize=True
    )


if __name__ == "__main__":
    main(Path(__file__).with_name("task.png"))

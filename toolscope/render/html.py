"""The overview, the findings and the costliest tasks' pictures as one file that opens offline."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timezone

from markupsafe import Markup

from toolscope.render import charts, columns, replay_wording, sections, wording
from toolscope.render.colours import ToolColours
from toolscope.render.drawing import ChartDrawer
from toolscope.render.finding_wording import savings_line
from toolscope.render.markup import heading, join, moment, stylesheet, table, tag
from toolscope.render.picture_chart import task_picture
from toolscope.replay.build import Replay
from toolscope.report.headline import Figures
from toolscope.report.overview import Overview
from toolscope.store.queries import Filter
from toolscope.store.queries.filters import describe_filter

PICTURES = 3
_ROWS = 15
_WIDE, _HALF = 1120, 540
_PAGE = Markup("""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>toolscope report</title><style>{style}</style></head>
<body class="ts file">{body}</body></html>
""")


def render_html(
    report: Figures, overview: Overview, colours: ToolColours, chosen: Filter, replay: Replay | None = None
) -> str:
    with closing(ChartDrawer()) as drawer:
        body = join(
            (_title(report, chosen), *_sections(report, overview, replay, sections.Names(colours), drawer))
        )
    return str(_PAGE.format(style=Markup(stylesheet()), body=body))


def _title(report: Figures, chosen: Filter) -> Markup:
    made = f"made {moment(datetime.now(timezone.utc))} UTC"
    scope = " · ".join(filter(None, (wording.scope_line(report), describe_filter(chosen), made)))
    return tag("header", tag("h1", "toolscope report"), tag("p.muted", scope))


def _sections(
    report: Figures, overview: Overview, replay: Replay | None, names: sections.Names, drawer: ChartDrawer
) -> Iterator[Markup]:
    if not report["tasks"]["total"]:
        yield sections.warnings(report) or tag("p.warning", "The store has no tasks yet.")
        return
    yield sections.headline(report, overview.change)
    yield sections.warnings(report)
    if "groups" in report:
        yield heading(f"By {report['grouped_by']}")
        yield table(columns.group_columns(report["grouped_by"]), columns.group_rows(report["groups"]))
    yield heading("Findings", f"{savings_line(report)}." if report["findings"] else None)
    yield sections.findings(report["findings"], names)
    if "what_if" in report:
        yield heading("What if")
        yield table(columns.WHAT_IFS, report["what_if"])
        yield from (tag("p.muted", row["reason"]) for row in report["what_if"] if row["reason"])
    if replay and replay["replayed_tasks"]:
        yield from _replay(replay)
    yield tag(
        "div.halves",
        tag("section", *_input(report, names, drawer)),
        tag("section", *_trend(report, overview, drawer)),
    )
    yield from _tables(report, names)
    for task, picture in overview.costliest:
        title = join(("Task ", names.task(task["variant"], task["task_id"])))
        yield heading(title, sections.task_facts(task))
        yield drawer.figure(task_picture(picture, names.colours, 280), _WIDE)
        yield sections.legend(picture, names)
    yield sections.footnotes(report)


def _replay(replay: Replay) -> Iterator[Markup]:
    yield heading("Replay of common context policies", replay_wording.recorded_line(replay))
    advised = [
        tag("div.finding", tag("h3", saving), sections.fix(advice))
        for saving, advice in replay_wording.recommendations(replay)
    ]
    yield tag("div.findings", *advised) if advised else tag("p.muted", replay_wording.NOTHING_TO_RECOMMEND)
    if rows := replay_wording.notable(replay["policies"]):
        yield table(replay_wording.POLICIES, rows)
    notes = (
        *replay_wording.reason_lines(rows),
        *(it["text"] for it in replay["notes"]),
        *replay["assumptions"],
    )
    yield tag("ul.notes", *(tag("li", sections.with_code(note)) for note in notes))


def _tables(report: Figures, names: sections.Names) -> Iterator[Markup]:
    def shown(total: int) -> str | None:
        return f"the costliest {_ROWS} of {total:,}" if total > _ROWS else None

    if tools := report["tools"]:
        yield heading("Tools and their operations", shown(len(tools)))
        yield sections.tools_table(tools[:_ROWS], names)
    lines = [wording.definitions_line(report["definitions"])] if report["definitions"] else []
    yield tag("ul.notes", *(tag("li", line) for line in (*lines, *map(wording.guard_line, report["guards"]))))
    if causes := report["cache"]["causes"]:
        yield heading("Cache misses", wording.cache_line(report["cache"]))
        yield table(columns.CACHE_CAUSES, causes)
    for kind, shared in (("loop", columns.LOOPS), ("stall", columns.STALLS)):
        if rows := report[f"{kind}s"]:
            yield heading(f"{kind.title()}s", shown(report[f"{kind}_count"]))
            yield table(shared, rows[:_ROWS])


def _input(report: Figures, names: sections.Names, drawer: ChartDrawer) -> Iterator[Markup]:
    if report["input_tokens"]:
        shares = sections.input_shares(report, names.colours)
        yield heading("Where the input goes")
        yield drawer.figure(charts.input_strip(shares), _HALF)
        yield table(sections.share_columns(names), shares)


def _trend(report: Figures, overview: Overview, drawer: ChartDrawer) -> Iterator[Markup]:
    if overview.trend.drawable:
        yield heading("Trend", overview.trend.measure)
        yield drawer.figure(charts.over_time(overview.trend, "Tasks"), _HALF)
    if len(rows := sections.variant_rows(report)) > 1:
        yield heading("Variants")
        yield table(sections.variant_columns(rows, lambda variant: None), rows)

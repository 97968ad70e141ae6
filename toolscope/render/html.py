"""The overview, the findings and the costliest tasks' pictures as one file that opens offline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime, timezone

from markupsafe import Markup

from toolscope.render import charts, columns, replay_wording, sections, wording
from toolscope.render.bill_picture import bill_picture
from toolscope.render.breakdown_wording import bill_line, bill_of
from toolscope.render.drawing import ChartDrawer
from toolscope.render.finding_list import applied_list, finding_list, fix
from toolscope.render.finding_wording import OBSERVATIONS, fixes_and_observations, savings_line
from toolscope.render.markup import heading, join, moment, notes, stylesheet, table, tag, warning
from toolscope.render.names import Names
from toolscope.render.picture_chart import task_picture
from toolscope.replay.build import Replay
from toolscope.report.headline import Figures
from toolscope.report.overview import Overview
from toolscope.store.queries import Filter
from toolscope.store.queries.filters import describe_filter

PICTURES = 3
_ROWS = 15
_OPERATIONS = 5
_WIDE, _HALF = 1120, 540
_PAGE = Markup("""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>toolscope report</title><style>{style}</style></head>
<body class="ts file">{body}</body></html>
""")


def render_html(
    report: Figures, overview: Overview, names: Names, chosen: Filter, replay: Replay, *, everything: bool
) -> str:
    with closing(ChartDrawer()) as drawer:
        body = join((_title(report, chosen), *_sections(report, overview, replay, names, drawer, everything)))
    return str(_PAGE.format(style=Markup(stylesheet()), body=body))


def _title(report: Figures, chosen: Filter) -> Markup:
    made = f"made {moment(datetime.now(timezone.utc))} UTC"
    scope = " · ".join(filter(None, (wording.scope_line(report), describe_filter(chosen), made)))
    return tag("header", tag("h1", "toolscope report"), tag("p.muted", scope))


def _sections(
    report: Figures, overview: Overview, replay: Replay, names: Names, drawer: ChartDrawer, everything: bool
) -> Iterator[Markup]:
    if not report["tasks"]["total"]:
        yield sections.warnings(report["notes"]) or warning("The store has no tasks yet.")
        return
    yield sections.headline(report, overview.change)
    if (bill := bill_of(report)).parts:
        yield heading(*sections.bill_heading(report))
        yield bill_picture(bill, names)
        yield tag("p.muted", bill_line(report))
    yield sections.warnings(report["notes"])
    if "groups" in report:
        yield heading(f"By {report['grouped_by']}")
        yield table(columns.group_columns(report["grouped_by"]), columns.group_rows(report["groups"]))
    yield applied_list(report["applied"])
    fixes, observations = fixes_and_observations(report["findings"])
    if fixes:
        yield heading("What to do", f"{savings_line(report)}.")
        yield finding_list(fixes, report, names)
    if observations:
        yield heading(OBSERVATIONS, "No saving counts these.")
        yield finding_list(observations, report, names, in_full=None if everything else 3)
    if not report["findings"]:
        yield heading("Findings", "None.")
    if "what_if" in report:
        yield heading("What if")
        yield table(columns.WHAT_IFS, report["what_if"])
        yield from (tag("p.muted", row["reason"]) for row in report["what_if"] if row["reason"])
    if replay["replayed_tasks"]:
        yield from _replay(replay)
    yield tag("div.halves", *_trend_and_variants(report, overview, drawer))
    yield from _tables(report, names, everything)
    for task, picture in overview.costliest:
        title = join(("Task ", names.task(task["variant"], task["task_id"])))
        yield heading(title, sections.task_facts(task))
        yield drawer.figure(task_picture(picture, names.colours, 280), _WIDE)
        yield sections.legend(picture, names)
    yield sections.report_footnotes(report)


def _replay(replay: Replay) -> Iterator[Markup]:
    yield heading("Replay of common context policies", replay_wording.recorded_line(replay))
    advised = [
        tag("div.finding", tag("h3", saving), fix(advice))
        for saving, advice in replay_wording.recommendations(replay)
    ]
    yield tag("div.findings", *advised) if advised else tag("p.muted", replay_wording.NOTHING_TO_RECOMMEND)
    if rows := replay_wording.notable(replay["policies"]):
        yield table(replay_wording.POLICIES, rows)
    told = (note["text"] for note in replay["notes"])
    yield notes((*replay_wording.reason_lines(rows), *told, *replay["assumptions"]))


def _tables(report: Figures, names: Names, everything: bool) -> Iterator[Markup]:
    limit = None if everything else _ROWS

    def shown(rows: Sequence[Figures], total: int) -> str | None:
        more = "" if everything else "; --all lists more"
        return f"the costliest {len(rows):,} of {total:,}{more}" if total > len(rows) else None

    if tools := wording.tools_by_cost(report)[:limit]:
        yield heading("Tools and their operations", shown(tools, len(report["tools"])))
        drawn = sections.redrawn(columns.TOOLS, tool=lambda row: sections.tool_or_operation(row, names))
        yield table(drawn, columns.tool_rows(tools, None if everything else _OPERATIONS))
    yield notes(wording.tool_lines(report["definitions"], report["guards"]))
    if causes := report["cache"]["causes"]:
        yield heading("Cache misses", wording.cache_line(report["cache"]))
        yield table(columns.CACHE_CAUSES, causes)
    for kind, shared in (("loop", columns.LOOPS), ("stall", columns.STALLS)):
        if rows := report[f"{kind}s"][:limit]:
            yield heading(f"{kind.title()}s", shown(rows, report[f"{kind}_count"]))
            yield table(sections.redrawn(shared, task_id=lambda row: sections.task_cell(row, names)), rows)


def _trend_and_variants(report: Figures, overview: Overview, drawer: ChartDrawer) -> Iterator[Markup]:
    if overview.trend.drawable:
        chart = charts.over_time(overview.trend, "Tasks", applied=report["applied"])
        yield tag("section", heading("Trend", overview.trend.measure), drawer.figure(chart, _HALF))
    if len(rows := columns.costliest_variants(report)) > 1:
        yield tag(
            "section", heading("Variants"), table(sections.variant_columns(rows, lambda variant: None), rows)
        )

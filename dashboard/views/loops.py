"""Where agents got stuck: loops, stalls, and weaker symptoms."""

from __future__ import annotations

from collections.abc import Sequence

from markupsafe import Markup

from toolscope.alerts.fixes import STALL_CAUSES
from toolscope.figures import SYMPTOMS, UNKNOWN, number, percent
from toolscope.plural import count
from toolscope.render import columns, sections
from toolscope.render.colours import ALARM, CAUTION
from toolscope.render.markup import Column, badge, heading, tag
from toolscope.render.names import Names
from toolscope.report.headline import Figures
from toolscope.store.queries import Filter, loops

from .. import draw
from . import common

_ROWS = 10
_LOOP = (
    "A loop is a cycle of 1 to 5 calls that goes round 3 times or more, with the same arguments and results."
)
_STALL = "A stall is a stretch of steps that bring nothing new, without repeating exactly."


def show(chosen: Filter, names: Names) -> None:
    report = common.report_of(chosen, names)
    common.title("Loops", tag("span.muted", _summary(report, "loop", report["wasted_tokens"]), " ", _LOOP))
    if report["loops"]:
        shown = _columns(columns.LOOPS, report["loops"], ALARM, names)
        shown.insert(2, Column("Rounds", "rounds"))
        rows = common.stored_rows(report["loop_count"], loops.costliest, chosen, names)
        draw.table("loops", shown, rows, draw.Paging(_ROWS))
    draw.heading("Stalls", f"{_summary(report, 'stall', report['stalled_tokens'])} {_STALL}")
    if report["stalls"]:
        shown = _columns(columns.STALLS, report["stalls"], CAUTION, names)
        rows = common.stored_rows(report["stall_count"], loops.costliest_stalls, chosen, names)
        draw.table("stalls", shown, rows, draw.Paging(_ROWS, "stall_page"))
    found = [finding for finding in report["findings"] if _explains_being_stuck(finding, report)]
    common.findings(heading("Causes and fixes"), found, report, names)
    if report["symptoms"]:
        draw.heading("Symptoms", "These are neither loops nor stalls, but are worth a look.")
        draw.table("symptoms", _symptom_columns(names), report["symptoms"])
    draw.html(sections.warnings(report["notes"]))


def _explains_being_stuck(finding: Figures, report: Figures) -> bool:
    """A loop that a silent cut causes is advised on in the finding about the cut."""
    causes = ((loop["tool"], loop["cause"]) for loop in report["loops"])
    return finding["kind"] in ("loop", "stall") or (finding["tool"], finding["kind"]) in causes


def _summary(report: Figures, kind: str, wasted: int | None) -> str:
    if not (found := report[f"{kind}_count"]):
        return f"None in {count(report['tasks']['total'], 'task')}."
    if wasted is None or not (whole := report["input_tokens"]):
        return f"{count(found, kind)}. With no usage, the waste is unknown."
    return f"{count(found, kind)} wasted {number(wasted)} tokens, {percent(wasted / whole)} of the input."


def _columns(
    shared: Sequence[Column], costliest: Sequence[Figures], colour: str, names: Names
) -> list[Column]:
    def cycle(row: Figures) -> Markup:
        before, _, after = f" → {row['cycle']} → ".partition(f" → {row['tool']} → ")
        steps = before[3:], before and " → ", names.tool(row["tool"]), after and " → ", after[:-3]
        return tag("span.long", *steps)

    def cause(row: Figures) -> Markup:
        meaning = STALL_CAUSES.get(row["cause"]) if "steps" in row else None
        return tag("span", badge(row["cause"].replace("_", " "), "warn"), title=meaning)

    return sections.redrawn(
        shared,
        cycle=cycle,
        tool=lambda row: names.tool(row["tool"]) if row["tool"] else "(no tool call)",
        cause=cause,
        wasted_tokens=sections.with_bars(Column("", "wasted_tokens"), costliest, colour).show,
        task_id=common.task_column(names).show,
    )


def _symptom_columns(names: Names) -> list[Column]:
    def example(row: Figures) -> Markup:
        return names.task(row["example_variant"], row["example_task_id"])

    return [
        Column("Symptom", "kind", lambda row: SYMPTOMS[row["kind"]].capitalize(), "text"),
        Column("Tool", "tool", lambda row: names.tool(row["tool"]) if row["tool"] else UNKNOWN, "name"),
        Column("Tasks", "tasks"),
        Column("Calls", "calls"),
        Column("Example", "example_task_id", example, "name"),
    ]

"""The report as text. Its first screen has the cost, where that went, the tools and a few things to do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.box import SIMPLE_HEAD
from rich.console import Console, ConsoleOptions, RenderableType
from rich.table import Table
from rich.text import Text

from toolscope.cli.common import console
from toolscope.figures import number, plain
from toolscope.plural import count
from toolscope.render import columns, finding_wording, wording
from toolscope.render.breakdown_wording import bill_line
from toolscope.render.columns import Column
from toolscope.report.data import Report
from toolscope.report.groups import PERIODS
from toolscope.report.headline import Figures
from toolscope.report.notes import OF_METHOD

_SHOWN = {"groups": 15, "variants": 8, "tools": 5, "loops": 3, "stalls": 2, "symptoms": 2, "guards": 3}
_OPERATIONS_SHOWN = 3
_THINGS_TO_DO = 3
# An observation that is a smaller share of the bill waits for --all.
_SLIGHT = 0.01
_INDENT = "   "

Parts = Iterator[RenderableType]


def print_report(report: Report, *, everything: bool = False) -> None:
    lists: Figures = {
        **report,
        "tools": wording.tools_by_cost(report),
        "symptoms": wording.telling_symptoms(report),
        "variants": columns.costliest_variants(report),
        "groups": columns.group_rows(report.get("groups", ())),
    }
    shown = {key: lists[key] if everything else lists[key][:limit] for key, limit in _SHOWN.items()}
    if report.get("grouped_by") in PERIODS and not everything:  # the newest periods matter most
        shown["groups"] = lists["groups"][-_SHOWN["groups"] :]
    by_age = [row["variant"] for row in report["variants"]]
    shown["variants"] = sorted(shown["variants"], key=lambda row: by_age.index(row["variant"]))
    fixes, observations, in_full = _findings_to_show(report, everything)
    shown["findings"] = [*fixes, *observations]
    left_out = ("input_tokens", "tool_calls") if is_narrow() else ()
    of_variants = [column for column in columns.VARIANTS if column.key not in left_out]
    sections = (
        _headline(report),
        _table_of(columns.group_columns(report.get("grouped_by", "")), shown["groups"]),
        _what_ifs(report.get("what_if", ())),
        _tools(report, shown, None if everything else _OPERATIONS_SHOWN),
        (Text(plain(change["sentence"]), "yellow") for change in report["applied"] if change["undo"]),
        _fixes(report, fixes),
        (Text(plain(change["sentence"])) for change in report["applied"] if not change["undo"]),
        _observations(report, observations, in_full),
        _table_of(of_variants, shown["variants"] if len(report["variants"]) > 1 else ()),
        _table_of(columns.LOOPS, shown["loops"]),
        _table_of(columns.STALLS, shown["stalls"]),
        (Text(plain(wording.symptom_line(symptom))) for symptom in shown["symptoms"]),
        (
            Text(plain(note["text"]), "dim" if note["kind"] in OF_METHOD else "yellow")
            for note in report["notes"]
        ),
    )
    screen = console()
    for index, parts in enumerate(filter(None, map(list, sections))):
        if index:
            screen.print()
        for part in parts:
            screen.print(part)
    totals = {key: len(lists[key]) for key in shown}
    totals |= {"loops": report["loop_count"], "stalls": report["stall_count"]}
    if hidden := [count(left, key[:-1]) for key in shown if (left := totals[key] - len(shown[key]))]:
        more = "`toolscope sql` lists them." if everything else "Add --all to see them."
        screen.print(f"Not shown: {', '.join(hidden)}. {more}", style="dim")


def _findings_to_show(report: Report, everything: bool) -> tuple[list[Figures], list[Figures], int]:
    """The fixes, the observations, and how many of those have their evidence shown."""
    each = None if everything else _THINGS_TO_DO
    fixes, observations = finding_wording.fixes_and_observations(report["findings"], each)
    if everything:
        return fixes, observations, len(observations)
    slight = _SLIGHT * (report["cost"]["usd"] or 0)
    observations = [one for one in observations if not 0 < (one["cost_usd"] or 0) < slight]
    to_undo = sum(change["undo"] for change in report["applied"])
    return fixes[: max(0, _THINGS_TO_DO - to_undo)], observations, 0 if fixes else 1


def is_narrow() -> bool:
    """If so, tables give up some room to keep names whole."""
    return console().width < 100


def column_table(shared: Sequence[Column], rows: Sequence[Figures]) -> Table:
    drawn = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    narrow = is_narrow()
    for column in shared:
        label = plain(column.label)
        if column.style == "number":
            label = "\n".join(label.rsplit(" ", 1)) if narrow else label
            drawn.add_column(label, justify="right", overflow="fold", no_wrap=True)
        else:
            drawn.add_column(label, overflow="fold")
    for row in rows:
        drawn.add_row(*(Text(plain(column.show(row))) for column in shared))
    return drawn


def _table_of(shared: Sequence[Column], rows: Sequence[Figures]) -> Parts:
    if rows:
        yield column_table(shared, rows)


def _headline(report: Report) -> Parts:
    lead = wording.lead(report)
    if lead.tokens is None:
        yield Text.assemble(("Input tokens are unknown", "bold"), ", because no usage was recorded")
    else:
        yield Text.assemble(
            "At least " if wording.is_partial(report) else "",
            (number(lead.tokens), "bold cyan"),
            (f" input tokens {lead.unit}", "bold"),
            "" if lead.usd is None else f", costing {wording.cost_of(report, lead.usd)} with output",
        )
    lines = (wording.scope_line(report), bill_line(report), wording.cache_line(report["cache"]))
    yield from filter(None, lines)


def _tools(report: Report, shown: Figures, operations: int | None) -> Parts:
    yield from _table_of(columns.TOOLS, list(columns.tool_rows(shown["tools"], operations)))
    yield from map(plain, wording.tool_lines(report["definitions"], shown["guards"]))


def _fixes(report: Report, fixes: Sequence[Figures]) -> Parts:
    if not report["findings"]:
        yield Text("No findings.", "green")
        return
    assumed = ", if the agent takes the same steps." if fixes else "."
    yield Text.assemble((finding_wording.savings_line(report), "bold"), (assumed, "dim"))
    for rank, fix in enumerate(fixes, 1):
        yield _title(f"{rank}.", fix, report)
        yield from _details(fix, "Fix")


def _observations(report: Report, observations: Sequence[Figures], in_full: int) -> Parts:
    """Only so many have their evidence, and what to try."""
    if observations:
        yield Text(f"{finding_wording.OBSERVATIONS}, which no saving counts:", "bold")
    for index, observation in enumerate(observations):
        yield _title("-", observation, report)
        if index < in_full:
            yield from _details(observation, "To try")


def _title(mark: str, finding: Figures, report: Report) -> Text:
    agent, is_fix = finding_wording.agent_of(finding, report["findings"]), finding_wording.is_fix(finding)
    title = " ".join(filter(None, (mark, agent and f"{agent}:", finding["tool"], finding["title"])))
    amount = finding_wording.verdict(finding)
    return Text.assemble(
        (plain(title), "bold" if is_fix else ""),
        (amount and f": {amount}", "bold cyan" if is_fix else "cyan"),
        (f" [{finding['id']}]", "dim"),
    )


def _details(finding: Figures, label: str) -> Parts:
    call = finding["example_call"]
    # A log's name and line say more than its task's id, which is often the same name.
    task_id = "" if call and wording.names_a_line(call) else finding["example_task_id"]
    task, place = task_id and f"task {task_id}", wording.call_place(call, task_id)
    example = call["url"] if call and call["url"] else ", ".join(filter(None, (task, place)))
    yield Indented(Text.assemble(plain(finding["evidence"]), (plain(f" Example: {example}"), "dim")))
    if advice := finding_wording.advice(finding):
        yield Indented(Text(plain(f"{label}: {advice}"), "green"))
    if finding["risk"]:
        yield Indented(Text(plain(f"Risk: {finding['risk']}"), "yellow"))


@dataclass(frozen=True, slots=True)
class Indented:
    """A paragraph under its heading. Rich's `Padding` would fill each line with spaces."""

    text: Text

    def __rich_console__(self, screen: Console, options: ConsoleOptions) -> Parts:
        for line in self.text.wrap(screen, max(1, options.max_width - len(_INDENT))):
            line.rstrip()
            yield Text.assemble(_INDENT, line)


def _what_ifs(changes: Sequence[Figures]) -> Parts:
    yield from _table_of(columns.WHAT_IFS, changes)
    yield from (plain(change["reason"]) for change in changes if change["reason"])

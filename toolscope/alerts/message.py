"""An alert, and its wording."""

from __future__ import annotations

import re
from datetime import datetime, timezone
from typing import Literal
from urllib.parse import quote, urlencode

from msgspec import Struct

from toolscope.alerts.fixes import LOOP_FIXES, STALL_CAUSES, STALL_FIXES
from toolscope.alerts.incidents import Cost, Incident
from toolscope.settings import AlertKind, AlertSettings

_NAME_CHARS = 80
_ID_CHARS = 200
# Chat services read these as mentions, links and markup, and each has its own way to escape them.
_LOOKALIKES = str.maketrans("<>@&[]`", "‹›＠＆［］ˋ")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_FIXES = {
    "over_budget": "Give the tool a filter, pages or a way to count, so that it returns less. Until then, "
    "guard.trim shortens the result and tells the model that it did.",
    "silent_truncation": "Say in the result that it was cut and how to get the rest, as guard.page does.",
    "token_ceiling": "Open the task to see which tool's results fill its input, and make those smaller or "
    "remove them from the history.",
}
_CAUSES = {
    "silent_truncation": "the result is cut and does not say so",
    "truncation": "the result is cut",
    "empty_result": "the result is empty",
    "error": "the call keeps failing",
    "polling": "the agent has polled for longer than the settings allow",
    "unchanged_result": "the result does not change",
    "over_budget": "the tool returns too much",
    "token_ceiling": "every model call sends the task's history again",
}
_STORMS = {
    "loop": "are looping",
    "stall": "have stalled",
    "over_budget": "got results over budget",
    "silent_truncation": "got silently cut results",
    "token_ceiling": "are over the token ceiling",
}


class Alert(Struct, frozen=True, kw_only=True):
    """What a target is told. `id` stays the same from an incident's first alert to its resolution."""

    id: str
    status: Literal["firing", "resolved"] = "firing"
    kind: AlertKind | Literal["test"]
    tool: str = ""
    task_id: str = ""  # empty for a storm
    variant: str = ""
    service: str = ""
    count: int = 0
    tasks: int = 1
    cause: str = ""
    tokens: int | None = None
    cost: Cost | None = None  # of the whole task so far
    summary: str
    fix: str = ""
    link: str
    started_at: float
    labels: dict[str, str] = {}  # the task's, as they were given

    def __hash__(self) -> int:
        return hash((self.id, self.status, self.count))

    @property
    def severity(self) -> Literal["info", "warning"]:
        """A stall is less certain than the other kinds, so it should not wake anyone."""
        return "info" if self.kind == "stall" else "warning"

    @property
    def title(self) -> str:
        return f"Resolved: {self.summary}" if self.status == "resolved" else self.summary

    @property
    def explanation(self) -> str:
        causes = STALL_CAUSES if self.kind == "stall" else _CAUSES
        return f"Cause: {causes.get(self.cause, self.cause)} ({self.cause})."

    @property
    def brief(self) -> str:
        """The cause and the cost, in one line."""
        if self.tasks > 1 or not self.cause:
            return self.explanation if self.cause else ""
        return f"{self.explanation} Cost so far: {self.cost or 'unknown'}."

    @property
    def details(self) -> str:
        lines = []
        if self.cause:
            burnt = "unknown" if self.tokens is None else f"{self.tokens:,}"
            lines += [self.explanation, f"Tokens burnt so far: {burnt}."]
        if self.cost:
            lines.append(f"The task's cost so far: {self.cost}.")
        if self.fix:
            lines.append(f"Fix: {self.fix}")
        lines.append(self.link)
        # Labels come last, because a service with a limit on length cuts the end.
        if self.labels:
            pairs = (f"{harmless(key)}={harmless(value)}" for key, value in self.labels.items())
            lines.append(f"Labels: {', '.join(pairs)}")
        return "\n".join(lines)

    @property
    def text(self) -> str:
        return f"{self.title}\n{self.details}"

    def __str__(self) -> str:
        return self.text


def harmless(name: str) -> str:
    """A user's name for something, made unable to ping a channel or forge a line."""
    short = name if len(name) <= _NAME_CHARS else name[: _NAME_CHARS - 1] + "…"
    return _UNPRINTABLE.sub(" ", short).translate(_LOOKALIKES).replace("://", ":∕∕")


def rfc3339(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds")


def incident_alert(alert_id: str, incident: Incident, settings: AlertSettings) -> Alert:
    query = urlencode(
        {"task": incident.task_id, "variant": incident.variant}, quote_via=quote, errors="replace"
    )
    return Alert(
        id=alert_id,
        kind=incident.kind,
        tool=harmless(incident.tool),
        task_id=incident.task_id[:_ID_CHARS],
        variant=incident.variant[:_ID_CHARS],
        service=harmless(incident.service),
        count=incident.count,
        cause=incident.cause,
        tokens=incident.tokens,
        cost=incident.cost,
        summary=_summary(incident),
        fix={"loop": LOOP_FIXES, "stall": STALL_FIXES}.get(incident.kind, _FIXES)[incident.cause],
        link=f"{settings.dashboard_url.rstrip('/')}/tasks?{query[:2000]}",
        started_at=incident.started_at,
        labels=dict(incident.labels),
    )


def storm_alert(alert_id: str, example: Alert, tool: str, tasks: int, tokens: int | None) -> Alert:
    """Many tasks with one kind of incident. The cause, fix and link are those of `example`."""
    where = (
        f" on {tool}" if tool else "" if example.kind in ("token_ceiling", "stall") else " on several tools"
    )
    return Alert(
        id=alert_id,
        kind=example.kind,
        tool=tool,
        count=tasks,
        tasks=tasks,
        cause=example.cause,
        tokens=tokens,
        summary=f"{tasks:,} tasks {_STORMS[example.kind]}{where}",
        fix=example.fix,
        link=example.link,
        started_at=example.started_at,
    )


def _summary(incident: Incident) -> str:
    tool, task, count = harmless(incident.tool), f"task {harmless(incident.task_id)}", incident.count
    results = "1 result" if count == 1 else f"{count:,} results"
    if incident.kind == "loop":
        return f"{tool} is looping in {task}: {count:,} calls"
    if incident.kind == "stall":
        return f"{task} has stalled{f' on {tool}' if tool else ''}: {count:,} steps brought nothing new"
    if incident.kind == "over_budget":
        largest = f"{'about ' * incident.estimated}{incident.largest:,}"
        return (
            f"{tool} gave {results} over its budget of {incident.limit:,} tokens in {task}: up to {largest}"
        )
    if incident.kind == "silent_truncation":
        return f"{tool} gave {results} cut silently in {task}"
    return f"{task} has used {count:,} input tokens, over the ceiling of {incident.limit:,}"

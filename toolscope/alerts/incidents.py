"""What is wrong with one task, from its rows. The agent and the server both decide here."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from toolscope.analysis.tables.rows import LabelRow, LoopRow, StallRow
from toolscope.figures import dollars
from toolscope.records import Labels
from toolscope.settings import AlertKind, Settings, ToolSettings

_NO_ENTRY = ToolSettings()
_DEFAULTS = Settings()


# Of the two widest tables, alerts read only these columns. Times are microseconds since the epoch.
class TaskFacts(Struct, gc=False):
    task_id: str
    variant: str
    service: str
    started_at: int | None
    ended_at: int | None
    input_tokens: int | None
    finished: bool
    traced: bool


class CallFacts(Struct, gc=False):
    tool: str
    started_at: int
    duration_ms: int | None
    tokens: int | None
    tokens_basis: str | None
    carried_tokens: int | None
    truncation: str
    budget: int | None


class Facts(Struct, gc=False):
    """One task's rows. `tool_calls` may leave out calls that are neither over budget nor silently cut."""

    tasks: list[TaskFacts] = []
    loops: list[LoopRow] = []
    tool_calls: list[CallFacts] = []
    stalls: list[StallRow] = []
    labels: list[LabelRow] = []


class Cost(Struct, frozen=True, gc=False):
    usd: float
    complete: bool  # every model call has its usage and a price

    def __str__(self) -> str:
        return dollars(self.usd) if self.complete else f"at least {dollars(self.usd)}"


class Incident(Struct, frozen=True, kw_only=True, gc=False):
    """Times are seconds since the epoch."""

    kind: AlertKind
    task_id: str
    variant: str = ""
    service: str = ""
    tool: str = ""
    ordinal: int = 0  # which of this tool's loops in the task, or which of the task's stalls
    count: int  # calls or steps; for a token ceiling, input tokens
    cause: str
    tokens: int | None = None  # burnt so far
    largest: int | None = None
    estimated: bool = False  # of `largest`
    limit: int | None = None
    started_at: float
    last_at: float  # of its latest evidence
    active_at: float  # of the task's latest record
    ongoing: bool
    labels: Labels = ()
    cost: Cost | None = None  # of the whole task so far


def find_incidents(facts: Facts, settings: Settings, *, logs: bool = False) -> list[Incident]:
    """A task read from a log counts only with `logs`: one without times is dated by its file, and seems live."""
    found: list[Incident] = []
    for task in facts.tasks:
        if (task.traced or logs) and task.ended_at:
            found += _loops(task, facts.loops, settings)
            found += _stalls(task, facts, settings)
            found += _results(task, facts.tool_calls, settings)
            found += _ceiling(task, settings)
    labels = tuple(sorted((label.key, label.value) for label in facts.labels))
    return [replace(one, labels=labels) for one in found if one.kind in _kinds(one.tool, settings)]


def loops_and_stalls(facts: Facts) -> list[Incident]:
    """All of them, whatever the user has chosen to be alerted on."""
    return [
        incident
        for task in facts.tasks
        for incident in (*_loops(task, facts.loops, _DEFAULTS), *_stalls(task, facts, _DEFAULTS))
    ]


def _kinds(tool: str, settings: Settings) -> tuple[AlertKind, ...]:
    kinds = settings.tools.get(tool, _NO_ENTRY).alert_kinds
    return settings.alerts.kinds if kinds is None else kinds


def _incident(task: TaskFacts, first: int, last: int, ongoing: bool = True, **fields: object) -> Incident:
    return Incident(
        task_id=task.task_id,
        variant=task.variant,
        service=task.service,
        started_at=first / 1e6,
        last_at=last / 1e6,
        active_at=(task.ended_at or last) / 1e6,
        ongoing=ongoing and not task.finished,
        **fields,  # type: ignore[arg-type]
    )


def _loops(task: TaskFacts, loops: Iterable[LoopRow], settings: Settings) -> Iterator[Incident]:
    ordinals: Counter[str] = Counter()
    for loop in sorted(loops, key=lambda loop: loop.started_at):
        ordinals[loop.tool] += 1
        if _alerts_on(loop, settings):
            yield _incident(
                task,
                loop.started_at,
                loop.ended_at,
                loop.ongoing,
                kind="loop",
                tool=loop.tool,
                ordinal=ordinals[loop.tool],
                count=loop.calls,
                cause=loop.cause,
                tokens=loop.wasted_tokens,
            )


def _alerts_on(loop: LoopRow, settings: Settings) -> bool:
    rounds = settings.tools.get(loop.tool, _NO_ENTRY).alert_rounds or settings.alerts.rounds
    return loop.rounds >= rounds and "loop" in _kinds(loop.tool, settings)


def _stalls(task: TaskFacts, facts: Facts, settings: Settings) -> Iterator[Incident]:
    """A stall that ends in a loop is left to the loop's incident."""
    loop_ends = {(loop.context, loop.ended_at) for loop in facts.loops if _alerts_on(loop, settings)}
    for ordinal, stall in enumerate(sorted(facts.stalls, key=lambda stall: stall.started_at), 1):
        if (stall.context, stall.ended_at) not in loop_ends:
            yield _incident(
                task,
                stall.started_at,
                stall.ended_at,
                stall.ongoing,
                kind="stall",
                tool=stall.tool or "",
                ordinal=ordinal,
                count=stall.steps,
                cause=stall.cause,
                tokens=stall.wasted_tokens,
            )


def _results(task: TaskFacts, calls: Iterable[CallFacts], settings: Settings) -> Iterator[Incident]:
    groups: dict[tuple[AlertKind, str], list[CallFacts]] = defaultdict(list)
    for call in calls:
        if (call.tokens or 0) > settings.budget_for(call.tool, call.budget):
            groups["over_budget", call.tool].append(call)
        if call.truncation == "silent":
            groups["silent_truncation", call.tool].append(call)
    for (kind, tool), members in groups.items():
        largest = max(members, key=lambda call: call.tokens or 0)
        carried = [call.carried_tokens for call in members if call.carried_tokens is not None]
        yield _incident(
            task,
            min(call.started_at for call in members),
            max(call.started_at + 1000 * (call.duration_ms or 0) for call in members),
            kind=kind,
            tool=tool,
            count=len(members),
            cause=kind,
            tokens=sum(carried) if carried else None,
            largest=largest.tokens,
            estimated=largest.tokens_basis != "counted",
            limit=settings.budget_for(tool, largest.budget) if kind == "over_budget" else None,
        )


def _ceiling(task: TaskFacts, settings: Settings) -> Iterator[Incident]:
    limit, tokens = settings.alerts.task_tokens, task.input_tokens or 0
    if limit and tokens > limit:
        yield _incident(
            task,
            task.started_at or 0,
            task.ended_at or 0,
            kind="token_ceiling",
            count=tokens,
            cause="token_ceiling",
            tokens=tokens,
            limit=limit,
        )

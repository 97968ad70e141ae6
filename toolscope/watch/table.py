"""The live table of active sessions. Where it does not fit, names are cut short and figures stay whole."""

from __future__ import annotations

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from toolscope.figures import UNKNOWN, dollars, number, plain, shortened
from toolscope.watch.sessions import LiveSession

_FIGURES = ("idle", "cost", "context", "next call")
_ID_CHARS = 8
_LEAST_TROUBLE_CHARS = 12


def table_rows(sessions: Sequence[LiveSession], now: float, width: int) -> list[tuple[Text, ...]]:
    rows = []
    for session in sessions:
        following = session.next_call
        next_usd = following.usd(now) if following else None
        cells = (
            _name(session),
            _idle(now - session.active_at),
            f"{'' if session.cost.complete else '≥'}{dollars(session.cost.usd)}" if session.cost else UNKNOWN,
            f"~{number(following.context_tokens)}" if following else UNKNOWN,
            UNKNOWN if next_usd is None else f"~{dollars(next_usd)}",
            _heaviest(session),
        )
        rows.append((*map(_line, cells), _trouble(session, max(_LEAST_TROUBLE_CHARS, width // 6))))
    return rows


def live_table(rows: Sequence[tuple[Text, ...]]) -> RenderableType:
    if not rows:
        return Text("\nNo session is active. Ctrl+C stops watching.", "dim")
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0), header_style="dim")
    for heading in ("session", *_FIGURES, " heaviest result", "loop"):
        # Rich narrows the columns that may wrap first. Their cells are cut instead of wrapped.
        keeps_width = heading in (*_FIGURES, "loop")
        table.add_column(
            _line(heading), justify="right" if heading in _FIGURES else "left", no_wrap=keeps_width
        )
    for row in rows:
        table.add_row(*row)
    key = Text("Context and results are in tokens. ~ marks an estimate. Ctrl+C stops watching.", "dim")
    return Group("", table, key)


def _line(text: str) -> Text:
    return Text(plain(text), no_wrap=True)


def _name(session: LiveSession) -> str:
    """Some harnesses' ids begin with the time, so the end tells them apart."""
    task_id = session.task_id if len(session.task_id) <= _ID_CHARS + 1 else f"…{session.task_id[-_ID_CHARS:]}"
    return f"{shortened(session.service.removesuffix('-code').removesuffix('-cli'), 8)} {task_id}".strip()


def _idle(seconds: float) -> str:
    return "" if seconds < 60 else f"{seconds // 60:.0f}m"


def _heaviest(session: LiveSession) -> str:
    if (result := session.heaviest) is None:
        return f" {UNKNOWN}"
    size = f"{'' if result['tokens_basis'] == 'counted' else '~'}{number(result['tokens'])}"
    return f" {size} {result['tool']} {result['operation'] or ''}".rstrip()


def _trouble(session: LiveSession, chars: int) -> Text:
    if (found := session.trouble) is None:
        return Text("")
    times = f" ×{found['count']:,}"
    name = "stall" if found["kind"] == "stall" else plain(found["tool"])
    if not found["ongoing"]:
        return Text(f"ended{times}", "dim")
    style = "bold red" if found["kind"] == "loop" else "yellow"
    return Text(shortened(name, chars - len(times)) + times, style)

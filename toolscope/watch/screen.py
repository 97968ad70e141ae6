"""What `watch` prints: one line for each event and, in a terminal, the live table below them."""

from __future__ import annotations

import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from cachetools import LRUCache
from rich.console import Console
from rich.live import Live

from toolscope.alerts.message import Alert
from toolscope.alerts.targets import Target
from toolscope.figures import plain
from toolscope.watch.logs import Logs
from toolscope.watch.sessions import LiveSession
from toolscope.watch.table import live_table, table_rows


class Screen(Target):
    name = key = "terminal"

    def __init__(self, *, with_table: bool) -> None:
        self.is_gone = False  # whoever read our output has left, as `head` does
        self._console = Console(markup=False, emoji=False, highlight=False)
        self._live = Live(console=self._console, auto_refresh=False) if with_table else None
        self._roots: set[str] = set()
        self._sessions: LRUCache[int, bool] = LRUCache(1000)
        self._drawn: object = None

    def begin(self, logs: Logs, sessions: Sequence[LiveSession], about: str) -> None:
        self._roots, found = set(logs.roots), [_described(*root) for root in logs.roots.items()]
        self._sessions.update((session.key, True) for session in sessions)
        if not found:
            self._print(f"Watching for logs of {', '.join(logs.harnesses)}: none is there yet. {about}")
        elif self._live:
            for place in found:
                self._print(f"Watching {place}")
            self._print(about, "dim")
        else:
            self._print(f"Watching {'; '.join(found)}. {about}")
        if self._live:
            self._live.start()

    def refresh(self, roots: Mapping[str, Sequence[Path]], sessions: Sequence[LiveSession]) -> None:
        for name in roots.keys() - self._roots:
            self.event("found", _described(name, roots[name]))
        self._roots = set(roots)
        if self._live:
            # Drawing costs more than all else that an idle watch does, so it waits for something to show.
            rows = table_rows(sessions, time.time(), self._console.width)
            if self._drawn != (rows, self._console.size):
                self._drawn = rows, self._console.size
                self._live.update(live_table(rows), refresh=True)
            return
        for session in sessions:
            if not self._sessions.get(session.key):
                self._sessions[session.key] = True
                harness = session.service or "unknown harness"
                self.event("session", f"{session.task_id} ({harness}) is active.")

    def send(self, alert: Alert) -> None:
        if alert.status == "resolved":
            self.event("resolved", f"{alert.summary}.", "dim")
        else:
            colour = "red" if alert.severity == "warning" else "yellow"
            self.event(alert.kind, f"{alert.summary}. {alert.brief}", colour)

    def event(self, kind: str, text: str, style: str | None = None) -> None:
        self._print(f"{time.strftime('%H:%M:%S')} {kind}: {text}", style)

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def _print(self, line: str, style: str | None = None) -> None:
        if self._live:
            self._console.print(plain(line), style=style)
            return
        try:
            sys.stdout.write(f"{plain(line)}\n")
            sys.stdout.flush()
        except BrokenPipeError:
            self.is_gone = True


def _described(harness: str, paths: Sequence[Path]) -> str:
    home = Path.home()
    names = [f"~/{path.relative_to(home)}" if path.is_relative_to(home) else str(path) for path in paths]
    places = ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1:,} more"
    return f"{harness} in {places}" if harness else places

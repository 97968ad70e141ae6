"""The figures of the sessions that are active."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from heapq import nlargest
from typing import Any, NamedTuple

from toolscope.alerts.incidents import Cost
from toolscope.analysis.cost.rates import Tokens, rates_for
from toolscope.analysis.cost.terms import HOUR_NS, cache_terms
from toolscope.records import ModelCall
from toolscope.settings import Settings
from toolscope.store import StoreReader
from toolscope.store.queries import sessions
from toolscope.store.queries.alerts import task_costs
from toolscope.store.queries.costs import Costs

_MOST_SESSIONS = 20


class NextCall(NamedTuple):
    """An estimate: what the last call sent, wrote and asked for, with a reply of the usual length."""

    context_tokens: int
    warm_usd: float | None
    cold_usd: float | None  # once the provider's cache has expired
    cold_at: float

    def usd(self, now: float) -> float | None:
        return self.cold_usd if now > self.cold_at else self.warm_usd


@dataclass(frozen=True)
class LiveSession:
    key: int
    task_id: str
    service: str
    active_at: float
    cost: Cost | None
    next_call: NextCall | None
    heaviest: Mapping[str, Any] | None
    trouble: Mapping[str, Any] | None


class Sessions:
    """Reads a session's other rows again only when its own has changed."""

    def __init__(self, settings: Settings) -> None:
        self._prices = settings.prices
        self._known: dict[int, tuple[dict[str, Any], LiveSession]] = {}

    def shown(self, now: float) -> list[LiveSession]:
        """The latest first."""
        active = (session for _, session in self._known.values())
        return [session for session in active if now - session.active_at < sessions.ACTIVE_SECONDS]

    def read(self, reader: StoreReader, grown_at: Mapping[int, float]) -> None:
        now, known = time.time(), {}

        def active_at(task: dict[str, Any]) -> float:
            return grown_at.get(task["pair_key"]) or min(now, sessions.seconds(task["ended_at"]))

        for task in nlargest(_MOST_SESSIONS, sessions.active(reader, now, grown_at), key=active_at):
            before, session = self._known.get(task["task_key"], (None, None))
            if session is None or task != before:
                session = self._session(reader, task)
            known[session.key] = task, replace(session, active_at=active_at(task))
        self._known = known

    def _session(self, reader: StoreReader, task: dict[str, Any]) -> LiveSession:
        key = task["task_key"]
        cost = task_costs(reader, [key], Costs(self._prices)).get(key)
        return LiveSession(
            key,
            task["task_id"],
            task["service"],
            0,
            Cost(*cost) if cost else None,
            self._next_call(reader, task),
            sessions.heaviest_result(reader, key),
            sessions.trouble(reader, key),
        )

    def _next_call(self, reader: StoreReader, task: dict[str, Any]) -> NextCall | None:
        if (context := sessions.main_context(reader, task["task_key"])) is None:
            return None
        # The record knows the call's tier and speed, on which its rates depend.
        last_at = sessions.seconds(context["last_at"])
        calls = [
            record
            for record in reader.records((task["variant"], task["task_id"]))
            if isinstance(record, ModelCall) and record.input_tokens is not None
        ]
        if not calls:
            return None
        last = min(reversed(calls), key=lambda call: abs(call.started_at / 1e9 - last_at))
        sent = last.input_tokens or 0
        total = sent + (last.output_tokens or 0) + int(context["unsent_tokens"] or 0)
        for_an_hour, output = bool(context["most_written_1h"]), context["usual_output"] or 0
        rates = rates_for(last, self._prices, total)

        def usd(cached: int) -> float | None:
            new = total - cached
            written = new if context["most_written"] else 0
            tokens = Tokens(new - written, cached, written, written * for_an_hour, output)
            return rates.cost(tokens) if rates else None

        uses_cache = context["most_read"] or context["most_written"]
        lifetime_ns = HOUR_NS if for_an_hour else cache_terms(last.model).lifetime_ns
        return NextCall(total, usd(sent if uses_cache else 0), usd(0), last_at + lifetime_ns / 1e9)

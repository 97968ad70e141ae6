"""Turns incidents into deliveries, with a thread for each target so that a dead one holds up no other."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from queue import SimpleQueue

import msgspec

from toolscope.alerts.incidents import Incident
from toolscope.alerts.message import Alert
from toolscope.alerts.state import Delivery, Outbox, State, advance
from toolscope.alerts.targets import REMINDER_SECONDS, SEND_SECONDS, Target, Undelivered
from toolscope.errors import logger, shield, warn_once
from toolscope.settings import AlertSettings
from toolscope.store import Store

HeldState = Callable[[], AbstractContextManager[State]]

_MAX_WAITING = 1000
_MAX_BACK_OFF_SECONDS = 60
_GIVE_UP_SECONDS = 3600
# While one process sends an alert, no other takes it up. If that process dies, another does.
_LEASE_SECONDS = SEND_SECONDS + 5


def in_memory() -> HeldState:
    state, lock = State(), threading.Lock()

    @contextmanager
    def held() -> Iterator[State]:
        with lock:
            yield state

    return held


def in_store(store: Store, name: str = "alerts") -> HeldState:
    lock = threading.Lock()  # this process's threads queue here, instead of polling the store's lock

    @contextmanager
    def held() -> Iterator[State]:
        with lock, store.shared_state(name) as shared:
            try:
                state = msgspec.json.decode(shared.data or b"{}", type=State)
            except msgspec.DecodeError:
                warn_once("alert state", "the record of sent alerts is damaged; open ones will be repeated.")
                state = State()
            yield state
            shared.data = msgspec.json.encode(state)

    return held


class Alerter:
    def __init__(
        self, targets: Sequence[Target], settings: AlertSettings, held: HeldState, *, once: bool = False
    ) -> None:
        self._settings, self._held, self._once = settings, held, once
        self._senders = [_Sender(target, held) for target in targets]

    @property
    def counts(self) -> dict[str, dict[str, int]]:
        """For each target: alerts `sent`, attempts `failed`, alerts `abandoned` and `waiting`."""
        return {sender.target.name: dict(sender.counts) for sender in self._senders}

    def horizon(self, now: float) -> float:
        with self._held() as state:
            return state.horizon(now, self._settings)

    def observe(self, incidents: Sequence[Incident], now: float) -> None:
        """Take in all the incidents known at `now`. Call it regularly: time alone resolves some."""
        with self._held() as state:
            for sender in self._senders:
                sender.attend(state, now)
            messages = advance(state, incidents, now, self._settings, once=self._once)
            for key, outbox in list(state.outboxes.items()):
                # Other servers on this store may have other targets, and so may our own next start.
                if now - outbox.attended_at > _GIVE_UP_SECONDS:
                    del state.outboxes[key]
                else:
                    outbox.deliveries += (Delivery(alert, now) for alert in messages)
            for sender in self._senders:
                sender.look(state.outboxes[sender.target.key], now)

    def drain(self, timeout: float) -> None:
        """Wait for the alerts that are due now. Retries are not waited for."""
        deadline = time.monotonic() + timeout
        for sender in self._senders:
            sender.wait(deadline - time.monotonic())

    def close(self) -> None:
        for sender in self._senders:
            sender.stop()


class _Sender:
    """Delivers one target's alerts, in order."""

    def __init__(self, target: Target, held: HeldState) -> None:
        self.target, self._held = target, held
        self.counts = Counter(sent=0, failed=0, abandoned=0, waiting=0)
        # Each round of deliveries that is asked for has an event, which is set when it is over. None ends the thread.
        self._rounds: SimpleQueue[threading.Event | None] = SimpleQueue()
        self._last_round: threading.Event | None = None
        self._stopped = self._failing = False
        self._thread = threading.Thread(target=self._loop, name="toolscope-alerts", daemon=True)
        self._thread.start()

    def attend(self, state: State, now: float) -> None:
        outbox = state.outboxes.get(self.target.key)
        if outbox is None:
            open_now = [Delivery(alert, now) for alert in state.firing()]
            outbox = state.outboxes[self.target.key] = Outbox(now, now, open_now)
        if now - outbox.attended_at > REMINDER_SECONDS:
            outbox.attended_at = now
        if self.target.needs_reminders and now - outbox.reminded_at > REMINDER_SECONDS:
            outbox.reminded_at = now
            waiting = {delivery.alert.id for delivery in outbox.deliveries}
            outbox.deliveries += (Delivery(alert, now) for alert in state.firing() if alert.id not in waiting)

    def look(self, outbox: Outbox, now: float) -> None:
        if (excess := len(outbox.deliveries) - _MAX_WAITING) > 0:
            del outbox.deliveries[:excess]
            self.counts["abandoned"] += excess
        self.counts["waiting"] = len(outbox.deliveries)
        if outbox.deliveries and outbox.deliveries[0].due_at <= now and self._rounds.empty():
            self._last_round = threading.Event()
            self._rounds.put(self._last_round)

    def wait(self, timeout: float) -> None:
        if self._last_round and threading.current_thread() is not self._thread:
            self._last_round.wait(timeout)

    def stop(self) -> None:
        self._stopped = True
        self._rounds.put(None)

    def _loop(self) -> None:
        while over := self._rounds.get():
            with shield:
                while not self._stopped and (alert := self._take()):
                    self._deliver(alert)
            over.set()

    def _waiting(self, state: State) -> list[Delivery]:
        outbox = state.outboxes.get(self.target.key)
        return outbox.deliveries if outbox else []

    def _take(self) -> Alert | None:
        with self._held() as state:
            waiting, now = self._waiting(state), time.time()
            self.counts["waiting"] = len(waiting)
            if not waiting or waiting[0].due_at > now:
                return None
            waiting[0].due_at = now + _LEASE_SECONDS
            return waiting[0].alert

    def _deliver(self, alert: Alert) -> None:
        failure = None
        try:
            self.target.send(alert)
        except Undelivered as error:
            failure = error
            if not self._failing:
                logger.warning("toolscope: an alert did not reach %s: %s.", self.target.name, error)
        self._failing = failure is not None
        self.counts["failed" if failure else "sent"] += 1
        with self._held() as state:
            waiting, now = self._waiting(state), time.time()
            if not waiting or (head := waiting[0]).alert != alert:
                return
            if failure and failure.retry_after is not None and now - head.queued_at < _GIVE_UP_SECONDS:
                back_off = max(2 ** min(head.attempts, 10), failure.retry_after)
                head.attempts, head.due_at = head.attempts + 1, now + min(back_off, _MAX_BACK_OFF_SECONDS)
            else:
                del waiting[0]
                self.counts["abandoned"] += failure is not None

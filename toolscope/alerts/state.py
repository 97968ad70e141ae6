"""What has been sent and what is still to deliver, and the rules for what to say next. No clock, no I/O.

Several servers may apply the same incidents to one state, late or twice: only the first to do so is heard.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from toolscope.alerts.incidents import Incident
from toolscope.alerts.message import Alert, incident_alert, storm_alert
from toolscope.measure import identity_hash
from toolscope.settings import AlertSettings

STORM_SECONDS = 60
# A storm across tools takes this many times as many tasks as a storm on one.
_ACROSS_TOOLS = 4
# After a stop, incidents from this far back are still told.
_CATCH_UP_SECONDS = 3600
# Another server's reading of the store may be newer than ours, and its clock a little off.
_SKEW_SECONDS = 2
# An incident that is told only once is remembered this long, in case its task goes on after a pause.
_ONCE_SECONDS = 7 * 86_400


class KnownIncident(Struct, array_like=True, gc=False):
    """One incident. It is remembered after its end, for as long as it could be found again."""

    mark: int  # the same under whichever task its records are filed
    seen_at: float
    last_at: float
    alerted: int = 0  # its count when it was last told
    tokens: int = 0
    open: bool = False
    storm: str = ""
    alert: Alert | None = None  # while it is open and in no storm
    stalled_task: int = 0  # for a stall, a hash of its task, by which a loop finds it


class Storm(Struct):
    alert: Alert
    joined_at: float
    alerted: int = 0


class Delivery(Struct):
    alert: Alert
    queued_at: float
    attempts: int = 0
    due_at: float = 0


class Outbox(Struct):
    attended_at: float
    reminded_at: float
    deliveries: list[Delivery] = []


class State(Struct):
    watched_at: float = 0
    seen: dict[int, KnownIncident] = {}
    storms: dict[str, Storm] = {}
    recent: list[tuple[float, Alert]] = []  # the last minute's alerts on single incidents
    outboxes: dict[str, Outbox] = {}  # by target

    def horizon(self, now: float, settings: AlertSettings) -> float:
        """An incident whose evidence is older than this is history, and tells nobody."""
        return max(min(self.watched_at or now, now), now - _CATCH_UP_SECONDS) - settings.quiet_seconds

    def firing(self) -> list[Alert]:
        single = [seen.alert for seen in self.seen.values() if seen.alert]
        return single + [storm.alert for storm in self.storms.values()]


def is_live(incident: Incident, now: float, settings: AlertSettings) -> bool:
    return incident.ongoing and abs(now - incident.active_at) < settings.quiet_seconds


def advance(
    state: State, incidents: Sequence[Incident], now: float, settings: AlertSettings, *, once: bool = False
) -> list[Alert]:
    """Bring the state up to `incidents`, which are all that were known at `now`. Returns what to send.

    An incident is told again each time that it doubles, unless `once`.
    """
    horizon, messages = state.horizon(now, settings), list[Alert]()
    state.recent = [entry for entry in state.recent if entry[0] > now - STORM_SECONDS]
    current = {_key(incident): incident for incident in incidents}
    missing = {seen.mark: key for key, seen in state.seen.items() if key not in current}
    for key, incident in current.items():
        if key not in state.seen:
            mark = identity_hash(f"{incident.kind}\0{_tool(incident)}\0{incident.started_at}")
            if mark in missing:  # a late root span gave its trace a task id
                state.seen[key] = state.seen.pop(missing.pop(mark))
            elif horizon < incident.last_at < now + settings.quiet_seconds:
                state.seen[key] = _first_seen(state, incident, mark, missing, now)
            else:
                continue
        messages += _follow(state, key, incident, now, settings, once)
    for key, seen in list(state.seen.items()):
        if key not in current and seen.seen_at < now - _SKEW_SECONDS:
            messages += _close(seen)
            if seen.last_at < horizon - (_ONCE_SECONDS if once else STORM_SECONDS):
                del state.seen[key]
    messages += _follow_storms(state, now)
    # Kept coarse, so that an idle state is seldom written.
    if now - state.watched_at > min(STORM_SECONDS, settings.quiet_seconds):
        state.watched_at = now
    return messages


def _key(incident: Incident) -> int:
    parts = (incident.variant, incident.task_id, incident.kind, _tool(incident), str(incident.ordinal))
    return identity_hash("\0".join(parts))


def _tool(incident: Incident) -> str:
    """A stall is named after its commonest tool, which can change while it lasts."""
    return "" if incident.kind == "stall" else incident.tool


def _first_seen(
    state: State, incident: Incident, mark: int, missing: dict[int, int], now: float
) -> KnownIncident:
    """A loop takes over the open alert of the stall that it replaces, so that the two are one incident."""
    task = identity_hash(f"{incident.variant}\0{incident.task_id}")
    seen = KnownIncident(mark, now, incident.last_at, stalled_task=task if incident.kind == "stall" else 0)
    for key in missing.values() if incident.kind == "loop" else ():
        if (stall := state.seen[key]).stalled_task == task and stall.alert:
            seen.open, seen.alert = True, stall.alert
            stall.open, stall.alert = False, None
            break
    return seen


def _follow(
    state: State, key: int, incident: Incident, now: float, settings: AlertSettings, once: bool
) -> list[Alert]:
    seen, messages = state.seen[key], []
    doubled = not seen.alerted if once else incident.count >= 2 * seen.alerted
    if not (seen.open or doubled):
        return []
    if not seen.open:
        seen.open, seen.seen_at = True, now
        alert = incident_alert(f"{identity_hash(f'{key} {now}') % 2**64:016x}", incident, settings)
        seen.storm = _join_storm(state, alert, now, settings)
        seen.alert = None if seen.storm else alert
    elif seen.alert:
        # Alertmanager knows an alert by its names, so they stay as first told.
        kept = ["task_id", "variant", "service", "labels"]
        if seen.alert.kind == incident.kind:
            kept.append("tool")
        names = {name: getattr(seen.alert, name) for name in kept}
        seen.alert = replace(incident_alert(seen.alert.id, incident, settings), **names)
    if (storm := state.storms.get(seen.storm)) and (incident.tokens or 0) > seen.tokens:
        more = (incident.tokens or 0) - seen.tokens
        storm.alert = replace(storm.alert, tokens=(storm.alert.tokens or 0) + more)
    seen.last_at, seen.tokens = max(seen.last_at, incident.last_at), max(seen.tokens, incident.tokens or 0)
    if doubled:
        seen.alerted = incident.count
        messages += [seen.alert] if seen.alert else []
    return messages if is_live(incident, now, settings) else messages + _close(seen)


def _close(seen: KnownIncident) -> list[Alert]:
    alert, seen.alert, seen.open, seen.storm = seen.alert, None, False, ""
    return [replace(alert, status="resolved")] if alert else []


def _join_storm(state: State, alert: Alert, now: float, settings: AlertSettings) -> str:
    """The name of the storm that takes this new incident in; empty when it is told on its own."""
    for tool, limit in ((alert.tool, settings.storm_tasks), ("", _ACROSS_TOOLS * settings.storm_tasks)):
        name = f"{alert.kind} {tool}"
        if storm := state.storms.get(name):
            told = storm.alert
            storm.alert = storm_alert(told.id, told, tool, told.tasks + 1, told.tokens)
            storm.joined_at = now
            return name
        alike = [other for _, other in state.recent if other.kind == alert.kind and tool in ("", other.tool)]
        if len(alike) >= limit:
            tokens = [other.tokens for other in alike if other.tokens is not None]
            first = storm_alert(alert.id, alert, tool, len(alike) + 1, sum(tokens) if tokens else None)
            state.storms[name] = Storm(first, now)
            return name
    state.recent.append((now, alert))
    return ""


def _follow_storms(state: State, now: float) -> list[Alert]:
    messages = []
    members = Counter(seen.storm for seen in state.seen.values())
    for name, storm in list(state.storms.items()):
        if storm.alert.tasks >= 2 * storm.alerted:
            storm.alerted = storm.alert.tasks
            messages.append(storm.alert)
        if not members[name] and now - storm.joined_at > STORM_SECONDS:
            messages.append(replace(state.storms.pop(name).alert, status="resolved"))
    return messages

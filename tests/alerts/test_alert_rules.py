"""What is said, and when, on a clock of our own."""

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from toolscope.alerts.fixes import LOOP_FIXES
from toolscope.alerts.incidents import Incident
from toolscope.alerts.message import harmless, incident_alert
from toolscope.alerts.state import State, advance
from toolscope.settings import AlertSettings

NOW = 1_800_000_000.0
SETTINGS = AlertSettings()


def loop(task="t", count=3, at=NOW, **changes):
    times = {"started_at": NOW - 1, "last_at": at, "active_at": at}
    found = Incident(
        kind="loop", task_id=task, tool="search", count=count, cause="error", ongoing=True, **times
    )
    return replace(found, **changes)


def said(state, incidents, now=NOW):
    return [(alert.status, alert.count) for alert in advance(state, incidents, now, SETTINGS)]


@given(st.lists(st.integers(3, 200), min_size=1))
def test_it_is_told_again_only_when_the_count_doubles_whatever_the_order_of_readings(counts):
    state = State()
    told = [count for count in counts for _ in said(state, [loop(count=count)])]
    assert told[0] == counts[0]
    assert all(later >= 2 * earlier for earlier, later in zip(told, told[1:], strict=False))  # noqa: RUF007
    assert max(counts) < 2 * told[-1]


def test_an_end_resolves_once_and_a_stale_reading_does_not_reopen():
    state = State()
    (firing,) = advance(state, [loop()], NOW, SETTINGS)
    (resolved,) = advance(state, [loop(count=4, ongoing=False)], NOW + 1, SETTINGS)
    assert (resolved.id, resolved.status, resolved.count) == (firing.id, "resolved", 4)
    assert said(state, [loop()], NOW + 1) == said(state, [loop(count=4, ongoing=False)], NOW + 2) == []


def test_a_quiet_task_resolves_and_is_then_forgotten():
    state = State()
    said(state, [loop()])
    assert said(state, [loop()], NOW + 299) == []
    assert said(state, [loop()], NOW + 301) == [("resolved", 3)]
    assert said(state, [], NOW + 700) == said(state, [loop()], NOW + 701) == said(state, [], NOW + 702) == []
    assert state.seen == {}


def test_an_incident_that_is_over_when_first_seen_is_still_told():
    assert said(State(), [loop(ongoing=False)]) == [("firing", 3), ("resolved", 3)]


def test_history_and_a_wrong_clock_tell_nobody():
    assert said(State(), [loop("old", at=NOW - 301), loop("future", at=NOW + 86_400)]) == []


def test_what_happened_during_a_stop_is_told_afterwards():
    state = State()
    said(state, [])
    assert said(state, [loop(at=NOW + 60)], NOW + 1800) == [("firing", 3), ("resolved", 3)]


def test_a_second_loop_of_the_same_tool_is_a_new_incident():
    state = State()
    said(state, [first := loop(count=40, ongoing=False)])
    assert said(state, [first, loop(ordinal=2, started_at=NOW)]) == [("firing", 3)]


def test_a_storm_is_one_alert_that_doubles_and_resolves():
    state, incidents, alerts = State(), [], []
    for number in range(200):
        incidents.append(loop(f"t{number}", tokens=10))
        alerts += advance(state, incidents, NOW + number / 100, SETTINGS)
    assert [alert.tasks for alert in alerts] == [1] * 5 + [6, 12, 24, 48, 96, 192]
    assert (alerts[-1].summary, alerts[-1].tokens) == ("192 tasks are looping on search", 1920)
    other = loop("x", tool="fetch")
    assert said(state, [*incidents, other], NOW + 3) == [("firing", 3)]
    ended = advance(state, [], NOW + 100, SETTINGS)
    assert {alert.status for alert in ended} == {"resolved"}
    assert {alert.id for alert in ended} > {alert.id for alert in alerts}
    assert len(ended) == 7


def test_a_storm_across_tools_is_grouped_too():
    alerts = advance(State(), [loop(f"t{n}", tool=f"tool{n}") for n in range(500)], NOW, SETTINGS)
    assert len(alerts) == 21
    assert alerts[-1].summary == "500 tasks are looping on several tools"


def test_the_text_has_what_is_needed_to_act():
    settings = AlertSettings(dashboard_url="https://scope.example/")
    text = incident_alert("1", loop("a b&c", variant="v/2", tokens=12_345), settings).text
    for part in ("search", "3 calls", "(error)", "12,345", LOOP_FIXES["error"]):
        assert part in text
    assert text.endswith("https://scope.example/tasks?task=a%20b%26c&variant=v%2F2")
    assert "so far: unknown" in incident_alert("1", loop(), settings).text


def test_every_cause_of_a_loop_has_its_wording():
    for cause in LOOP_FIXES:
        assert f"Cause: {cause} " not in incident_alert("1", loop(cause=cause), SETTINGS).text


@given(st.text(st.sampled_from("<>@&!\n\r[]()channel")) | st.text())
def test_a_name_cannot_ping_or_add_a_line(name):
    assert not set(harmless(name)) & set("<>@&[]\n\r")


def test_a_stall_that_becomes_a_loop_is_one_incident():
    state = State()
    (stalled,) = advance(state, [loop(kind="stall", count=6)], NOW, SETTINGS)
    assert said(state, [loop(kind="stall", count=7, tool="fetch")], NOW + 1) == []
    other = loop("another task")
    _, looping = advance(state, [other, loop()], NOW + 5, SETTINGS)
    assert said(state, [other, loop()], NOW + 10) == []
    (resolved,) = advance(state, [other, loop(ongoing=False)], NOW + 11, SETTINGS)
    assert stalled.id == looping.id == resolved.id
    assert [(it.kind, it.severity) for it in (stalled, looping)] == [("stall", "info"), ("loop", "warning")]

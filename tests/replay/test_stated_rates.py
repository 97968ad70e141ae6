import json
import re
from pathlib import Path

from cached_runs import CachedRun
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from pytest import approx

from toolscope.records import ModelCall
from toolscope.replay.stated_rates import stated_rates


def billed_run(fresh, read, output, calls=12, model="deepseek-chat"):
    """A run whose log states each call's cost at these rates."""
    run = CachedRun(model=model)
    for at in range(calls):
        cached, reply = run.cached, 20 + at * at
        usd = ((run.input - cached) * fresh + cached * read + reply * output) / 1e6
        run.think(reply, cache_write_tokens=None, stated_usd=usd).call("read", " cat" * (100 + at % 3 * 400))
    return run


def calls_of(run):
    return [it for it in run.records if isinstance(it, ModelCall)]


@given(*[st.integers(1, 9999).map(lambda mills: mills / 1000)] * 3)
def test_the_rates_are_recovered(fresh, read, output):
    rates = stated_rates(calls_of(billed_run(fresh, read, output)))
    assert rates == {"input": fresh, "cache_read": read, "output": output}


def test_no_rates_are_made_up():
    calls = calls_of(billed_run(1, 0.1, 5))
    assert stated_rates([]) is None
    assert stated_rates(calls[:5]) is None
    assert stated_rates([calls[3]] * 20) is None
    assert stated_rates([*calls, replace(calls[4], stated_usd=calls[4].stated_usd * 2)]) is None


def test_the_note_gives_a_setting_that_makes_the_replay_agree_with_the_log(cli):
    run = billed_run(0.28, 0.028, 0.42).save()
    (note,) = json.loads(cli("replay", "cap=9", "--json"))["notes"]
    Path("toolscope.toml").write_text(re.search("`(.*)`", note["text"])[1])
    replayed = json.loads(cli("replay", "cap=9", "--json"))
    stated = sum(call.stated_usd - call.output_tokens * 0.42 / 1e6 for call in calls_of(run))
    assert (replayed["recorded"]["input_usd"], replayed["notes"]) == (approx(stated, abs=1e-6), [])


def test_a_log_that_agrees_with_the_list_needs_no_note(cli):
    billed_run(3, 0.3, 15, model="claude-sonnet-4-5").save()
    assert json.loads(cli("replay", "cap=9", "--json"))["notes"] == []

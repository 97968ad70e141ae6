"""A fold only appends a running task's records. Neither a long task nor a slow reader holds up alerts."""

import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from peers import hook, rounds, serving, until
from runs import START, Run

from toolscope.records import TaskEvent, ToolCall
from toolscope.settings import Settings, load_settings
from toolscope.store import open_store
from toolscope.store.duckdb import folder
from toolscope.store.fold import backlog, due, merge

CALLS = "SELECT task_id, tool_calls FROM tasks ORDER BY task_id"


@pytest.fixture
def long_at_ten(monkeypatch):
    monkeypatch.setattr(due, "LONG_TASK", 9)


def call(number, task="long", **fields):
    return ToolCall(id=f"{number}", task_id=task, tool="echo", started_at=START + number * 1000, **fields)


def unnamed(number, trace, **fields):
    return call(number, trace, trace_id=trace, named_by="trace", **fields)


def folded(store, records):
    store.append(records)
    store.fold()
    with store.snapshot() as reader:
        return {row["task_id"]: row["tool_calls"] for row in reader.query(CALLS)}


def test_a_fold_leaves_a_long_task_for_later_and_a_reader_sees_it_whole(long_at_ten, store, sql):
    assert folded(store, [call(n) for n in range(9)]) == {"long": 9}
    assert folded(store, [call(9), call(8), call(0, "short")]) == {"long": 9, "short": 1}
    assert sql(CALLS) == [{"task_id": "long", "tool_calls": 10}, {"task_id": "short", "tool_calls": 1}]
    with store.snapshot() as reader:
        assert len(reader.query("SELECT task_key FROM _records")) == 2


@pytest.fixture
def analysed(monkeypatch):
    """The number of records in each analysis from now on."""
    sizes, analyse = [], merge.analyse
    monkeypatch.setattr(
        merge, "analyse", lambda records, rules: sizes.append(len(records)) or analyse(records, rules)
    )
    return sizes


def watched(store, records):
    store.append(records)
    with store.watching() as reader:
        calls = {row["task_id"]: row["tool_calls"] for row in reader.query(CALLS)}
    store.release()
    return calls


def test_a_task_is_analysed_when_it_finishes_goes_quiet_or_is_read(store, sql, analysed, monkeypatch):
    for number in range(3):
        assert watched(store, [call(number, task) for task in ("ends", "rests")]) == {}
    end = TaskEvent(id="end", task_id="ends", started_at=START, ended_at=START + 10**9)
    assert watched(store, [end]) == {"ends": 3}
    with monkeypatch.context() as later:
        later.setattr(due, "QUIET_SECONDS", 0)
        assert watched(store, []) == {"ends": 3, "rests": 3}
    assert watched(store, [call(3, "rests")]) == {"ends": 3, "rests": 3}
    assert [row["tool_calls"] for row in sql(CALLS)] == [3, 4]
    assert analysed == [4, 3, 4]


def test_a_whole_run_that_arrives_at_once_is_analysed_at_once():
    store = open_store(load_settings())
    assert watched(store, [call(n, "slow") for n in range(20)]) == {}
    arriving = [*(call(n, "slow") for n in range(20, 40)), *(call(n, "whole") for n in range(40))]
    assert watched(store, arriving) == {"whole": 40}


def test_a_read_only_store_shows_the_records_that_wait_and_is_left_alone(sql, monkeypatch):
    store = open_store(load_settings())
    folded(store, [call(0, "grows")])
    assert watched(store, [call(1, "grows"), call(0, "new")]) == {"grows": 1}
    before = {path: path.read_bytes() for path in store.folder.rglob("*") if path.is_file()}
    access = os.access  # root may write anywhere
    monkeypatch.setattr(os, "access", lambda path, mode: path != store.folder and access(path, mode))
    assert sql(CALLS) == [{"task_id": "grows", "tool_calls": 2}, {"task_id": "new", "tool_calls": 1}]
    with store.reading() as reader:
        assert len(reader.records(("", "grows"))) == 2
    assert {path: path.read_bytes() for path in store.folder.rglob("*") if path.is_file()} == before


def test_a_fold_that_cannot_analyse_all_that_is_due_takes_the_suspects_first(monkeypatch):
    store = open_store(load_settings())
    watched(store, [call(number, task) for number in range(2) for task in "abc"])
    monkeypatch.setattr(due, "RECORDS_A_FOLD", 2)
    monkeypatch.setattr(due, "QUIET_SECONDS", 0)
    store.append([call(2, "b")])
    trigger = SimpleNamespace(suspects=lambda tasks, arrived, *_: arrived.keys(), longest_suspect=0)
    with store.watching(trigger) as reader:
        assert reader.query(CALLS) == [{"task_id": "b", "tool_calls": 3}]
    assert [len(watched(store, [])) for _ in range(2)] == [2, 3]


@pytest.mark.parametrize(("longest_suspect", "calls"), [(12, 12), (11, 11)])
def test_a_trigger_may_have_a_long_suspect_analysed_at_once(long_at_ten, sql, longest_suspect, calls):
    (store := open_store(load_settings())).append([call(number) for number in range(11)])
    sql(CALLS)
    store.append([call(11)])
    trigger = SimpleNamespace(
        suspects=lambda tasks, arrived, *_: arrived.keys(), longest_suspect=longest_suspect
    )
    with store.watching(trigger) as reader:
        assert reader.query(CALLS) == [{"task_id": "long", "tool_calls": calls}]
    store.release()


def test_the_spans_of_one_trace_are_analysed_together(store):
    assert watched(store, [unnamed(number, "a", parent_id="root") for number in range(3)]) == {}
    root = TaskEvent(id="root", task_id="named", trace_id="a", started_at=START, ended_at=START + 10**9)
    assert watched(store, [root]) == {"named": 3}


@pytest.mark.parametrize("long_from", [9, 10**6])
def test_the_total_cost_is_linear(monkeypatch, analysed, long_from):
    monkeypatch.setattr(due, "LONG_TASK", long_from)
    monkeypatch.setattr(due, "DOUBLING_FROM", 10)
    store = open_store(load_settings())
    for start in range(0, 320, 40):
        watched(store, [call(n) for n in range(start, start + 40)])
        backlog._analyse_long_tasks(store, due_only=True)
    assert analysed == [40, 80, 160, 320]


def test_retention_keeps_an_old_task_whose_new_records_still_wait(store, sql):
    assert folded(store, [call(0), call(0, "over")]) == {"long": 1, "over": 1}
    watched(store, [ToolCall(id="new", task_id="long", tool="echo", started_at=time.time_ns())])
    watched(open_store(replace(store.settings, retention="30d")), [])
    assert sql(CALLS) == [{"task_id": "long", "tool_calls": 2}]


def test_unnamed_spans_wait_for_their_long_task_but_a_chance_link_delays_nothing(long_at_ten, store, sql):
    root = TaskEvent(id="root", task_id="long", trace_id="a", started_at=START)
    store.append([root, *(unnamed(n, "a", parent_id="root") for n in range(1, 12))])
    assert sql(CALLS) == [{"task_id": "long", "tool_calls": 11}]
    # A lone tool span might have run inside any call of that tool.
    assert folded(store, [unnamed(12, "a", parent_id="root"), unnamed(13, "b")]) == {"long": 11, "b": 1}
    assert sql(CALLS) == [{"task_id": "b", "tool_calls": 1}, {"task_id": "long", "tool_calls": 12}]


def test_a_short_task_that_grows_while_it_joins_a_long_one_loses_nothing(
    long_at_ten, store, sql, monkeypatch
):
    def on_connection(number):
        return unnamed(number, f"trace{number:02}", connection="c")

    store.append([on_connection(n) for n in range(12)])
    assert sql(CALLS) == [{"task_id": "trace00", "tool_calls": 12}]
    folded(store, [on_connection(12)])
    merged, late = backlog.merged, [on_connection(13)]
    monkeypatch.setattr(
        backlog, "merged", lambda *given: (folded(store, late), late.clear(), merged(*given))[-1]
    )
    backlog.analyse_waiting(store)
    assert sql(CALLS) == [{"task_id": "trace00", "tool_calls": 14}]


@pytest.mark.parametrize("seed", range(2))
def test_putting_records_off_changes_no_figure(long_at_ten, seed, report, monkeypatch):
    dice, run = random.Random(seed), Run("run")
    for number in range(12):
        run.step("read", f"text {number % 2}", {"n": number % 2})
    records = [*run.end().records, *(unnamed(n, f"t{n:02}", connection=f"c{n % 2}") for n in range(30))]
    dice.shuffle(records)
    store = open_store(load_settings())
    for start in range(0, len(records), 9):
        folded(store, records[start : start + 11])
        if dice.random() < 0.5:
            backlog.analyse_waiting(store)
    put_off = report()
    monkeypatch.setattr(due, "LONG_TASK", 10**6)
    open_store(Settings(store="at once")).append(records)
    assert put_off == report("--store", "at once")


def test_an_outcome_finds_a_task_that_only_waits_so_far(long_at_ten, sql):
    store = open_store(load_settings())
    folded(store, [call(n, variant="v") for n in range(10)])
    store.append([TaskEvent(id="o", task_id="long", outcome="failed", decided_at=1, late="any_variant")])
    assert sql("SELECT variant, outcome FROM tasks") == [{"variant": "v", "outcome": "failed"}]


def test_the_server_alerts_on_a_long_task_and_beside_a_reader_that_never_ends(sql):
    reader = (
        "from toolscope.settings import load_settings; from toolscope.store import open_store\n"
        "with open_store(load_settings()).reading(): print(flush=True); input()"
    )
    start = time.time_ns()
    with hook() as target, serving("--alert", target.url) as server:
        server.send(rounds(1, range(4100), start))
        server.send(rounds(2, range(2), start))
        until(lambda: target.alerts == [("firing", "task-1", 4100)])
        with subprocess.Popen(
            [sys.executable, "-c", reader], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as slow:
            slow.stdout.readline()
            server.send(rounds(2, [2], start))
            until(lambda: target.alerts[1:] == [("firing", "task-2", 3)])
            slow.communicate(b"\n")
        until(lambda: not open_store(load_settings()).spool.batches())
        assert server.stop() == 0
    assert len(target.alerts) == 2
    assert sql(CALLS) == [{"task_id": "task-1", "tool_calls": 4100}, {"task_id": "task-2", "tool_calls": 3}]


def test_a_watcher_gets_its_turn_between_the_slices_of_a_reader_that_catches_up(monkeypatch):
    monkeypatch.setattr(backlog, "LOCKED_SLICE_RECORDS", 1)
    monkeypatch.setattr(folder, "_SLICE_SECONDS", 60)
    reader, watcher = open_store(load_settings()), open_store(load_settings())
    watcher.append([call(0, f"task-{number}") for number in range(3)])
    with watcher.watching() as snapshot:
        assert len(snapshot.waiting()) == 3
    watcher.release()

    def look():
        with watcher.watching() as snapshot:
            waiting = len(snapshot.waiting())
        watcher.release()
        return waiting

    def slowly(database, keys, analyse=backlog.analyse_now):
        if not looks:
            looks.append(thread.submit(look))
            until(lambda: reader._locks.is_held("next"))
            time.sleep(2 * folder._PATIENCE_SECONDS)
        analyse(database, keys)

    looks = []
    monkeypatch.setattr(backlog, "analyse_now", slowly)
    with ThreadPoolExecutor(1) as thread:
        assert len(reader.user_query(CALLS)[1]) == 3
    assert looks[0].result() == 2

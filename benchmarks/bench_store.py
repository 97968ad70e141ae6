"""The store at ten million calls: reports, folds, long tasks and disk."""

import os
import shutil
from functools import partial

from harness import Figure, forget_replays, seconds
from workload import TOOLS, Runs

from toolscope.measure import Measurer
from toolscope.replay.build import build_replay
from toolscope.replay.curve import build_curve
from toolscope.replay.policy import WhatIf
from toolscope.report.build import build_report
from toolscope.report.diff import build_diff
from toolscope.report.groups import build_groups
from toolscope.report.overview import build_overview
from toolscope.report.picture import analyse_stored, build_picture
from toolscope.report.trend import size_trend
from toolscope.report.what_if import what_if
from toolscope.settings import Settings
from toolscope.store import open_store
from toolscope.store.duckdb.database import open_database
from toolscope.store.queries import Selection, lists, loops, tools
from toolscope.store.schema import TASK_TABLES

SEED_CALLS = 100_000
COPIES = int(os.environ.get("STORE_MILLIONS", 10)) * 10**6 // SEED_CALLS
SIZE = f"{COPIES * SEED_CALLS // 10**6} million calls"


def store_at(folder):
    return open_store(Settings(store=str(folder), download=False))


def multiply(store):
    """Copy a really folded store's rows under new keys and times: folding them all would take half an hour."""
    with open_database(store.database, write=True) as database:
        run = database.connection.execute
        ((folds,),) = run("SELECT fold FROM _store").fetchall()
        for table in TASK_TABLES:
            run(f"CREATE OR REPLACE TEMP TABLE seed AS FROM {table}")
            columns = {column[0] for column in run("FROM seed LIMIT 0").description}
            copies = []
            for copy in range(1, COPIES):
                changes = {
                    "fold": f"fold + {folds * copy}",
                    "task_id": f"task_id || '-{copy}'",
                    "minute": f"minute - {copy * 1440}",
                    "day": f"day - {copy}",
                    "pair_key": f"(hash(pair_key, {copy}) >> 33)::BIGINT",
                    **{key: f"(hash({key}, {copy}) >> 1)::BIGINT" for key in ("task_key", "correlation")},
                    **{key: f"{key} - INTERVAL {copy} DAY" for key in ("started_at", "ended_at")},
                }
                replaced = ", ".join(f"{value} AS {key}" for key, value in changes.items() if key in columns)
                copies.append(f"SELECT * REPLACE ({replaced}) FROM seed")
            run(f"INSERT INTO {table} {' UNION ALL '.join(copies)}")
        run(f"UPDATE _store SET fold = {folds * COPIES}")


def small_folds(store, runs):
    """The median time to fold 1,000 records, half of them for tasks that the store already has."""
    times, held_back = [], []
    for _ in range(12):
        tasks = [list(runs.task()) for _ in range(25)]
        store.append([*held_back, *(record for task in tasks for record in task[:20])])
        held_back = [record for task in tasks for record in task[20:]]
        times.append(seconds(store.fold))
    return sorted(times)[len(times) // 2]


def figures(folder):
    runs = Runs(Measurer())
    took = {}
    for calls in (5000, 50_000):
        store = store_at(folder / f"long-{calls}")
        store.append(runs.tasks(1))
        store.fold()
        store.append(list(runs.task(calls)))
        took[calls] = seconds(partial(store.user_query, "SELECT 1"))
    detail = f"{took[50_000]:.1f} s against {took[5000]:.1f} s"
    yield Figure(
        "One task of 50,000 calls against one of 5,000", took[50_000] / took[5000], at_most=12, detail=detail
    )

    small = store_at(folder / "small")
    for _ in range(SEED_CALLS // 2000):
        small.append(runs.tasks(100))
    rate = 2 * SEED_CALLS / seconds(small.fold)
    size = small.database.stat().st_size / (2 * SEED_CALLS)
    detail = f"100,000 tool calls and as many model calls, folded at {rate:,.0f} a second"
    yield Figure("Disk for each call", size, " bytes", at_most=200, detail=detail)

    large = store_at(shutil.copytree(small.folder, folder / "large"))
    multiply(large)
    at_small, at_large = (small_folds(store, Runs(Measurer(), seed=1)) for store in (small, large))
    detail = f"{at_large * 1000:.0f} ms against {at_small * 1000:.0f} ms"
    yield Figure(
        f"Folding 1,000 records at {SIZE} against 100,000",
        at_large / at_small,
        at_most=2,
        detail=detail,
    )
    yield from queries(large)


def pages(store, tool, key):
    """The queries that each page runs."""
    settings = store.settings

    def report(selection):
        return build_report(selection, settings, store=store)

    def task_report(selection):
        return report(selection.narrowed(variant=key[0], task_id=key[1]))

    return {
        "`report`, and the Tools page": [report],
        "Overview": [
            report,
            lambda selection: build_overview(selection, settings, 1),
            partial(build_groups, key="day", settings=settings),
        ],
        "One tool": [
            report,
            *(partial(query, tool=tool) for query in (tools.fields, tools.sizes, size_trend)),
            partial(what_if, change=WhatIf(tool, cap=1000), settings=settings),
            lambda selection: lists.call_extent(selection, lists.CallSearch(tool)),
            lambda selection: lists.calls(selection, lists.CallSearch(tool), {}, 10),
        ],
        "Tasks": [
            lambda selection: lists.task_extent(selection, lists.TaskSearch()),
            lambda selection: lists.tasks(selection, lists.TaskSearch(), 25, 0, {}),
        ],
        "One task": [
            task_report,
            lambda selection: build_picture(analyse_stored(selection.reader, key)),
            lambda selection: lists.calls(selection, lists.CallSearch(task=key, sort="turn"), {}, 25),
        ],
        "Replay": [
            partial(build_replay, settings=settings),
            partial(build_curve, settings=settings, spec="mask=10,every=30"),
        ],
        "Loops": [report, lambda selection: loops.costliest(selection, 25)],
        "Compare": [lambda selection: build_diff(selection, "v1", "v2", settings)],
    }


def queries(store):
    def timed(work, remembered=False):
        def opened():
            if not remembered:
                forget_replays(store.folder)
            with store.reading() as reader:
                for step in work:
                    step(Selection(reader))

        return seconds(opened, repeats=3)

    floor = timed(
        [lambda selection: selection.rows("SELECT tool, sum(tokens) FROM tool_calls GROUP BY tool")]
    )
    _, (key,) = store.user_query("SELECT variant, task_id FROM tasks LIMIT 1")
    for name, work in pages(store, TOOLS[0], key).items():
        took, again = timed(work), timed(work, remembered=True)
        detail = f"{took:.2f} s against {floor:.2f} s; {again / floor:.1f}x with its replays remembered"
        yield Figure(f"{name} at {SIZE}, against one sum by tool", took / floor, at_most=8, detail=detail)

"""The same records give the same answers on DuckDB and ClickHouse."""

import importlib
import inspect
import json
import pkgutil
from contextlib import ExitStack
from datetime import datetime, timedelta

import pytest
from runs import MEASURER, Run, orders, words

from toolscope.alerts.stored import StoredIncidents
from toolscope.cli.copy import copy
from toolscope.demo import run_demo
from toolscope.settings import Price, Settings
from toolscope.store import open_store, queries
from toolscope.store.clickhouse.schema import ROW_TABLES
from toolscope.store.queries import Filter, Selection, groups, lists
from toolscope.store.queries.costs import Costs
from toolscope.store.queries.replay import REACHES, Reach

RUN_DAY = datetime(2026, 5, 28)
FILTERS = [
    Filter(),
    Filter(variant="none such"),
    Filter(since=RUN_DAY, variant="v", model="gpt-4.1", service=""),
]
# Values for a query's parameters, by name. A parameter with several is tried with each.
RANDOM_ID = "0af7651916cd43dd8448eb211c80319c"
ARGUMENTS = {
    "tool": ["read", "none such"],
    "limit": [50],
    "seed": [1],
    "reaches": [[Reach(kind, 100, "loop") for kind in REACHES], [Reach("field", name="note", tool="read")]],
    "caps": [{"read": 100, "cut": 300}, {}],
    "costs": [Costs({}), Costs({"gpt-4.1": Price(input=0.28, output=0.42, cache_read=0.028)})],
    "groups": [7],
    "first": [RUN_DAY],
    "last": [RUN_DAY + timedelta(days=2)],
    "bounds": [[RUN_DAY, RUN_DAY + timedelta(days=1)]],
    "budgets": [{"read": 100}],
    "default_budget": [2000],
    "other_variant": ["w"],
    "key": [("v", "Äb")],
    "keys": [[Run("Äb", "v").end().rows().tasks[0].task_key, 1]],
    "named": [[("v", "Äb"), ("v", RANDOM_ID)]],
    "parts": [["results", "unlogged"]],
    "newest": [Run("Äb", "v").end().rows().tasks[0].task_key],
    "task_key": [Run("Äb", "v").end().rows().tasks[0].task_key],
    "labels": [(("a", "b"),)],
    "revision": [0],
    "now": [RUN_DAY.timestamp()],
    "grown": [[], [1]],
    "context": [None],
    "search": [lists.TaskSearch(), lists.TaskSearch("äB", "resolved", "task_id", ascending=True)],
    "grouping": [groups.GROUPINGS["week"], groups.by_label("a")],
    "prices": [{}, {"gpt-4.1": Price(input=0.28, output=0.42)}],
    "variants": [["v", "w"]],
}
CALL_SEARCHES = [lists.CallSearch(tool="read"), lists.CallSearch(task=("v", "Äb"), sort="cost_usd")]
QUERIES = [
    function
    for module in pkgutil.iter_modules(queries.__path__, f"{queries.__name__}.")
    for name, function in inspect.getmembers(importlib.import_module(module.name), inspect.isfunction)
    if function.__module__ == module.name
    and name[0] != "_"
    and not module.name.endswith("health")  # nothing is amiss here; test_rebuild.py tries it on both engines
    and {"selection", "reader"} & inspect.signature(function).parameters.keys()
]


def made_up():
    for name, variant, outcome in [
        ("Äb", "v", "resolved"),
        ("Äb", "w", "failed"),
        (RANDOM_ID, "v", "unknown"),
    ]:
        run = Run(name, variant).think(definitions=(("read", 30), ("unused", 9)))
        for _ in range(5):
            run.step("read", json.dumps(orders(40, note=None), indent=2))
        run.step("big", words(50), guard="table+trim", unguarded_tokens=900)
        run.think(cache_write_tokens=1500, cache_write_1h_tokens=1500, listed=(("skills", "pdf", 40),))
        run.think(harness_settings=(("read_max_tokens", "5000"),))
        run.step("cut", f"{name}{variant}{words(2000)}"[:4000])
        for _ in range(8):
            run.step("open", words(300), {"path": "a.py"}).step("try", "No.", {"at": run.now}, error="Denied")
        run.think(cache_read_tokens=2000, origin="langchain", unread_usage=("new_tokens",)).think(
            cache_read_tokens=0
        )
        yield from run.think(input_tokens=None).end(outcome, step_limit=True, labels=(("a", "b"),)).records
    yield from Run("no model", "v", at=-(10**9)).call("read", "x").records


@pytest.fixture(scope="module")
def stores(both_engines):
    run_demo(both_engines[0], MEASURER)
    opened = [open_store(Settings(store=name)) for name in both_engines]
    opened[0].append(list(made_up()))
    copy(*both_engines)
    return opened


@pytest.fixture
def readers(stores):
    with ExitStack() as stack:
        yield [stack.enter_context(store.reading()) for store in stores]


def comparable(answer):
    """Types count: True is not 1, nor 1.0."""
    if isinstance(answer, dict):
        answer = {repr(key): unordered(it) if isinstance(it, list) else it for key, it in answer.items()}
    return json.dumps(answer, default=repr, indent=1, sort_keys=True)


def unordered(rows):
    return sorted(map(comparable, rows))


@pytest.mark.parametrize(
    "query", QUERIES, ids=lambda query: f"{query.__module__.split('.')[-1]}.{query.__name__}"
)
def test_every_query_answers_alike(readers, query):
    first, *parameters = inspect.signature(query).parameters.values()
    given = {
        it.name: ARGUMENTS[it.name] for it in parameters if it.name in ARGUMENTS or it.default is it.empty
    }
    if query in (lists.calls, lists.call_extent):
        given["search"] = CALL_SEARCHES
    ordered = "ORDER BY" in inspect.getsource(query).split("FROM")[-1]
    answered = []
    for chosen, pick in [*((chosen, 0) for chosen in FILTERS), (Filter(), -1)]:
        arguments = {name: values[pick] for name, values in given.items()}
        duck, click = (
            query(it if first.name == "reader" else Selection(it, chosen), **arguments) for it in readers
        )
        same = unordered if isinstance(duck, list) and not ordered else comparable
        assert same(click) == same(duck)
        answered.append(duck)
    assert any(answered)


@pytest.mark.parametrize("table", ROW_TABLES)
def test_every_table_holds_the_same_rows(readers, table):
    duck, click = (reader.query(f"SELECT * FROM {table}") for reader in readers)
    assert unordered(click) == unordered({k: v for k, v in row.items() if k != "fold"} for row in duck) != []


def test_the_same_incidents_are_found(readers):
    duck, click = (StoredIncidents(Settings()).read(reader, 0) for reader in readers)
    assert unordered(click) == unordered(duck) != []


def test_commands_print_the_same(cli, both_engines, stores):
    for command, code in [
        (("report", "--json"), 0),
        (("diff", "v", "w", "--json"), 0),
        (("check",), 1),
    ]:
        duck, click = (cli(*command, "--store", name, code=code) for name in both_engines)
        assert click == duck


def test_real_runs_give_the_same_report(cli, both_engines, shared):
    """It comes last, since it adds to the module's stores."""
    for name in both_engines:
        cli(
            "import",
            shared / "spans",
            shared / "codex",
            shared / "langfuse",
            "--variant",
            "a",
            "--store",
            name,
        )
        cli("import", shared / "tau2", "--variant", "b", "--store", name)
    for command in (("report", "--json"), ("diff", "a", "b", "--json")):
        duck, click = (cli(*command, "--store", name) for name in both_engines)
        assert click == duck

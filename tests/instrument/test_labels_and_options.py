import sys
from pathlib import Path

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from pydantic import Field

import toolscope
from toolscope import guard
from toolscope.records import ToolCall
from toolscope.sources.own_spans import labels_in
from toolscope.store.codec import from_lines


@pytest.fixture
def records(tmp_path):
    def read():
        assert toolscope.flush()
        found = {}
        for batch in sorted((tmp_path / "store/spool").glob("*.jsonl")):
            found.update((record.id, record) for record in from_lines(batch.read_bytes())[0])
        return list(found.values())

    return read


def test_a_tasks_labels_add_to_those_of_the_process_and_its_resource(records):
    resource = Resource({"deployment.environment.name": "prod", "host.name": "a"})
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    toolscope.init(tracer_provider=provider, labels={"region": "eu", "tenant": "none"})
    with toolscope.task("t", labels={"tenant": 7, "plan": None}):
        toolscope.tool(str.upper)("a")
        with provider.get_tracer("app").start_as_current_span("query") as span:
            pass
    toolscope.model_call(input_tokens=5)
    shared = {"deployment.environment.name": "prod", "region": "eu"}
    tenants = ("7", "7", "none")
    assert [dict(record.labels) for record in records()] == [
        {**shared, "tenant": tenant} for tenant in tenants
    ]
    assert dict(labels_in(span.attributes)) == {**shared, "tenant": "7"}


def test_bad_labels_raise_in_init_and_cost_a_task_only_themselves(records, caplog, monkeypatch):
    monkeypatch.delenv("TOOLSCOPE_STRICT")
    with pytest.raises(toolscope.ToolscopeError, match="dict"):
        toolscope.init(labels=["a"])
    with toolscope.task("long", labels={"a": "x" * 300, "b": "1"}), toolscope.task("list", labels=["a"]):
        pass
    assert {record.task_id: record.labels for record in records()} == {"long": (("b", "1"),), "list": ()}
    assert "left out" in caplog.text


def test_an_outcome_set_inside_another_task_does_not_take_its_labels(records):
    with toolscope.task("first") as first:
        pass
    with toolscope.task("second", labels={"tenant": "b"}):
        first.resolve()
        toolscope.set_outcome("first", True)
    assert {record.labels for record in records() if record.task_id == "first"} == {()}


def test_operations_are_the_named_argument_or_the_optional_ones_given(records):
    @guard.trim(max_chars=100)
    @toolscope.tool(operation="action")
    def orders(action, customer):
        return "ok"

    @toolscope.tool
    def search(query: str = Field(), limit: int = Field(20), tags=()):
        return "ok"

    orders("list", "ada"), orders(customer="bob", action="refund")
    search("a", limit=20), search("a", limit=5), search("a", 20, tags=["x"])
    operations = [record.arguments.operation for record in records()]
    assert operations == ["list", "refund", "(defaults)", "limit", "tags"]
    with pytest.raises(ValueError, match="action, customer"):
        toolscope.tool(operation="verb")(orders)


@pytest.mark.parametrize("variant", [2, Path("v2"), 1.5])
def test_a_variant_or_name_of_any_type_and_a_huge_budget_are_kept(records, variant):
    toolscope.init(variant=variant)
    with toolscope.task("t", variant=variant):
        toolscope.tool(str.upper, name=variant, budget=sys.maxsize)("a")
    toolscope.set_outcome("t", True, variant=variant)
    assert [record.variant for record in records()] == [str(variant)] * 3
    assert [record.tool for record in records() if isinstance(record, ToolCall)] == [str(variant)]

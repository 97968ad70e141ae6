"""Cursors and references outside a task, where it is harder to tell whose they are."""

import itertools
import re

import pytest
from langchain_core.tools import tool as langchain_tool
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import toolscope
from toolscope import guard, hooks


def spilled():
    return re.search(r'reference="(.+?)"', guard.spill(lambda: "hers " * 999, max_chars=200)())[1]


@pytest.mark.parametrize("recording", ["on", "off"])
def test_a_reference_crosses_the_edge_of_a_task_in_neither_direction(monkeypatch, recording):
    monkeypatch.setenv("OTEL_SDK_DISABLED", str(recording == "off"))
    outside = spilled()
    with toolscope.task("ada"):
        inside = spilled()
        assert guard.read_spilled(inside).startswith("hers") and "unknown" in guard.read_spilled(outside)
    assert guard.read_spilled(outside).startswith("hers") and "unknown" in guard.read_spilled(inside)
    assert "unknown" in guard.read_spilled(outside[:9] + inside[9:])


def test_tasks_whose_short_hashes_collide_share_no_reference():
    with toolscope.task("user-384"):
        reference = spilled()
    with toolscope.task("user-56997"):
        assert "unknown" in guard.read_spilled(reference)


def test_tasks_have_loops_of_their_own_with_recording_off(monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    look = guard.break_loops(lambda: "same", action="raise")
    for number in range(5):
        with toolscope.task(number):
            assert look() == "same"


def test_a_langgraph_thread_owns_its_cursors_and_references():
    runs = []

    @langchain_tool
    def send_invoices() -> list:
        """Send them."""
        runs.append(1)
        return list(range(50))

    ada, bob = ({"configurable": {"thread_id": name}} for name in ("ada", "bob"))
    paged, read = guard.page(send_invoices), langchain_tool(guard.read_spilled)
    later = paged.invoke({}, ada)["next_call"]["arguments"]
    assert paged.invoke(later, ada)["rows"][0] == 20 and "unknown" in paged.invoke(later, bob)
    assert runs == [1]
    preview = guard.spill(send_invoices, max_chars=100).invoke({}, ada)
    reference = {"reference": re.search(r'reference="(.+?)"', preview)[1]}
    assert read.invoke(reference, ada).startswith("[0, 1") and "unknown" in read.invoke(reference, bob)


def test_a_hooks_conversation_owns_its_cursors_across_runs():
    runs, cursor = [], [None]

    def orders() -> list:
        runs.append(1)
        return list(range(50))

    def model(messages, info):
        if (last := messages[-1].parts[-1]).part_kind != "tool-return":
            return ModelResponse([ToolCallPart("orders", {"cursor": cursor[0]})])
        cursor[0] = cursor[0] or last.content["next_cursor"]
        return ModelResponse([TextPart(str(last.content))])

    agent = Agent(FunctionModel(model), tools=[guard.page(orders)], capabilities=[hooks.pydantic_ai()])
    first = agent.run_sync("list")
    assert "[20, 21" in agent.run_sync("more", message_history=first.all_messages()).output
    assert "unknown" in agent.run_sync("more").output
    assert runs == [1]


@pytest.mark.parametrize(
    ("name", "argument", "changes"),
    [
        ("send_invoices", "", True),
        ("sqsReceiveMessages", "", True),
        ("find_and_refund", "", True),
        ("update_status", "", True),
        ("run_sql", "UPDATE orders SET paid = 1 RETURNING *", True),
        ("request", "DELETE", True),
        ("bash", "rm -v old/* | jq -R .", True),
        ("run_sql", "SELECT updated FROM orders", False),
        ("list_created", "how to delete", False),
        ("get_refund", "", False),
        ("recently_updated", "", False),
    ],
)
def test_a_call_that_changes_something_is_not_run_again_and_loses_no_row(name, argument, changes):
    rows = list(range(50))
    paged = guard.page(toolscope.tool(lambda command: rows, name=name))
    assert (paged(argument) is rows) == changes
    with toolscope.task("t"):
        assert paged(argument)["rows"] == rows[:20]


def test_new_rows_start_from_their_first_page_and_the_model_is_told_beforehand():
    queue = [[], list(range(100, 150)), list(range(50))]
    inbox = guard.page(lambda: queue.pop())
    first = inbox()
    assert "runs the tool again" in first["notice"]
    second = inbox(cursor=first["next_cursor"])
    assert second["rows"] == list(range(100, 120)) and "has changed" in second["notice"]
    assert inbox(cursor=second["next_cursor"]).startswith("Error: the result has changed")


def test_rows_whose_values_move_are_still_paged_to_their_end():
    ticks = itertools.count()
    quotes = guard.page(lambda: [{"kind": "share", "price": next(ticks), "id": n} for n in range(50)])
    pages = [quotes()]
    for _ in range(2):
        pages.append(quotes(cursor=pages[-1]["next_cursor"]))
    assert [row["id"] for page in pages for row in page["rows"]] == list(range(50))


@pytest.mark.parametrize("recording", ["on", "off"])
def test_guards_work_after_the_working_folder_is_deleted(python, monkeypatch, recording):
    monkeypatch.setenv("OTEL_SDK_DISABLED", str(recording == "off"))
    python("""
        import os, tempfile
        from toolscope import guard

        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
        assert "read_spilled" in guard.spill(lambda: "word " * 999, max_chars=200)()
    """)

"""One small agent job for every hook, and the check of a store against what the server received."""

import json

import pytest
from scripted_model import Call

ORDERS = json.dumps([{"id": f"O-{n}", "status": "paid", "note": f"parcel {n * 7}"} for n in range(120)])
MANUAL = "\n".join(f"Step {n}: check the café's parcel before it leaves." for n in range(150))
SCRIPT = [
    Call("list_orders", status="paid"),
    [Call("order_stats"), Call("read_manual")],
    Call("list_orders", status="open"),
    "All paid.",
]


def list_orders(status: str) -> str:
    """List the orders that have a status."""
    return ORDERS if status == "paid" else "No orders."


def order_stats() -> dict:
    """Count the orders."""
    return {"paid": 120, "open": None, "city": "Zürich"}


def read_manual() -> str:
    """Read the shipping manual."""
    return MANUAL


def refund_order(order_id: str, reason: str) -> str:
    """Refund an order in full, and tell the customer why."""
    raise RuntimeError("the refund service is down")


TOOLS = [list_orders, order_stats, read_manual, refund_order]


def assert_matches(sql, model, *, definitions_within=0):
    """One task, with every call once, at the sizes that the server saw. Returns the task's row."""
    (task,) = sql("select * from tasks")
    assert (task["model_calls"], task["input_tokens"]) == (len(model.requests), model.input_tokens)
    calls = sql("select * from tool_calls")
    assert sorted((call["call_id"], call["tool"]) for call in calls) == sorted(model.tools.items())
    assert {call["call_id"]: call["chars"] for call in calls} == {
        call_id: len(text) for call_id, text in model.delivered().items()
    }
    assert {call["call_id"]: call["unscaled_carried_tokens"] for call in calls} == model.carried_tokens()
    assert task["carried_tokens"] == pytest.approx(sum(model.carried_tokens().values()), rel=0.01)
    assert {call["carried_basis"] for call in calls} == {"observed"}
    sent = {tool: tokens for request in model.requests for tool, tokens in request.definitions.items()}
    defined = sql("select * from definitions")
    assert {row["tool"]: row["tokens"] for row in defined} == pytest.approx(sent, abs=definitions_within)
    assert {row["tool"] for row in defined if not row["calls"]} == sent.keys() - model.tools.values()
    return task


def assert_cut_shows(sql, kept):
    (call,) = sql("select * from tool_calls where tool = 'read_manual'")
    assert (call["returned_chars"], call["chars"]) == (len(MANUAL), kept)
    assert (call["truncation"], call["truncation_evidence"]) == ("silent", "delivered_less")


# The lead asks a helper, which reads the manual.
DELEGATING = [
    Call("list_orders", status="paid"),
    Call("ask_helper", input="How do I ship?"),
    Call("read_manual"),
    "Check it first.",
    "Done.",
]


def assert_two_contexts(sql):
    rows = sql("select tool, context from tool_calls")
    contexts = {row["tool"]: row["context"] for row in rows}
    assert contexts["list_orders"] == contexts["ask_helper"] != contexts["read_manual"]
    turns = sql("select count(*) as n from model_calls group by context order by n")
    assert [row["n"] for row in turns] == [2, 3]

"""What a visible request and its reply become."""

import copy

import pytest

from toolscope.measure import Measurer
from toolscope.sources.exchange import describe_exchange
from toolscope.sources.messages import parts_of

MARK = {"cache_control": {"type": "ephemeral"}}
TOOLS = [{"name": "read", "input_schema": {}}, {"name": "write", "input_schema": {}}]


def parts(*messages):
    return [part for message in messages for part in parts_of(message)]


def describe(messages, reply=(), tools=TOOLS):
    return describe_exchange(Measurer(rough=True), parts(*messages), parts(*reply), tools)


def asks(n, **more):
    call = {"type": "tool_use", "id": f"t{n}", "name": "read", "input": {"n": n}, **more}
    return {"role": "assistant", "content": [{"type": "text", "text": f"step {n}"}, call]}


def answers(n):
    result = {"type": "tool_result", "tool_use_id": f"t{n}", "content": f"result {n}"}
    return {"role": "user", "content": [result]}


def history(turns):
    steps = (message for n in range(turns) for message in (asks(n), answers(n)))
    return [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Go."}, *steps]


@pytest.mark.parametrize("turns", range(3))
def test_a_request_continues_the_one_before(turns):
    before, now = describe(history(turns), [asks(turns)]), describe(history(turns + 1))["request"]
    assert (now.opening, now.definitions) == (before["request"].opening, before["request"].definitions)
    assert now.earlier == before["request"].messages != now.messages
    assert now.last_turn == before["reply_digest"] != 0


def test_cache_markers_change_nothing():
    marked = copy.deepcopy(history(2))
    marked[1]["content"] = [{"type": "text", "text": "Go.", **MARK}]
    marked[-1]["content"][0].update(MARK, content=[{"type": "text", "text": "result 1", **MARK}])
    assert describe(marked, tools=[TOOLS[0], {**TOOLS[1], **MARK}]) == describe(history(2))


def test_an_edit_changes_only_its_own_digest():
    edited = history(3)
    edited[3]["content"][0]["content"] = "[cleared]"
    plain, masked = describe(history(3))["request"], describe(edited)["request"]
    assert masked.earlier != plain.earlier
    assert (masked.opening, masked.last_turn) == (plain.opening, plain.last_turn)


def test_a_reply_is_known_with_its_text_dropped_and_its_arguments_written_anew():
    def turn(text, arguments):
        call = {"id": "c", "function": {"name": "read", "arguments": arguments}}
        return {"role": "assistant", "content": text, "tool_calls": [call]}

    reply = describe(history(0), [turn("Looking.", '{"a":1,"b":2}')])["reply_digest"]
    assert describe([*history(0), turn(None, '{"b": 2, "a": 1}')])["request"].last_turn == reply


def test_what_the_user_said_after_the_last_turn():
    said = describe([*history(2), {"role": "user", "content": "Try again."}])
    assert said["user_tokens"] and said["user_digest"] and said["last_text_digest"]
    assert "user_tokens" not in describe(history(2)) and "user_tokens" not in describe(history(0))


def test_a_compaction_block_ends_the_results_before_it():
    summary = {"role": "assistant", "content": [{"type": "compaction", "content": "So far."}, "Next."]}
    assert describe(history(2), [summary])["compaction"] == "all"
    later = describe([*history(2), summary, asks(7), answers(7)])
    assert [held.call_id for held in later["held"]] == ["t7"]


def test_a_call_from_the_models_code_is_programmatic():
    calls = [asks(0, caller={"type": "code_execution_20260120"}), asks(1, caller={"type": "direct"})]
    held = describe([*calls, answers(0), answers(1)])["held"]
    assert [one.programmatic for one in held] == [True, False]


def test_calls_without_ids_are_answered_in_order():
    calls = [{"functionCall": {"name": "read", "args": {"n": n}}} for n in (1, 2)]
    results = [{"functionResponse": {"name": "read", "response": {"error": "no"}}}] * 2
    first, second = describe([{"role": "model", "parts": calls}, {"role": "user", "parts": results}])["held"]
    assert first.error and first.arguments.digest != second.arguments.digest


def hosted(call, result):
    blocks = [{"id": "h", "name": "orders", "input": {}, "type": call}, {"tool_use_id": "h", **result}]
    return [{"role": "assistant", "content": blocks}]


@pytest.mark.parametrize(
    ("items", "tool", "chars", "error"),
    [
        (hosted("mcp_tool_use", {"type": "mcp_tool_result", "content": "four"}), "orders", 4, False),
        (
            hosted("server_tool_use", {"type": "web_search_tool_result", "content": [{"url": "u"}]}),
            *("orders", None, False),
        ),
        (
            [{"type": "mcp_call", "id": "m", "name": "orders", "arguments": "", "error": "down"}],
            "orders",
            4,
            True,
        ),
        (
            [
                {"type": "apply_patch_call", "call_id": "c", "operation": {"type": "delete_file"}},
                {"type": "apply_patch_call_output", "call_id": "c", "status": "failed", "output": "no"},
            ],
            *("apply_patch_call", 2, True),
        ),
        (
            [
                {"type": "tool_search_call", "id": "s", "arguments": {}, "execution": "server"},
                {"type": "tool_search_output", "tools": [{"name": "a"}], "execution": "server"},
            ],
            *("tool_search", 15, False),
        ),
    ],
)
def test_hosted_tools_results_are_held(items, tool, chars, error):
    (held,) = describe(items)["held"]
    assert (held.tool, held.size and held.size.chars, held.error) == (tool, chars, error)
    assert held.arguments is not None

"""Qwen Code, Copilot CLI and `codex exec --json`, in the forms of older releases and of logs that still grow.

tests/harnesses/test_other_logs.py runs the present releases.
"""

import pytest
from made_logs import claude_turns, codex_meta, codex_turn, time_of, timed, write

TEXT = "".join(f"shelf {number} holds {number * 7} jars\n" for number in range(30))


def qwen_rows(*rows):
    return [
        {"uuid": f"row-{number}", "sessionId": "s", "timestamp": time_of(number), "type": "system", **row}
        for number, row in enumerate(rows)
    ]


def qwen_event(name, **fields):
    return {
        "subtype": "ui_telemetry",
        "systemPayload": {"uiEvent": {"event.name": f"qwen-code.{name}", **fields}},
    }


def qwen_response(tokens, prompt="s########0"):
    counts = {"input_token_count": tokens, "output_token_count": 50, "total_token_count": tokens + 50}
    return qwen_event(
        "api_response", **counts, thoughts_token_count=20, model="qwen3-coder-plus", prompt_id=prompt
    )


def qwen_reply(tokens, part):
    counts = {"promptTokenCount": tokens, "candidatesTokenCount": 50, "thoughtsTokenCount": 20}
    return {
        "type": "assistant",
        "model": "qwen3-coder-plus",
        "message": {"role": "model", "parts": [part]},
        "usageMetadata": {**counts, "totalTokenCount": tokens + 50},
    }


ANSWER = {"functionResponse": {"id": "c1", "name": "task", "response": {"output": TEXT}}}
QWEN = qwen_rows(
    {"type": "user", "message": {"role": "user", "parts": [{"text": "Count the jars."}]}},
    qwen_response(1000),
    qwen_reply(1000, {"functionCall": {"id": "c1", "name": "task", "args": {}}}),
    qwen_response(700, "s#helper#0"),
    qwen_event(
        "tool_call", function_name="read_file", function_args={}, content_length=90, prompt_id="s#helper#0"
    ),
    {"type": "tool_result", "message": {"role": "user", "parts": [ANSWER]}},
    qwen_response(300),
    qwen_response(1400),
    qwen_reply(1400, {"text": "Done."}),
)


@pytest.mark.parametrize("first_rows", [2, 8, len(QWEN)])
def test_qwen_code_counts_sub_agents_and_asides_once_however_its_log_grew(cli, sql, tmp_path, first_rows):
    for rows in (QWEN[:first_rows], QWEN):
        cli("import", write(tmp_path / "s.jsonl", rows))
    calls = sql("SELECT context, input_tokens, output_tokens FROM model_calls ORDER BY started_at")
    assert [tuple(call.values()) for call in calls] == [
        ("main", 1000, 50),
        ("agent-helper", 700, 50),
        ("side calls", 300, 50),
        ("main", 1400, 50),
    ]
    assert sql("SELECT tool, chars FROM tool_calls ORDER BY tool") == [
        {"tool": "read_file", "chars": 90},
        {"tool": "task", "chars": len(TEXT)},
    ]


def test_a_qwen_code_fork_does_not_bill_its_parent_again(cli, totals, tmp_path):
    fork = [{**row, "sessionId": "fork", "forkedFrom": {"sessionId": "s"}} for row in QWEN]
    fork.append({**qwen_reply(1500, {"text": "More."}), "sessionId": "fork", "uuid": "own"})
    cli("import", write(tmp_path / "s.jsonl", QWEN), write(tmp_path / "fork.jsonl", fork))
    assert totals() == (2, 5, 2, 3400 + 1500)


def copilot_run(name, requests, tokens):
    usage = {
        "inputTokens": tokens,
        "outputTokens": 10 * requests,
        "cacheReadTokens": 0,
        "cacheWriteTokens": 0,
    }
    asked = [{"toolCallId": name, "name": "view", "arguments": {"path": "a.txt"}}]
    return [
        ("user.message", {"content": "Count the jars."}),
        ("assistant.message", {"content": "", "toolRequests": asked, "outputTokens": 10}),
        ("tool.execution_complete", {"toolCallId": name, "success": True, "result": {"content": TEXT}}),
        ("assistant.message", {"content": "Done.", "outputTokens": 10}),
        (
            "session.shutdown",
            {"modelMetrics": {"gpt-5-mini": {"requests": {"count": requests}, "usage": usage}}},
        ),
    ]


@pytest.mark.parametrize("resumed", [(2, 5000), (4, 8000)], ids=["counts again", "counts on"])
def test_an_older_copilot_has_its_input_only_as_a_total(cli, report, sql, tmp_path, resumed):
    events = [("session.start", {"sessionId": "s"}), ("session.model_change", {"newModel": "gpt-5-mini"})]
    events += [*copilot_run("c1", 2, 3000), *copilot_run("c2", *resumed)]
    rows = [
        {"type": kind, "data": data, "id": f"e{number}", "parentId": None, "timestamp": time_of(number)}
        for number, (kind, data) in enumerate(events)
    ]
    assert "only as a total" in " ".join(cli("import", write(tmp_path / "events.jsonl", rows)).split())
    found = report()
    assert (found["input_tokens"], found["output_tokens"], found["tool_calls"]) == (8000, 40, 2)
    assert sum(part["tokens"] for part in found["breakdown"]) == 8000
    assert found["cost"]["usd"] == pytest.approx((8000 * 0.25 + 40 * 2) / 1e6)
    assert sql("SELECT sends FROM tool_calls ORDER BY started_at") == [{"sends": 3}, {"sends": 1}]


def test_an_older_copilot_names_its_default_model_only_beside_results(cli, sql, tmp_path):
    events = [("session.start", {"sessionId": "s"}), *copilot_run("c1", 2, 3000)[:-1]]
    events[3][1]["model"] = "gpt-5-mini"
    rows = [
        {"type": kind, "data": data, "id": f"e{number}", "parentId": None, "timestamp": time_of(number)}
        for number, (kind, data) in enumerate(events)
    ]
    cli("import", write(tmp_path / "events.jsonl", rows))
    assert sql("SELECT model FROM model_calls") == [{"model": "gpt-5-mini"}] * 2


def test_opencode_states_its_thinking_and_which_call_wrote_a_summary(records_of):
    def reply(number, **info):
        tokens = {"input": 1000 * number, "output": 20, "reasoning": 70}
        info |= {"id": f"m{number}", "role": "assistant", "time": {"created": 1_780_000_000_000 + number}}
        return {"info": info, "parts": [{"type": "step-finish", "tokens": tokens}]}

    export = {"info": {"id": "ses_a", "time": {}}, "messages": [reply(1), reply(2, summary=True)]}
    calls = [(call.output_tokens, call.thinking_tokens, call.writes_summary) for call in records_of([export])]
    assert calls == [(90, 70, False), (90, 70, True)]


def test_the_first_system_step_of_a_trajectory_is_its_system_prompt(records_of, measurer):
    steps = [
        {"source": "system", "message": TEXT},
        {"source": "agent", "message": "Done.", "metrics": {"prompt_tokens": 900}},
    ]
    (call,) = records_of([{"schema_version": "ATIF-v1.4", "agent": {"name": "a"}, "steps": steps}])
    assert [(piece.part, piece.tokens) for piece in call.pieces] == [("system", measurer.count(TEXT))]


def test_an_early_claude_code_prints_its_total_without_a_model(cli, report, tmp_path):
    usage = {"input_tokens": 400, "cache_read_input_tokens": 3000, "output_tokens": 3000}
    rows = [*claude_turns(1, 2), {"type": "result", "session_id": "s1", "usage": usage}]
    cli("import", write(tmp_path / "printed.jsonl", rows))
    found = report()
    assert (found["input_tokens"], found["output_tokens"]) == (3400, 3000)
    assert found["cost"]["usd"] > 3000 * 15 / 1e6


def test_an_openhands_evaluation_is_reconciled_with_its_metrics(cli, report, tmp_path):
    response = {"id": "r", "model": "gpt-5", "usage": {"prompt_tokens": 400, "completion_tokens": 10}}
    asks = {"tool_call_id": "t", "function_name": "bash", "model_response": response}
    events = [
        {"id": 0, "source": "user", "action": "message", "args": {"content": "Count the jars."}},
        {"id": 1, "source": "agent", "action": "run", "args": {}, "tool_call_metadata": asks},
        {"id": 2, "source": "agent", "observation": "run", "cause": 1, "extras": {}, "content": TEXT},
        {"id": 3, "source": "agent", "action": "message", "args": {"content": "Done."}},
    ]
    total = {"model": "gpt-5", "prompt_tokens": 900, "completion_tokens": 40}
    run = {"instance_id": "i", "metrics": {"accumulated_token_usage": total}, "history": timed(events)}
    assert "not counted" not in cli("import", write(tmp_path / "output.jsonl", [run]))
    found = report()
    assert (found["model_calls"], found["input_tokens"], found["output_tokens"]) == (2, 900, 40)


def codex_printed(tokens, output):
    item = {
        "id": "item_0",
        "type": "command_execution",
        "command": "bash -lc ls",
        "aggregated_output": output,
    }
    return [
        {"type": "thread.started", "thread_id": "c1"},
        {"type": "turn.started"},
        {"type": "item.completed", "item": {**item, "exit_code": 0, "status": "completed"}},
        {
            "type": "turn.completed",
            "usage": {"input_tokens": tokens, "cached_input_tokens": 0, "output_tokens": 9},
        },
    ]


def test_a_resumed_codex_thread_states_its_total_so_far(cli, totals, sql, tmp_path):
    for name, rows in {"first": codex_printed(900, TEXT), "resumed": codex_printed(2000, "a.txt")}.items():
        cli("import", write(tmp_path / f"{name}.jsonl", rows))
    assert totals() == (1, 1, 2, 2000)
    assert sql("SELECT DISTINCT operation, carried_tokens FROM tool_calls") == [
        {"operation": "ls", "carried_tokens": None}
    ]


def test_a_rollout_replaces_what_codex_printed(cli, totals, tmp_path):
    cli("import", write(tmp_path / "rollout.jsonl", timed([codex_meta("c1"), *codex_turn("a", 0)])))
    alone = totals()
    cli("import", write(tmp_path / "printed.jsonl", codex_printed(alone[3], TEXT)))
    assert totals()[2:] == alone[2:]

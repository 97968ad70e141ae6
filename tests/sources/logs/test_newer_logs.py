"""What Claude Code and Codex have added to their logs. The Codex rows follow those of a real run."""

import json

import pytest
import zstandard
from made_logs import (
    ORDERS,
    claude_reply,
    claude_result,
    claude_turns,
    codex_count,
    codex_event,
    codex_item,
    codex_meta,
    timed,
    write,
)


@pytest.mark.parametrize("name", ["relay", "msg_" + "0" * 30])
def test_a_relay_that_repeats_one_message_id_still_makes_many_calls(name, cli, sql, totals, tmp_path):
    rows = [{**row, "uuid": f"u{at}"} for at, row in enumerate(claude_turns(1, 2, 3))]
    for row in rows:
        row["message"]["id"] = name
    cli("import", write(tmp_path / "log.jsonl", rows + rows[:3]))
    assert totals() == (1, 3, 3, 6600)
    assert [row["sends"] for row in sql("SELECT sends FROM tool_calls ORDER BY started_at")] == [2, 1, 0]


def test_a_result_in_the_middle_of_a_reply_does_not_split_it(cli, totals, tmp_path):
    second = claude_reply(1, {"type": "tool_use", "id": f"toolu_{2:024}", "name": "Read", "input": {}})
    cli(
        "import", write(tmp_path / "log.jsonl", [claude_reply(1), claude_result(1), second, claude_result(2)])
    )
    assert totals() == (1, 1, 2, 1200)


def test_claude_code_keeps_passes_tier_and_cost(records_of):
    reply = claude_reply(1, costUSD=0.25)
    passes = [("message", 500), ("advisor_message", 9000), ("message", 700)]
    reply["message"]["usage"] = {
        "input_tokens": 1200,
        "speed": "fast",
        "service_tier": "priority",
        "iterations": [{"type": kind, "input_tokens": tokens} for kind, tokens in passes],
    }
    (call,) = records_of([reply])
    assert (call.input_tokens, [it.input_tokens for it in call.passes]) == (700, [500, 9000])
    assert (call.speed, call.service_tier, call.stated_usd) == ("fast", "priority", 0.25)


def recorded(name, tokens):
    usage = {**codex_count(tokens)["payload"]["info"]["total_token_usage"], "cache_write_input_tokens": 50}
    return {"type": "token_usage_record", "payload": {"response_id": name, "model": "gpt-6", "usage": usage}}


def script(number, code, items, status="completed"):
    printed = [f"Script {status}\nWall time 0.1 seconds\nOutput:\n", ORDERS]
    return [
        codex_item("custom_tool_call", name="exec", call_id=f"c{number}", input=code),
        recorded(f"r{number}", 1000),
        *(codex_event("item_completed", item=item) for item in items),
        codex_item(
            "custom_tool_call_output",
            call_id=f"c{number}",
            output=[{"type": "input_text", "text": text} for text in printed],
        ),
        codex_count(1000 * number, 1000),
    ]


def command(text, status="completed"):
    return {"type": "CommandExecution", "command": ["/bin/bash", "-lc", text], "status": status}


def test_a_script_counts_under_the_tool_that_it_called(records_of):
    mcp = {"type": "McpToolCall", "server": "shop", "tool": "orders", "arguments": {"status": "paid"}}
    rows = [
        codex_meta("c1"),
        *script(1, 'text(await tools.exec_command({cmd: "git diff"}))', [command("git diff")]),
        *script(2, "text(await tools.mcp__shop__orders({status}))", [mcp]),
        *script(3, "await tools.exec_command(a); await tools.mcp__shop__orders(b)", [command("ls"), mcp]),
        *script(4, "await tools.exec_command(a)", [command("pytest", "failed")]),
        *script(5, "oops(", [], "failed"),
        codex_item("function_call", namespace="mcp__docs", name="orders", call_id="c6", arguments="{}"),
        codex_item("function_call_output", call_id="c6", output=ORDERS),
    ]
    calls = [it for it in records_of(timed(rows)) if hasattr(it, "tool")]
    assert [(it.tool, it.arguments.operation, bool(it.error)) for it in calls] == [
        ("exec_command", "git diff", False),
        ("mcp__shop__orders", "status", False),
        ("exec", "exec_command,mcp__shop__orders", False),
        ("exec_command", "pytest", True),
        ("exec", "", True),
        ("mcp__docs__orders", "(defaults)", False),
    ]


def test_a_remote_compaction_is_billed_once_at_any_stage_of_the_log(cli, sql, totals, tmp_path):
    rows = timed(
        [
            codex_meta("c1"),
            *script(1, "x", []),
            recorded("compaction", 20_000),
            {"type": "compacted", "payload": {"compaction_response_id": "compaction"}},
            *script(2, "x", []),
            codex_event("task_complete"),
        ]
    )
    for end in range(2, len(rows) + 1):
        write(tmp_path / f"logs/{end}.jsonl", rows[:end])
    cli("import", "logs")
    assert totals() == (1, 3, 2, 22_000)
    assert sql("SELECT sum(cache_write_tokens) AS written FROM model_calls") == [{"written": 150}]


def test_codex_keeps_the_tier_of_its_settings(records_of):
    settings = codex_event("thread_settings_applied", thread_settings={"service_tier": "flex"})
    call, _ = records_of(timed([codex_meta("c1"), settings, *script(1, "x", [])]))
    assert (call.service_tier, call.model) == ("flex", "gpt-6")


def test_a_zstd_rollout_is_found_in_a_folder(cli, totals, tmp_path):
    frames = (zstandard.compress(json.dumps(row).encode() + b"\n") for row in script(1, "x", []))
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/rollout.jsonl.zst").write_bytes(b"".join(frames))
    cli("import", "logs")
    assert totals() == (1, 1, 1, 1000)

"""What Claude Code and Codex write besides calls and results."""

import json

import pytest
from made_logs import (
    claude_reply,
    claude_result,
    claude_turns,
    codex_count,
    codex_event,
    codex_item,
    codex_meta,
    codex_turn,
    time_of,
    timed,
    write,
)
from runs import words

from toolscope.measure import digest


def attachment(kind, **fields):
    return {"type": "attachment", "sessionId": "s1", "attachment": {"type": kind, **fields}}


def said(role, text):
    return codex_item("message", role=role, content=[{"type": "input_text", "text": text}])


def test_a_result_logged_before_its_call_has_its_tool_and_its_sends(cli, sql, tmp_path):
    rows = [claude_reply(1), claude_result(1), claude_result(2), claude_reply(2), claude_reply(3)]
    cli("import", write(tmp_path / "log.jsonl", rows))
    assert sql("SELECT tool, sends FROM tool_calls ORDER BY started_at") == [
        {"tool": "Read", "sends": 2},
        {"tool": "Read", "sends": 1},
    ]


@pytest.mark.parametrize(
    "kept", [{"preservedMessages": {"uuids": ["b"]}}, {"preservedSegment": {"headUuid": "b"}}]
)
def test_a_result_that_a_compaction_keeps_is_still_carried(cli, sql, tmp_path, kept):
    boundary = {"type": "system", "subtype": "compact_boundary", "sessionId": "s1", "compactMetadata": kept}
    rows = [claude_reply(1), claude_result(1), claude_reply(2, uuid="b"), claude_result(2), boundary]
    cli("import", write(tmp_path / "log.jsonl", [*rows, claude_reply(3), claude_reply(4)]))
    assert sql("SELECT sends FROM tool_calls ORDER BY started_at") == [{"sends": 1}, {"sends": 2}]


def test_the_notice_of_a_partial_read_alone_marks_its_result(cli, sql, tmp_path):
    banner = "[Truncated: showing lines 1-154 of 463 total (5082 tokens, cap 2000).]"
    notice = attachment("read_truncation_notice", banner=banner, toolUseID=f"toolu_{1:024}")
    cli("import", write(tmp_path / "log.jsonl", [claude_reply(1), claude_result(1), notice, claude_reply(2)]))
    assert sql("SELECT truncation, original_size FROM tool_calls") == [
        {"truncation": "paged", "original_size": 463}
    ]


def test_attachments_of_earlier_releases_are_named_and_nothing_of_their_text_is_kept(
    cli, report, sql, tmp_path
):
    tools = ["WebFetch", "mcp__big_shop__orders"]
    rows = [
        attachment("skill_listing", content=f"- jars: {words(100, 'zebra')}\n- kit:lids: Counts lids."),
        attachment("deferred_tools_delta", addedNames=tools, addedLines=tools),
        attachment("mcp_instructions_delta", addedNames=["big shop"], addedBlocks=[words(200, "zebra")]),
        claude_reply(1, {"type": "tool_use", "id": "a", "name": "Skill", "input": {"skill": "kit:lids"}}),
        attachment(
            "nested_memory", path="/home/zebra/api/CLAUDE.md", content={"content": words(300, "zebra")}
        ),
        attachment("edited_text_file", filename="/home/zebra/a.py", snippet=words(400, "zebra")),
        attachment("hook_system_message", content=words(50, "zebra")),
        claude_reply(2),
    ]
    cli("import", write(tmp_path / "log.jsonl", rows))
    built = report()
    assert {(row["part"], row["name"], row["basis"]) for row in built["breakdown"] if row["name"]} == {
        *(("listings", name, "observed") for name in ("skills", "deferred tools", "mcp__big_shop")),
        ("instructions", "CLAUDE.md", "observed"),
        ("injected", "edited_text_file", "estimated"),
    }
    used = sql("SELECT entry, uses FROM listed WHERE listing = 'skills' ORDER BY entry")
    assert used == [{"entry": "jars", "uses": 0}, {"entry": "kit:lids", "uses": 1}]
    assert "zebra" not in json.dumps([built, sql("SELECT * FROM listed")])


@pytest.mark.parametrize(
    ("prompt", "stalls"),
    [
        ('<codex_internal_context source="goal">Tokens used: {}</codex_internal_context>', 1),
        ("<system-reminder>Turn {} of 100.</system-reminder>", 1),
        ("Now count shelf {}.", 0),
        ("<system-reminder>Go on.</system-reminder>Now count shelf {}.", 0),
    ],
)
def test_a_counter_in_the_harnesss_text_is_no_new_request(cli, report, tmp_path, prompt, stalls):
    rows = [codex_meta("a")]
    for turn in range(1, 13):
        rows += [codex_event("task_started", turn_id=str(turn)), said("user", prompt.format(turn))]
        rows += [said("assistant", "Nothing new."), codex_count(1000 * turn, 1000)]
    cli("import", write(tmp_path / "log.jsonl", timed(rows)))
    assert report()["stall_count"] == stalls


def test_a_goal_prompt_between_the_rounds_does_not_hide_a_loop(cli, report, tmp_path):
    rows = [codex_meta("a")]
    for turn in range(8):
        made = codex_turn(f"t{turn}", 2050 * turn)
        made[2] = said("user", f"<codex_internal_context>Tokens used: {turn}</codex_internal_context>")
        made[4]["payload"]["arguments"] = '{"cmd": "make"}'
        rows += made
    cli("import", write(tmp_path / "log.jsonl", timed(rows)))
    assert report()["loop_count"] == 1


def test_a_forks_inherited_history_is_results_and_turns_and_no_opening(cli, sql, tmp_path):
    first = codex_turn("one", 0)
    write(tmp_path / "logs/a.jsonl", timed([codex_meta("a"), *first]))
    replayed = [codex_meta("b", forked_from_id="a"), codex_meta("a"), *first]
    own = timed([*replayed, *codex_turn("two", 2050)], day=2)[len(replayed) :]
    write(tmp_path / "logs/b.jsonl", [*({"timestamp": time_of(0, 2), **row} for row in replayed), *own])
    cli("import", tmp_path / "logs")
    assert sql("SELECT sends FROM tool_calls ORDER BY started_at") == [{"sends": 3}, {"sends": 1}]
    (call,) = sql("SELECT * FROM model_calls WHERE context = 'thread-b' AND turn = 1")
    assert call["result_tokens"] > 0 < call["turn_tokens"]


@pytest.mark.parametrize(("name", "share"), [("281504b9", 0.30), ("5b613073", 0.13)])
def test_real_runs_have_their_thinking_and_little_unexplained(cli, report, shared, name, share):
    cli("import", shared / f"claude-code-thinking/{name}.jsonl")
    built = report()
    shares = {
        row["part"]: row["tokens"] / built["input_tokens"] for row in built["breakdown"] if not row["name"]
    }
    assert shares["thinking"] == pytest.approx(share, rel=0.1)
    assert shares["unexplained"] < 0.04
    assert sum(row["cost_usd"] for row in built["breakdown"]) == pytest.approx(built["input_usd"], abs=1e-4)
    assert "carried thinking about $" in " ".join(cli("report").split())


def test_a_command_written_in_a_reply_counts_once(cli, report, measurer, tmp_path):
    reply = f"{words(100)}\n```bash\necho {words(900, 'dog')}\n```"
    output = measurer.count(reply)

    def answer(sent):
        response = {"model": "gpt-4.1", "usage": {"prompt_tokens": sent, "completion_tokens": output}}
        return {"role": "assistant", "content": reply, "extra": {"response": response}}

    messages = [
        {"role": "user", "content": "Go."},
        answer(500),
        {"role": "user", "content": "ok"},
        answer(508 + output),
    ]
    cli("import", write(tmp_path / "a.traj.json", [{"info": {"model_stats": {}}, "messages": messages}]))
    parts = {row["part"]: row["tokens"] for row in report()["breakdown"]}
    assert (parts["arguments"], parts["replies"]) == pytest.approx((905, 105), abs=10)


def test_a_trajectorys_final_metrics_add_what_its_steps_lack(cli, report, tmp_path):
    step = {"source": "agent", "message": "Done.", "metrics": {"prompt_tokens": 900, "completion_tokens": 40}}
    run = {
        "schema_version": "ATIF-v1.6",
        "session_id": "s",
        "agent": {"name": "terminus", "model_name": "gpt-4.1"},
        "steps": [step],
        "final_metrics": {"total_prompt_tokens": 2500, "total_completion_tokens": 100},
    }
    cli("import", write(tmp_path / "trajectory.json", [run]))
    built = report()
    assert (built["input_tokens"], built["output_tokens"]) == (2500, 100)
    assert built["cost"]["usd"] == pytest.approx((2500 * 2 + 100 * 8) / 1e6)


def test_the_folder_that_a_task_began_in_is_kept_as_hashes(records_of):
    claude = [*claude_turns(1, cwd="/home/ann/shop"), *claude_turns(2, cwd="/tmp")]
    header = codex_meta("c1")
    header["payload"]["cwd"] = "/home/ann/shop"
    for rows in (claude, timed([header, *codex_turn("t1", 0)])):
        records = records_of(rows)
        shown = dict(pair for record in records for pair in getattr(record, "harness_settings", ()))
        assert shown["folder_0"] == str(digest("/home/ann/shop"))
        assert shown["folder_1"] == str(digest("/home/ann/"))
        assert "shop" not in repr([getattr(record, "harness_settings", ()) for record in records])

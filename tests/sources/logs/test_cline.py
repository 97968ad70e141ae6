"""Cline's tasks and sessions, in the forms that its releases 2.18 and 3.0 write."""

import json

import pytest

FILE = " cat" * 500
DETAILS = {"type": "text", "text": "<environment_details>\n# Open tabs\n</environment_details>"}


def text(words):
    return {"type": "text", "text": words}


def reply(content, prompt, cached):
    tokens = {"prompt": prompt, "completion": 20, "cached": cached}
    model = {"modelId": "claude-sonnet-4-5"}
    return {"role": "assistant", "content": content, "modelInfo": model, "metrics": {"tokens": tokens}}


def history(call):
    return [
        {"role": "user", "content": [text("<task>\nFix it.\n</task>"), DETAILS]},
        reply([call], 4, 9000),
        {"role": "user", "content": [text(f"[read_file for 'a.py'] Result:\n{FILE}"), DETAILS]},
        reply([text("Done.")], 6, 9540),
    ]


def shown(*requests):
    counts = (dict(zip(("tokensIn", "cacheReads", "cacheWrites"), it, strict=True)) for it in requests)
    return [
        {"ts": 1_790_000_000_000 + n, "say": "api_req_started", "text": json.dumps({**it, "tokensOut": 20})}
        for n, it in enumerate(counts)
    ]


NATIVE = {"type": "tool_use", "id": "c1", "name": "read_file", "input": {"path": "a.py"}}
AS_XML = text("<read_file>\n<path>a.py</path>\n</read_file>")


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "tasks/1790000000000").mkdir(parents=True)
    return folder


@pytest.mark.parametrize("call", [NATIVE, AS_XML])
def test_results_come_from_text_and_usage_from_the_file_beside(call, folder, cli, sql):
    (folder / "api_conversation_history.json").write_text(json.dumps(history(call)))
    (folder / "ui_messages.json").write_text(json.dumps(shown((4, 0, 9000), (6, 9000, 540))))
    printed = cli("import", folder.parent)
    assert "Skipped" not in printed and "Warning" not in printed
    assert sql("SELECT task_id, tool, operation, chars, sends FROM tool_calls") == [
        {"task_id": folder.name, "tool": "read_file", "operation": ".py whole", "chars": 2000, "sends": 1}
    ]
    calls = sql("SELECT input_tokens, cache_read_tokens, cache_write_tokens FROM model_calls ORDER BY turn")
    assert [tuple(it.values()) for it in calls] == [(9004, 0, 9000), (9546, 9000, 540)]


def test_a_history_alone_has_its_input_and_says_that_the_cache_is_unknown(folder, cli, totals):
    (folder / "api_conversation_history.json").write_text(json.dumps(history(NATIVE)))
    assert "cache reads cannot be told from writes" in cli("import", folder)
    assert totals() == (1, 2, 1, 18_550)


def test_a_last_request_whose_reply_was_not_saved_still_held_the_results(folder, cli, sql):
    (folder / "api_conversation_history.json").write_text(json.dumps(history(NATIVE)[:-1]))
    (folder / "ui_messages.json").write_text(json.dumps(shown((4, 0, 9000), (6, 9000, 540))))
    (folder.parent.parent / "globalState.json").write_text('{"mode": "act"}')
    assert "Skipped" not in cli("import", folder.parent.parent / "tasks", folder.parent.parent)
    assert sql("SELECT sends FROM tool_calls") == [{"sends": 1}]


def session(name, agent, output):
    def answer(content, tokens):
        metrics = {"inputTokens": tokens, "outputTokens": 40, "cacheReadTokens": 1024, "cacheWriteTokens": 0}
        model = {"id": "gpt-5", "provider": "openai-compatible"}
        return {"role": "assistant", "content": content, "modelInfo": model, "metrics": metrics}

    call = {"type": "tool_use", "id": "c1", "name": "run_commands", "input": {"commands": ["cat a"]}}
    rows = [{"query": "cat a", "result": output, "success": agent == "lead"}]
    result = {"type": "tool_result", "tool_use_id": "c1", "name": "run_commands", "content": rows}
    messages = [
        {"role": "user", "content": [text("Look.")]},
        answer([call], 3000),
        {"role": "user", "content": [result]},
        answer([text("Done.")], 5100),
    ]
    return {"version": 1, "updated_at": "", "agent": agent, "sessionId": name, "messages": messages}


def test_a_session_of_cline_3_counts_what_was_sent(tmp_path, cli, sql, totals):
    (folder := tmp_path / "data/sessions/17_k3").mkdir(parents=True)
    (folder / "17_k3.json").write_text('{"session_id": "17_k3"}')
    (folder / "17_k3.messages.json").write_text(json.dumps(session("17_k3", "lead", FILE * 20)))
    (folder / "helper.messages.json").write_text(json.dumps(session("17_k3__helper", "subagent", "No.")))
    printed = cli("import", tmp_path / "data")
    assert "Skipped" not in printed and "Warning" not in printed
    assert totals() == (1, 4, 2, 16_200)
    cut, failed = sql(
        "SELECT task_id, operation, chars, truncation, error FROM tool_calls ORDER BY chars DESC"
    )
    assert cut["chars"] == pytest.approx(8050, abs=10)
    assert (cut["task_id"], cut["operation"], cut["error"]) == ("17_k3", "cat", None)
    assert cut["truncation"] != "none"
    assert failed["error"] == "tool_error"

"""A file that only resembles a format is refused, and nothing of it is stored."""

import pytest
from made_logs import anthropic_messages, claude_turns, write

TEXT = "".join(f"shelf {number} holds {number * 7} jars\n" for number in range(30))
ASKED = {"role": "user", "content": "Count the jars."}
USE = {"type": "tool_use", "id": "t1", "name": "Read", "input": {"path": "a"}}
NESTED_RESULT = {"type": "tool_result", "toolUseID": "t1", "run": {"result": TEXT}}


def reply(*blocks):
    return {"role": "assistant", "content": list(blocks), "usage": {"input_tokens": 900, "output_tokens": 5}}


LOOK_ALIKES = {
    "seems to be an Amp thread": [
        {
            "v": 1,
            "id": "T-1",
            "created": 1,
            "messages": [ASKED, reply(USE), {"role": "user", "content": [NESTED_RESULT]}],
        }
    ],
    "its tool results are in a form": [
        ASKED,
        reply({"type": "toolRequest", "id": "t1", "toolCall": {"name": "read"}}),
        {"role": "user", "content": [{"type": "toolResponse", "id": "t1", "toolResult": {"value": TEXT}}]},
    ],
    "its tool calls are in a form": [ASKED, reply({"type": "tool-read", "toolCallId": "t1", "output": TEXT})],
    "but its tool calls are": [
        ASKED,
        reply({"type": "tool-call", "toolCallId": "t1", "toolName": "read", "input": {}}),
        {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "t1", "output": {"value": TEXT}}]},
    ],
    "neither the text nor the usage": [
        {"role": role, "message": {"content": [{"type": "text", "text": TEXT}]}}
        for role in ("user", "assistant")
    ],
    "rows are of another kind": [
        *claude_turns(1),
        *({"event": "step", "output": TEXT, "tokens": 900} for _ in range(30)),
    ],
    "starts with the keys level, text": [{"level": "info", "text": "started"}],
}


@pytest.mark.parametrize(("message", "rows"), LOOK_ALIKES.items(), ids=range(len(LOOK_ALIKES)))
def test_a_look_alike_is_refused_with_its_reason(cli, totals, tmp_path, message, rows):
    other, good = write(tmp_path / "other.jsonl", rows), write(tmp_path / "good.jsonl", claude_turns(7))
    assert message in " ".join(cli("import", other, good).split())
    assert totals()[:3] == (1, 1, 1)


def test_new_rows_of_bookkeeping_do_not_make_a_log_foreign(cli, totals, tmp_path):
    turns = claude_turns(1)
    notes = [{"type": "new-kind", "sessionId": turns[0]["sessionId"], "note": TEXT}] * 30
    cli("import", write(tmp_path / "log.jsonl", [*notes, *turns]))
    assert totals()[:3] == (1, 1, 1)


@pytest.mark.parametrize("kept", [1, 2, 3])
def test_a_run_that_has_only_begun_is_no_look_alike(cli, tmp_path, kept):
    assert "unknown format" not in cli("import", write(tmp_path / "run.jsonl", anthropic_messages()[:kept]))

"""Small logs of each format, built row by row."""

import json

ORDERS = "order 1041 paid, order 1042 refunded, order 1043 open"


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def time_of(second, day=1):
    return f"2026-03-{day:02}T10:{second // 60:02}:{second % 60:02}.000Z"


def claude_reply(number, block=None, *, output=50, day=1, **row):
    usage = {
        "input_tokens": 3,
        "cache_read_input_tokens": 1000 * number,
        "cache_creation_input_tokens": 197,
        "cache_creation": {"ephemeral_1h_input_tokens": 100},
        "output_tokens": output,
    }
    block = block or {"type": "tool_use", "id": f"toolu_{number:024}", "name": "Read", "input": {"n": number}}
    message = {"id": f"msg_{number:024}", "model": "claude-sonnet-4-5", "content": [block], "usage": usage}
    return {
        "type": "assistant",
        "sessionId": "s1",
        "timestamp": time_of(2 * number, day),
        "message": message,
        **row,
    }


def claude_result(number, text=ORDERS, *, error=False, day=1, **row):
    block = {"type": "tool_result", "tool_use_id": f"toolu_{number:024}", "content": text, "is_error": error}
    return {
        "type": "user",
        "sessionId": "s1",
        "timestamp": time_of(2 * number + 1, day),
        "message": {"role": "user", "content": [block]},
        "toolUseResult": {"stdout": text},
        **row,
    }


def claude_turns(*numbers, **row):
    return [
        made
        for number in numbers
        for made in (
            claude_reply(number, {"type": "text", "text": "Looking."}, output=9, **row),
            claude_reply(number, **row),
            claude_result(number, **row),
        )
    ]


def codex_meta(name, **payload):
    return {"type": "session_meta", "payload": {"id": name, **payload}}


def codex_event(kind, **payload):
    return {"type": "event_msg", "payload": {"type": kind, **payload}}


def codex_item(kind, **payload):
    return {"type": "response_item", "payload": {"type": kind, **payload}}


def codex_count(total, last=None):
    def usage(tokens):
        return tokens and {
            "input_tokens": tokens,
            "cached_input_tokens": tokens // 2,
            "output_tokens": tokens // 100,
        }

    return codex_event(
        "token_count", info={"total_token_usage": usage(total), "last_token_usage": usage(last)}
    )


def codex_turn(name, before, order="call count output"):
    """A call of 1,000 tokens that runs a command, and one of 1,050 that answers."""
    parts = {
        "call": codex_item(
            "function_call", name="shell", call_id=f"call_{name}", arguments=f'{{"cmd": "{name}"}}'
        ),
        "output": codex_item(
            "function_call_output", call_id=f"call_{name}", output=f"Exit code: 1\nOutput:\n{ORDERS}"
        ),
        "count": codex_count(before + 1000, 1000),
    }
    answer = [
        codex_item("message", role="assistant", content=[{"type": "output_text", "text": "Done."}]),
        codex_count(before + 2050, 1050),
    ]
    return [
        codex_event("task_started", turn_id=name),
        {"type": "turn_context", "payload": {"model": "gpt-5-codex"}},
        codex_item("message", role="user", content=[{"type": "input_text", "text": "Go on."}]),
        codex_count(before, 1050) if before else codex_event("token_count", info=None),
        *(parts[part] for part in order.split()),
        *(reversed(answer) if order.startswith("count") else answer),
        codex_event("task_complete", turn_id=name),
    ]


def timed(rows, day=1):
    return [{"timestamp": time_of(second, day), **row} for second, row in enumerate(rows)]


def trajectory(outputs, *, run="a", status="Submitted", text_format=False):
    """`outputs` are (what the command printed, what the model was sent)."""
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Fix it."}]
    for number, (raw, sent) in enumerate([*outputs, (None, None)], 1):
        response = {"id": f"{run}{number}", "model": "gpt-5", "usage": {"prompt_tokens": 10_000 * number}}
        reply = {
            "role": "assistant",
            "content": f"Next.\n```bash\nls {number}\n```",
            "extra": {"response": response},
        }
        answer = {"role": "user", "content": sent or "the patch"}
        if not text_format:
            reply["tool_calls"] = [
                {"id": f"c{number}", "function": {"name": "bash", "arguments": f"[{number}]"}}
            ]
            answer = {
                "role": "tool",
                "tool_call_id": f"c{number}",
                "content": sent,
                "extra": {"raw_output": raw},
            }
            answer = answer if sent else {"role": "exit", "content": "", "extra": {"exit_status": status}}
        messages += [reply, answer]
    return {
        "info": {"exit_status": status},
        "messages": messages,
        "trajectory_format": "mini-swe-agent-1" + ("" if text_format else ".1"),
        "instance_id": "shop-7",
    }


def wrapped(raw, code=0):
    return raw, f"<returncode>{code}</returncode>\n<output>\n{raw}</output>"


def langfuse_observations():
    def observation(name, kind, second, parent="root", **fields):
        times = {"startTime": time_of(second), "endTime": time_of(second + 1)}
        return {
            "id": name,
            "traceId": "tr",
            "type": kind,
            "name": name,
            "parentObservationId": parent,
            **times,
            **fields,
        }

    cached = {
        "input": 200,
        "input_cached_tokens": 900,
        "output": 5,
        "output_reasoning_tokens": 20,
        "total": 1125,
    }
    return [
        observation("second", "GENERATION", 6, model="gpt-5", usageDetails=cached),
        observation("orders", "TOOL", 4, input='{"status": "paid"}', output=ORDERS),
        observation("root", "GENERATION", 0, None, usageDetails={}),
        observation("first", "GENERATION", 2, model="gpt-5", usageDetails={"input": 1000, "output": 30}),
    ]


def openai_messages(call_id="c1"):
    call = {"id": call_id, "type": "function", "function": {"name": "orders", "arguments": "{}"}}
    return [
        {"role": "user", "content": "Where is my order?"},
        {"role": "assistant", "content": None, "tool_calls": [call], "usage": {"prompt_tokens": 100}},
        {"role": "tool", "tool_call_id": call_id, "content": ORDERS},
        {"role": "assistant", "content": "Paid.", "usage": {"prompt_tokens": 150}},
    ]


def anthropic_messages():
    return [
        {"role": "user", "content": "Where is my order?"},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "u1", "name": "orders", "input": {}}],
            "usage": {"input_tokens": 25, "cache_read_input_tokens": 75},
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "u1", "content": ORDERS}]},
        {"role": "assistant", "content": [{"type": "text", "text": "Paid."}], "usage": {"input_tokens": 150}},
    ]

"""mini-swe-agent trajectories, with tool calls or with commands in fenced text. An instance is a task."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from toolscope.lookup import lookup
from toolscope.measure import Measurer, snapshot
from toolscope.measure.usage import read_usage
from toolscope.records import Record, Size
from toolscope.sources.log_values import opening_of, run_name, with_plain_role
from toolscope.sources.messages import MessageText, Part, ToolRequest, ToolResult, parts_of
from toolscope.sources.runs import RunMarks, telling
from toolscope.sources.source import Source
from toolscope.sources.transcript import Transcript
from toolscope.times import nanoseconds

NAME = "mini-swe-agent trajectories"

_COMMAND = re.compile(r"```(?:mswea_bash_command|bash)\s*\n(.*?)\n```", re.DOTALL)
_RETURN_CODE = re.compile(r"\s*<returncode>(-?\d{1,9})</returncode>")


def recognises(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    stated = str(value.get("trajectory_format")).startswith("mini-swe-agent")
    return stated or (lookup(value, "info.model_stats") is not None and "messages" in value)


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    for run in values:
        with source.part():
            yield from _read_run(run, source)


def _read_run(run: dict[str, Any], source: Source) -> Iterator[Record]:
    messages = run["messages"]
    instance, marks = lookup(run, "instance_id", "info.instance_id"), RunMarks(source)
    transcript = Transcript(
        source,
        str(instance or source.stem.removesuffix(".traj")),
        service="mini-swe-agent",
        context=f"run-{run_name(opening_of(messages, _is_reply))}",
        guessed=not instance,
    )
    model = str(lookup(run, "info.config.model.model_name") or "")
    command: ToolRequest | None = None
    status = lookup(run, "info.exit_status")
    for number, message in enumerate(messages, 1):
        with source.part(f"message {number}"):
            message = with_plain_role(message)
            extra = message.get("extra") or {}
            at = nanoseconds(lookup(message, "extra.timestamp", "timestamp", "extra.response.created"))
            if message.get("role") == "exit":
                status = extra.get("exit_status") or status
                continue
            # With the Responses API, the response itself stands in the list.
            items = message["output"] if message.get("object") == "response" else [message]
            parts = [part for item in items for part in parts_of(item)]
            if _is_reply(message):
                usage = read_usage(extra.get("response") or message)
                transcript.model_call({**usage, "model": usage["model"] or model}, at, usd=extra.get("cost"))
                command = _fenced_command(parts, extra)
            elif command and message.get("role") == "user":
                # The first releases also put the submission here, which no model reads.
                if number < len(messages) or status != "Submitted":
                    parts = [command, ToolResult("", message["content"])]
                    transcript.call_in_reply(command.arguments["command"])
                command = None
            for part in parts:
                if isinstance(part, ToolResult):
                    part = part._replace(error=_failed(part, extra))
                    transcript.add(part, at, _before_cut(part, extra.get("raw_output"), source.measurer))
                else:
                    transcript.add(part, at)
            response = [lookup(extra, f"response.{name}") for name in ("id", "created", "usage")]
            marks.add([telling(message), at, response], transcript.take())
    # "Submitted" says nothing of whether the patch works. A run that hit its limit has no patch.
    stopped = status == "LimitsExceeded"
    yield from marks.finish(transcript.finish("failed" if stopped else "unknown", step_limit=stopped))


def _is_reply(message: Any) -> bool:
    return lookup(message, "role", "object") in ("assistant", "response")


def _fenced_command(parts: list[Part], extra: dict[str, Any]) -> ToolRequest | None:
    """A reply with no command, or several, gets a complaint from the harness and runs nothing."""
    if any(isinstance(part, ToolRequest) for part in parts):
        return None
    commands = [action["command"] for action in extra.get("actions") or ()] or [
        found for part in parts if isinstance(part, MessageText) for found in _COMMAND.findall(part.text)
    ]
    return ToolRequest("", "bash", {"command": commands[0].strip()}) if len(commands) == 1 else None


def _text(answer: ToolResult) -> str:
    content = snapshot(answer.content)
    return content.text() if content else ""


def _failed(answer: ToolResult, extra: dict[str, Any]) -> bool:
    if "returncode" in extra:
        return extra["returncode"] not in (None, 0, "0")
    found = _RETURN_CODE.match(_text(answer))
    return bool(found and int(found[1]))


def _before_cut(answer: ToolResult, raw: Any, measurer: Measurer) -> Size | None:
    """The command's own output, where the template cut it. Otherwise the template only wraps it."""
    text = _text(answer)
    if not isinstance(raw, str) or raw.strip() in text:
        return None
    return measurer.text(raw) if len(raw) > len(text) or measurer.text(text).truncation != "none" else None

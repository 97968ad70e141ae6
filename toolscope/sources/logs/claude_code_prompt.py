"""What Claude Code itself adds to a request: the system prompt, the tools, and the text of its attachments.

Current releases log each attachment as it was sent, under `rendered`. Earlier ones log only what it was made from.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from toolscope.lookup import lookup
from toolscope.measure import Measurer
from toolscope.measure.content import compact_json
from toolscope.measure.known import word_set
from toolscope.sources.log_values import text_of
from toolscope.sources.messages import MessageText
from toolscope.sources.pieces import REMINDER_END, REMINDER_START, Said, listed_entries, said_in
from toolscope.sources.transcript import Transcript

# These are shown to the user, or are the harness's own notes.
_NEVER_SENT = word_set("""
    prompt_snapshot command_permissions hook_system_message hook_non_blocking_error hook_cancelled
    hook_error_during_execution hook_permission_decision structured_output already_read_file dynamic_skill
""")
_UNSENT_FIELDS = word_set("type stdout stderr command toolUseID hookEvent displayPath base64 data")
_LISTINGS = {
    "skill_listing": "skills",
    "agent_listing_delta": "agents",
    "deferred_tools_delta": "deferred tools",
    "mcp_instructions_delta": "MCP servers",
}
_KIND = re.compile(r"[a-z][a-z0-9_]{0,59}")
_NOT_IN_TOOL_NAMES = re.compile(r"[^\w-]", re.ASCII)
_TOTAL_LINES, _READ_CAP = re.compile(r"of (\d{1,12}) total"), re.compile(r"\bcap (\d{1,12})\)")


class Opening(NamedTuple):
    """The sizes of a request's system prompt and tool definitions."""

    system_tokens: int
    definitions: tuple[tuple[str, int], ...]

    @classmethod
    def of(cls, system: Any, tools: Any, measurer: Measurer) -> Opening:
        # A deferred tool is sent to the provider, but reaches the model only once it has been searched for.
        loaded = [tool for tool in tools or () if not tool.get("defer_loading")]
        sizes = ((str(tool.get("name")), measurer.repeated(compact_json(tool))) for tool in loaded)
        return cls(measurer.repeated(text_of(system)), tuple(sizes))

    @classmethod
    def of_snapshot(cls, attachment: dict[str, Any], measurer: Measurer) -> Opening:
        tools = [tool.get("schema") or tool for tool in attachment.get("tools") or ()]
        return cls.of(attachment.get("systemPrompt"), tools, measurer)


def add_attachment(transcript: Transcript, row: dict[str, Any], measurer: Measurer) -> None:
    attachment = row["attachment"]
    kind = attachment["type"] if _KIND.fullmatch(attachment["type"]) else "attachment"
    if kind == "read_truncation_notice":
        banner = str(attachment.get("banner"))
        lines, cap = _TOTAL_LINES.search(banner), _READ_CAP.search(banner)
        transcript.mark_paged(str(attachment.get("toolUseID")), lines and lines[1])
        transcript.briefing.shows(read_max_tokens=cap and cap[1])
    if kind == "deferred_tools_record":
        for tool in attachment["entries"]:
            transcript.tell(Said("definitions", str(tool["name"]), compact_json(tool), True))
    elif kind in _LISTINGS:
        _add_listing(transcript, row, _LISTINGS[kind], measurer)
    elif kind in ("instructions", "nested_memory"):
        files = attachment.get("files", [attachment])
        entries = [(re.split(r"[/\\]", file["path"])[-1], _contents(file)) for file in files]
        transcript.tell(*_divided(_rendered(row), "instructions", entries, entries[0][0] if entries else ""))
    elif kind == "queued_command" and attachment.get("commandMode") in (None, "prompt"):
        transcript.tell(*said_in(MessageText("user", text_of(attachment.get("prompt")))))
    elif text := _rendered(row):
        transcript.tell(Said("injected", kind, text))
    elif kind not in _NEVER_SENT and (kind != "hook_success" or attachment.get("content")):
        transcript.tell(Said("injected", kind, "\n".join(_strings(attachment)), estimated=True))


def _add_listing(transcript: Transcript, row: dict[str, Any], listing: str, measurer: Measurer) -> None:
    """An MCP server's tools and instructions go under its own name, since it can be turned off alone."""
    attachment = row["attachment"]
    if listing == "MCP servers":
        servers = (f"mcp__{_NOT_IN_TOOL_NAMES.sub('_', name)}" for name in attachment.get("addedNames") or ())
        parts = list(zip(servers, attachment.get("addedBlocks") or (), strict=False))
    else:
        if listing == "deferred tools":
            names = attachment.get("addedNames") or ()
            entries = list(zip(names, attachment.get("addedLines") or names, strict=False))
            parts = [(_server_of(name) or listing, line) for name, line in entries]
        else:
            text = text_of(attachment.get("content") or attachment.get("addedLines"))
            entries, parts = listed_entries(text), [(listing, text)]
        transcript.briefing.lists(listing, ((name, measurer.repeated(f"{line}\n")) for name, line in entries))
    transcript.tell(*_divided(_rendered(row), "listings", parts, listing))


def _divided(rendered: str, part: str, entries: Iterable[tuple[str, str]], rest: str) -> Iterator[Said]:
    """Each entry's text under its name, and the words around them under `rest`."""
    texts: dict[str, list[str]] = {}
    around, position = [], 0
    for name, text in entries:
        if (start := rendered.find(text.strip(), position)) >= 0:
            around.append(rendered[position:start])
            position = start + len(text.strip())
        elif rendered:
            continue
        texts.setdefault(name, []).append(text)
    if words := "".join((*around, rendered[position:])).strip():
        texts.setdefault(rest, []).append(words)
    return (Said(part, name, "\n".join(lines)) for name, lines in texts.items())


def _rendered(row: dict[str, Any]) -> str:
    """In a system message, the text stands without the tags of a reminder."""
    rendered = row.get("rendered") or []
    messages = rendered if isinstance(rendered, list) else [rendered]
    texts = [text_of(lookup(message, "content") or message) for message in messages]
    if row.get("renderedRole") == "system":
        texts = [text.removeprefix(REMINDER_START).removesuffix(REMINDER_END).strip() for text in texts]
    return "\n".join(texts)


def _contents(file: dict[str, Any]) -> str:
    content = file.get("content")
    return text_of(content.get("content") if isinstance(content, dict) else content)


def _server_of(tool: str) -> str:
    return tool.rpartition("__")[0] if tool.startswith("mcp__") and tool.count("__") > 1 else ""


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for entry in value:
            yield from _strings(entry)
    elif isinstance(value, dict):
        yield from _strings([entry for key, entry in value.items() if key not in _UNSENT_FIELDS])

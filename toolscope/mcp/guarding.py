"""`minify`, `trim` and `spill` for a third party's server. Replies stay valid against the tool's output schema."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any

from toolscope.errors import shield, warn_once
from toolscope.guard import _read_back
from toolscope.guard._cut_json import cut_json
from toolscope.guard._limit import NO_LIMIT
from toolscope.guard._minify import Minify
from toolscope.guard._payload import open_payload
from toolscope.guard._spill import Spill
from toolscope.guard._spill_files import REFERENCE
from toolscope.guard._trim import Trim
from toolscope.guard._wrap import GuardedCall, apply_guard
from toolscope.mcp.copies import Fields, as_sent, as_text_only, only_forwards_structured, visible
from toolscope.mcp.recording import ClientCall, listed_tools
from toolscope.measure import Content, snapshot
from toolscope.measure.exact_json import write_exactly

_READ_BACK = {
    "name": _read_back.NAME,
    "description": inspect.getdoc(_read_back.read_spilled),
    "inputSchema": {
        "type": "object",
        "properties": {
            "reference": {"type": "string"},
            "offset": {"type": "integer"},
            "length": {"type": "integer"},
            "search": {"type": "string"},
        },
        "required": ["reference"],
    },
    "annotations": {"readOnlyHint": True},
}


class Guarding:
    """`guard` holds results to its limit, after any minifying."""

    def __init__(self, guard: Trim | Spill | None, *, minify: bool = False) -> None:
        self._guard, self._minify = guard, minify
        self.adds_tool = isinstance(guard, Spill)
        self._schemas: dict[str, Any] = {}  # of each listed tool's output; None when it declares none

    def listed(self, result: Fields, client: str = "") -> Fields | None:
        """Take a page of `tools/list`. The last page gains the tool that reads spilled results back."""
        tools = listed_tools(result)
        if self._minifies_structured(client):
            # A client refuses a result that is only text from a tool that has an output schema.
            tools = [{key: field for key, field in tool.items() if key != "outputSchema"} for tool in tools]
        self._schemas.update((tool["name"], tool.get("outputSchema")) for tool in tools)
        if self.provides(_read_back.NAME) and not result.get("nextCursor") and "tools" in result:
            tools = [*tools, _READ_BACK]
        return None if tools == listed_tools(result) else {**result, "tools": tools}

    def provides(self, tool: str) -> bool:
        return self.adds_tool and tool == _read_back.NAME and tool not in self._schemas

    def answer(self, arguments: Fields) -> Fields:
        given = (arguments.get(name) for name in ("reference", "offset", "length", "search"))
        text = _read_back.read_back(self._guard.limit if self._guard else NO_LIMIT, *given)
        failed = text.startswith("Error: ") and "\n" not in text
        return {"content": [{"type": "text", "text": text}], "isError": failed, "resultType": "complete"}

    def rewrite(self, call: ClientCall, result: Fields) -> Fields | None:
        request, given = GuardedCall(call.tool.name, {}), result
        acted: list[str] = []
        if self._becomes_text(call, result):
            result, acted = as_text_only(result), [Minify.name]
        seen = visible(result)
        before, blocks, structured = snapshot(seen), seen["content"], seen["structuredContent"]
        if before is None or (not blocks and structured is None):
            return None
        if self._minify:
            blocks, unguarded = apply_guard(Minify(), blocks, request)
            acted = acted if unguarded is None else [Minify.name]
        # With no blocks, the structured copy is the result, and the marker needs a block to stand in.
        blocks = blocks or [{"type": "text", "text": write_exactly(structured)}]
        if self._guard:
            blocks, unguarded = apply_guard(self._guard, blocks, request)
            acted += [] if unguarded is None else [self._guard.name]
        other = {**result, "content": blocks} if acted else dict(result)
        if structured is not None:
            with shield:
                mirrored = (before.text(), blocks[0]["text"]) if acted else None
                if (smaller := self._structured(request.tool, structured, mirrored)) is not None:
                    other["structuredContent"] = smaller
        if other == given:
            return None
        for name in acted or [self._guard.name if self._guard else ""]:
            call.guarded(name, as_sent(given, call.client)[0] or before)
        return other

    def _minifies_structured(self, client: str) -> bool:
        return self._minify and only_forwards_structured(client)

    def _becomes_text(self, call: ClientCall, result: Fields) -> bool:
        """Only text can be minified. The client must know of no schema, so we must have listed the tool."""
        has_no_schema = call.tool.name in self._schemas and self._schemas[call.tool.name] is None
        has_copy = result.get("structuredContent") is not None and not result.get("isError")
        return has_copy and has_no_schema and self._minifies_structured(call.client)

    def _structured(self, tool: str, structured: Any, mirrored: tuple[str, str] | None) -> Any:
        """A smaller structured copy that the schema allows, if there is one."""
        if tool not in self._schemas:
            return None  # the client may know a schema that we have not seen
        for candidate in self._smaller(tool, structured, mirrored):
            if _is_valid(candidate, self._schemas[tool]):
                return candidate
        return None

    def _smaller(self, tool: str, structured: Any, mirrored: tuple[str, str] | None) -> Iterator[Any]:
        if mirrored and isinstance(structured, dict) and list(structured.values()) == [mirrored[0]]:
            yield dict.fromkeys(structured, mirrored[1])  # how the SDKs wrap a tool that returns text
        if mirrored and structured == mirrored[0]:
            yield mirrored[1]
        if self._guard is None:
            return
        limit = self._guard.limit.or_budget(tool)
        payload = open_payload(Content(write_exactly(structured).encode()))
        if payload is None or payload.document is None or limit.fits(payload.render(payload.document)):
            return
        marker = _marker_in(mirrored[1]) if mirrored and self.adds_tool else None
        marked = Trim(limit, marker=marker).document(payload, limit)
        if isinstance(structured, dict):
            yield marked
        # A schema may leave no room for the marker, which then has to be in the text.
        if mirrored:
            part = cut_json(
                payload.document, limit, lambda part: payload.render(part.document), len(payload.text)
            )
            if part is not None:
                yield part.document


def _marker_in(preview: str) -> str | None:
    """Hosts that show the model only the structured copy need the reference there."""
    if not (reference := REFERENCE.search(preview.rpartition("read_spilled(")[2])):
        return None
    return "showing {shown} of {total} {unit}. For the rest, call read_spilled with reference " + reference[0]


def _is_valid(value: Any, schema: Any) -> bool:
    if schema is None:
        return True
    try:
        from jsonschema.validators import Draft202012Validator, validator_for  # type: ignore[import-untyped]
        from referencing import Registry
    except ImportError:
        warn_once(
            "jsonschema", "structured results are left whole: install toolscope's `mcp` extra to cut them."
        )
        return False
    try:
        # With an empty registry, a server's schema cannot make us fetch a URL.
        return bool(validator_for(schema, Draft202012Validator)(schema, registry=Registry()).is_valid(value))
    except Exception:  # a schema that is itself at fault
        return False

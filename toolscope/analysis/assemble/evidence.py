"""What shows that two records are reports of one call."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from toolscope.records import Call, Held, ModelCall, Record, TaskEvent, ToolCall

# Reports without ids are not taken for one call if they lie further apart. A log dates a call by its reply.
NEAR_NS = 600 * 10**9

UUID = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")
# Some models and relays count, as in `call_0` or `functions.search:0`, so unrelated runs share their ids.
_RANDOM = re.compile(rf"(?=[A-Za-z]*\d)[A-Za-z\d]{{12}}|[A-Za-z]{{22}}|{UUID.pattern}")
_PROVIDERS_PREFIXES = ("chatcmpl-", "resp_", "msg_", "req_")
_POSITION = re.compile(r"(?:run-.*|agent-.*)?[mt]\d+")


def is_logged(record: Record) -> bool:
    """Whether it was read from a log. Spans, events and hooks are live reports, even if a file held them."""
    return not record.origin and record.trace_id in ("", record.id)


def provider_ids(call: Call) -> list[str]:
    """The ids that the provider gave this call and no other."""
    if isinstance(call, ToolCall):
        return [call.call_id] if _is_unique(call.call_id) else []
    asked = [f"asks for {call_id}" for call_id, _ in call.issued[:1] if _is_unique(call_id)]
    return [*filter(_is_unique, (call.response_id, call.request_id)), *asked]


def _is_unique(name: str) -> bool:
    return bool(_RANDOM.search(name)) and not name.startswith("functions.")


def call_ids(call: Call) -> list[str]:
    """Its ids from the provider, and then those that its log gives it in every copy."""
    found = provider_ids(call)
    if is_logged(call):
        billed = isinstance(call, ToolCall) or call.input_tokens
        if billed and len(call.id) > 12 and not _POSITION.fullmatch(call.id) and call.id not in found:
            found.append(call.id)
        if call.run_so_far and not call.run:  # the opening alone tells the run, and the position the call
            found.append(f"{call.run_so_far}/{call.id}")
    return found


def usage_key(call: Call) -> str:
    if isinstance(call, ToolCall) or not call.input_tokens:
        return ""
    return f"usage:{call.input_tokens}:{call.cache_read_tokens or 0}:{call.output_tokens}"


class Billed(NamedTuple):
    """A call, with its own input tokens or those of the model call that asked for it."""

    call: Call
    input_tokens: int | None

    def contradicts(self, other: Billed) -> bool:
        """Whether two calls differ in spite of a shared id. Relays and made-up transcripts repeat ids."""
        ours, theirs = self.call, other.call
        if type(ours) is not type(theirs):
            return True
        if isinstance(ours, ToolCall) and not (ours.run and theirs.run):
            return False
        if self.input_tokens and other.input_tokens:
            return self.input_tokens != other.input_tokens
        return result_chars(ours) != result_chars(theirs)


def with_bills(records: Iterable[Record]) -> Iterator[Billed]:
    latest: dict[tuple[str, int], int | None] = {}
    for record in records:
        if isinstance(record, ModelCall):
            latest[record.context, record.run] = record.input_tokens
        if not isinstance(record, TaskEvent):
            yield Billed(record, latest.get((record.context, record.run)))


def result_chars(call: Call) -> int | None:
    return call.result.chars if isinstance(call, ToolCall) and call.result else None


def resemblance(first: Record, second: Record) -> int:
    """How much two reports agree on, to pair off calls that ran at the same time."""
    if isinstance(first, ToolCall) and isinstance(second, ToolCall):
        same_arguments = first.arguments is not None and first.arguments == second.arguments
        return same_arguments + same_result(first, second)
    if isinstance(first, ModelCall) and isinstance(second, ModelCall):
        same_id = "" != first.response_id == second.response_id
        return same_id + (first.issued == second.issued) + (first.context == second.context)
    return 0


def same_result(first: ToolCall, second: ToolCall) -> bool:
    return bool(first.result and second.result and 0 != first.result.digest == second.result.digest)


def content_keys(call: ToolCall | Held) -> list[str]:
    """Names that a call's result and its arguments have in every report from one process."""
    size = call.result if isinstance(call, ToolCall) else call.size
    keys = [f"result:{size.digest}"] if size and size.digest else []
    return [*keys, f"arguments:{call.arguments.digest}"] if call.arguments else keys


def are_other_replies(first: ModelCall, second: ModelCall) -> bool:
    """Whether one provider gave them different ids. A framework's own id for a reply shows nothing."""
    if "litellm" in first.origin + second.origin:  # it makes up ids in OpenAI's form
        return False
    ours, theirs = ({call.response_id, call.request_id} - {""} for call in (first, second))
    return ours.isdisjoint(theirs) and not _kinds(ours).isdisjoint(_kinds(theirs))


def _kinds(ids: set[str]) -> set[str]:
    return {kind for kind in _PROVIDERS_PREFIXES for name in ids if name.startswith(kind)}

"""A provider's usage report, with each provider's cache rule applied.

`genai-prices` has extractors for this, but they must be told the provider and the API, know no framework's
names, and are slow to import into an agent. The tests hold this reader to their answers instead.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, TypedDict, cast

from toolscope.lookup import lookup, lookup_list, lookup_text
from toolscope.measure.contradictions import mended
from toolscope.measure.known import word_set
from toolscope.records import MAX_COUNT, BilledPass


class Counts(TypedDict, total=False):
    """The fields that a `ModelCall` and a `BilledPass` share."""

    input_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    cache_write_1h_tokens: int | None
    output_tokens: int | None


class Usage(Counts, total=False):
    """Fields of a `ModelCall`."""

    model: str
    response_id: str
    service_tier: str
    speed: str
    inference_geo: str
    web_searches: int
    thinking_tokens: int
    mended: str
    passes: tuple[BilledPass, ...]
    unread_usage: tuple[str, ...]
    cleared_results: int
    cleared_tokens: int


_INPUT_DETAILS = ("prompt_tokens_details", "input_tokens_details", "input_token_details")
_TIERS = ("", "flex_", "priority_")
_BY_LIFETIME = """
    cache_creation.ephemeral_{0}_input_tokens input_token_details.ephemeral_{0}_input_tokens
    prompt_tokens_details.cache_creation_token_details.ephemeral_{0}_input_tokens
    cache_write_{0}_tokens ephemeral_{0}_input_tokens cache_details.{0}
"""
# The names of each count. They are in snake case here, whichever way the provider writes them.
_NAMES = {
    "input": {"input_tokens"},
    "whole input": word_set("prompt_tokens prompt_token_count prompt_eval_count total_input_tokens"),
    "hosted tools": word_set("tool_use_prompt_token_count total_tool_use_tokens"),
    "read": word_set("""
        cache_read_input_tokens cache_read_tokens cached_content_token_count total_cached_tokens
        prompt_cache_hit_tokens cached_input_tokens cached_tokens num_cached_tokens
        input_token_details.cache_read_tokens cached_prompt_text_tokens
    """)
    | {f"{details}.cached_tokens" for details in _INPUT_DETAILS}
    | {f"input_token_details.{tier}cache_read" for tier in _TIERS},
    "write": word_set("cache_creation_input_tokens cache_write_input_tokens cache_write_tokens")
    | {f"{details}.cache_{verb}_tokens" for details in _INPUT_DETAILS for verb in ("write", "creation")}
    | {f"input_token_details.{tier}cache_creation" for tier in _TIERS},
    "write 5m": word_set(_BY_LIFETIME.format("5m")),
    "write 1h": word_set(_BY_LIFETIME.format("1h")),
    "output": word_set(
        "completion_tokens output_tokens candidates_token_count eval_count total_output_tokens"
    ),
    # Thinking that is apart from the output, that may be, and that is in it.
    "thoughts": word_set("thoughts_token_count total_thought_tokens"),
    "reasoning": word_set("completion_tokens_details.reasoning_tokens reasoning_tokens"),
    "thinking": word_set("""
        output_tokens_details.reasoning_tokens output_tokens_details.thinking_tokens
        output_token_details.reasoning reasoning_output_tokens details.reasoning_tokens
    """),
    "searches": word_set("server_tool_use.web_search_requests prompt_tokens_details.web_search_requests"),
}
_MEANINGS = {name: meaning for meaning, names in _NAMES.items() for name in names}
# Anthropic and Bedrock leave these out of `input_tokens`.
_OUTSIDE_INPUT = ("cache_read_input_tokens", "cache_creation_input_tokens", "cache_write_input_tokens")
# Totals, shares of a count that is read, and numbers that are no tokens: none changes what is billed for them.
_ADDS_NOTHING = re.compile(
    r"total_token|^total$|cost|price|time|duration|latency|_ms$|per_sec|^requests$|^details\.|^cache_miss"
    r"|^(completion|output)_tokens?_details\.|reasoning|text_tokens$|image|video|no_cache|cache_miss_tokens$"
    r"|^input_token_details\.(flex|priority)$|_input_token_count$|^created"
)
_CAPITAL = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_NAME = re.compile(r"[a-z][a-z0-9_.]{0,79}")
_MAX_UNREAD = 8
_ORDINARY_TIERS = ("", "default", "standard", "auto", "on_demand", "unspecified", "traffic_type_unspecified")
_UNNAMED_ADVISOR = "unnamed advisor"  # it has no price, which the report then says
_OWN_PASSES = ("message", "fallback_message")


def as_count(value: Any) -> int | None:
    """A token count from a number or its text; anything else is unknown."""
    if isinstance(value, bool) or value is None:
        return None
    try:
        count = int(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return count if 0 <= count <= MAX_COUNT else None


def read_usage(response: Any) -> Usage:
    """Read a response, or its bare usage, from any provider, LiteLLM, LangChain or pydantic-ai.

    The model, the id and the five counts are always there. The other fields are there when they say something.
    """
    stated = lookup(response, "usage", "usage_metadata", "usageMetadata", "metadata.usage")
    report = response if stated is None else stated
    numbers = _numbers(report)
    found = _by_meaning(numbers)
    # LangChain keeps the provider's own report beside its translation.
    metadata = lookup(response, "response_metadata")
    original = lookup(metadata, "usage")
    counts = _counts(numbers)
    if iterations := lookup_list(report, "iterations") or lookup_list(original, "iterations"):
        counts, passes = _split(counts, iterations)
    else:
        counts, passes = _split_totals(counts, numbers)
    usage = cast(Usage, counts)
    model = lookup_text(response, "model", "model_version", "modelVersion", "model_name")
    usage["model"] = model or lookup_text(metadata, "model_name")
    usage["response_id"] = lookup_text(response, "id", "response_id", "responseId")
    if passes:
        usage["passes"] = passes
    if tier := _service_tier(response, report, metadata, numbers):
        usage["service_tier"] = tier
    if (lookup(report, "speed") or lookup(original, "speed")) == "fast":
        usage["speed"] = "fast"
    if (lookup(report, "inference_geo") or lookup(original, "inference_geo")) == "us":
        usage["inference_geo"] = "us"
    if thinking := max(found.get("thoughts", 0), found.get("reasoning", 0), found.get("thinking", 0)):
        usage["thinking_tokens"] = thinking
    if searches := found.get("searches") or _searches_in(response, original):
        usage["web_searches"] = searches
    if (stated is not None or counts["input_tokens"]) and (unread := _unread(numbers)):
        usage["unread_usage"] = unread
    holder = lookup(response, "context_management") or lookup(metadata, "context_management")
    if edits := lookup_list(holder, "applied_edits"):
        usage["cleared_results"] = _sum(*(as_count(lookup(edit, "cleared_tool_uses")) for edit in edits))
        usage["cleared_tokens"] = _sum(*(as_count(lookup(edit, "cleared_input_tokens")) for edit in edits))
    return mended(usage, numbers.get("total_tokens", numbers.get("total_token_count")))


def _numbers(report: Any, prefix: str = "") -> dict[str, int]:
    """Every count in a usage report, under its dotted name."""
    numbers = {}
    for key, value in _fields(report).items():
        if value is None or not isinstance(key, str) or key.startswith("_"):
            continue
        name = prefix + (key if key.islower() else _CAPITAL.sub("_", key).lower())
        if isinstance(value, (int, float)) or (isinstance(value, str) and name in _MEANINGS):
            if (count := as_count(value)) is not None:
                numbers[name] = count
        elif name == "cache_details":  # Bedrock lists its writes by lifetime
            for entry in value if isinstance(value, list) else ():
                numbers[f"{name}.{lookup_text(entry, 'ttl')}"] = as_count(lookup(entry, "inputTokens")) or 0
        elif name.count(".") < 2 and not isinstance(value, (str, list)):
            numbers |= _numbers(value, f"{name}.")
    return numbers


def _fields(holder: Any) -> Mapping[Any, Any]:
    if isinstance(holder, (dict, Mapping)):
        return holder
    if hasattr(holder, "__dict__"):
        # pydantic keeps apart the fields that a client's version does not declare.
        return {**vars(holder), **(getattr(holder, "__pydantic_extra__", None) or {})}
    names = getattr(holder, "_fields", None) or getattr(holder, "__slots__", ())
    return {name: getattr(holder, name, None) for name in names}


def _by_meaning(numbers: Mapping[str, int]) -> dict[str, int]:
    found: dict[str, int] = {}
    for name, count in numbers.items():
        # A gateway may write 0 under one name, and the count under another.
        if (meaning := _MEANINGS.get(name)) and count >= found.get(meaning, 0):
            found[meaning] = count
    return found


def _counts(numbers: Mapping[str, int]) -> Counts:
    found = _by_meaning(numbers)
    write, long_write = found.get("write"), found.get("write 1h")
    if by_lifetime := _sum(found.get("write 5m"), long_write):
        write = max(write or 0, by_lifetime)
    if (prompt := found.get("whole input")) is not None:
        prompt = _sum(prompt, found.get("hosted tools"))
    elif (prompt := found.get("input")) is not None and "cached_input_tokens" not in numbers:
        prompt = _sum(prompt, *map(numbers.get, _OUTSIDE_INPUT))  # Codex, known by that name, has them inside
    output, reasoning = found.get("output"), found.get("reasoning")
    if thoughts := found.get("thoughts"):
        output = _sum(output, thoughts)
    elif reasoning and numbers.get("total_tokens") == _sum(prompt, output, reasoning):
        output = _sum(output, reasoning)  # xAI leaves it out of the output, as its total shows
    return Counts(
        input_tokens=prompt or None,  # no request is empty: clients write 0 when the provider said nothing
        cache_read_tokens=found.get("read"),
        cache_write_tokens=write,
        cache_write_1h_tokens=long_write or None,
        output_tokens=output,
    )


def _split(counts: Counts, iterations: list[Any]) -> tuple[Counts, tuple[BilledPass, ...]]:
    """The call's own counts, and the other passes that Anthropic bills with it.

    Its top level sums the model's passes and omits the rest. Only the last pass gives the context's size.
    """
    listed = [(entry, _counts(_numbers(entry))) for entry in iterations]
    listed = [(entry, found) for entry, found in listed if found["input_tokens"]]
    own = [index for index, (entry, _) in enumerate(listed) if lookup_text(entry, "type") in _OWN_PASSES]
    if own:
        last = listed.pop(own[-1])[1]
        counts = last if listed or not counts["input_tokens"] else counts
    elif listed and not counts["input_tokens"]:  # the call did nothing but compact
        counts = listed.pop()[1]
    return counts, tuple(
        BilledPass(lookup_text(entry, "type").removesuffix("_message"), lookup_text(entry, "model"), **found)
        for entry, found in listed
    )


def _split_totals(whole: Counts, numbers: Mapping[str, int]) -> tuple[Counts, tuple[BilledPass, ...]]:
    """pydantic-ai keeps only a total for each kind of pass, and adds compaction to the call's own counts."""
    counts: dict[str, Any] = dict(whole)
    passes = []
    for kind, model in (("compaction", ""), ("advisor", _UNNAMED_ADVISOR)):
        if f"details.{kind}_iterations" not in numbers:
            continue
        found = _counts({name.partition(f"details.{kind}_")[2]: count for name, count in numbers.items()})
        if kind == "compaction":
            if (found["input_tokens"] or 0) >= (counts["input_tokens"] or 0):
                continue  # the call did nothing else
            counts = {
                name: count and max(0, count - (lookup(found, name) or 0)) for name, count in counts.items()
            }
        passes.append(BilledPass(kind, model, **found))
    return cast(Counts, counts), tuple(passes)


def _service_tier(response: Any, report: Any, metadata: Any, numbers: Mapping[str, int]) -> str:
    tier = (
        lookup_text(report, "service_tier", "serviceTier", "traffic_type", "trafficType")
        or lookup_text(response, "service_tier", "serviceTier.type", "provider_details.service_tier")
        or lookup_text(metadata, "service_tier", "usage.service_tier")
    )
    in_names = (name for name in ("flex", "priority") if f"input_token_details.{name}" in numbers)
    tier = tier.lower().removeprefix("on_demand_") or next(in_names, "")
    return tier if tier not in _ORDINARY_TIERS and _NAME.fullmatch(tier) else ""


def is_billed_search(item: Any) -> bool:
    """Of one of OpenAI's output items. Opening a page, or looking for text in one, has no fee."""
    return lookup(item, "type") == "web_search_call" and lookup(item, "action.type") in (None, "search")


def _searches_in(response: Any, original: Any) -> int:
    stated = as_count(lookup(original, "server_tool_use.web_search_requests"))
    return stated or sum(map(is_billed_search, lookup_list(response, "output")))


def _unread(numbers: Mapping[str, int]) -> tuple[str, ...]:
    names = [name for name in numbers if name not in _MEANINGS and numbers[name] and _may_be_billed(name)]
    return tuple(sorted(names)[:_MAX_UNREAD])


def _may_be_billed(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and not _ADDS_NOTHING.search(name)


def _sum(*counts: int | None) -> int:
    return min(MAX_COUNT, sum(filter(None, counts)))

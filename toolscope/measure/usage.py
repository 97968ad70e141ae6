"""A provider's usage report, with each provider's cache rule applied.

`genai-prices` has extractors for this, but they must be told the provider and the API, know no framework's
names, and are slow to import into an agent. The tests hold this reader to their answers instead.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict, cast

from toolscope.lookup import lookup, lookup_list, lookup_text
from toolscope.measure.contradictions import mended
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


# Names are in snake case here, whichever way the provider writes them.
_WHOLE_INPUT = ("prompt_tokens", "prompt_token_count", "prompt_eval_count", "total_input_tokens")
_HOSTED_TOOL_INPUT = ("tool_use_prompt_token_count", "total_tool_use_tokens")
_INPUT_DETAILS = ("prompt_tokens_details", "input_tokens_details", "input_token_details")
_READ = (
    *("cache_read_input_tokens", "cache_read_tokens", "cached_content_token_count", "total_cached_tokens"),
    *("prompt_cache_hit_tokens", "cached_input_tokens", "cached_tokens", "num_cached_tokens"),
    *(f"{details}.cached_tokens" for details in _INPUT_DETAILS),
    *(f"input_token_details.{tier}cache_read" for tier in ("", "flex_", "priority_")),
    *("input_token_details.cache_read_tokens", "cached_prompt_text_tokens"),
)
_WRITE = (
    *("cache_creation_input_tokens", "cache_write_input_tokens", "cache_write_tokens"),
    *(f"{details}.cache_{verb}_tokens" for details in _INPUT_DETAILS for verb in ("write", "creation")),
    *(f"input_token_details.{tier}cache_creation" for tier in ("", "flex_", "priority_")),
)
_BY_LIFETIME = (
    "cache_creation.ephemeral_{}_input_tokens",
    "input_token_details.ephemeral_{}_input_tokens",
    "prompt_tokens_details.cache_creation_token_details.ephemeral_{}_input_tokens",
    "cache_write_{}_tokens",
    "ephemeral_{}_input_tokens",
    "cache_details.{}",
)
_WRITE_5M, _WRITE_1H = (tuple(name.format(ttl) for name in _BY_LIFETIME) for ttl in ("5m", "1h"))
_OUTPUT = (
    "completion_tokens",
    "output_tokens",
    "candidates_token_count",
    "eval_count",
    "total_output_tokens",
)
_THOUGHTS = ("thoughts_token_count", "total_thought_tokens")
_REASONING = ("completion_tokens_details.reasoning_tokens", "reasoning_tokens")
_THINKING = (
    *_THOUGHTS,
    *_REASONING,
    *("output_tokens_details.reasoning_tokens", "output_tokens_details.thinking_tokens"),
    *("output_token_details.reasoning", "reasoning_output_tokens", "details.reasoning_tokens"),
)
_SEARCHES = ("server_tool_use.web_search_requests", "prompt_tokens_details.web_search_requests")
_KNOWN = frozenset(
    {"input_tokens", *_WHOLE_INPUT, *_HOSTED_TOOL_INPUT, *_READ, *_WRITE, *_WRITE_5M, *_WRITE_1H}
    | {*_OUTPUT, *_THOUGHTS, *_SEARCHES}
)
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
    numbers = dict(_numbers(report))
    iterations = lookup_list(report, "iterations") or lookup_list(
        response, "response_metadata.usage.iterations"
    )
    counts, passes = _split(_counts(numbers), iterations) if iterations else _split_totals(numbers)
    model = lookup_text(response, "model", "model_version", "modelVersion", "model_name")
    usage = Usage(
        model=model or lookup_text(response, "response_metadata.model_name"),
        response_id=lookup_text(response, "id", "response_id", "responseId"),
    )
    cast(Counts, usage).update(counts)
    if passes:
        usage["passes"] = passes
    if tier := _service_tier(response, report, numbers):
        usage["service_tier"] = tier
    if (
        speed := lookup_text(report, "speed") or lookup_text(response, "response_metadata.usage.speed")
    ) == "fast":
        usage["speed"] = speed
    if (
        lookup_text(report, "inference_geo") or lookup_text(response, "response_metadata.usage.inference_geo")
    ) == "us":
        usage["inference_geo"] = "us"
    if thinking := max(numbers.get(name, 0) for name in _THINKING):
        usage["thinking_tokens"] = thinking
    if searches := max(numbers.get(name, 0) for name in _SEARCHES) or _searches_in(response):
        usage["web_searches"] = searches
    if (stated is not None or counts["input_tokens"]) and (unread := _unread(numbers)):
        usage["unread_usage"] = unread
    holder = lookup(response, "context_management", "response_metadata.context_management")
    if edits := lookup_list(holder, "applied_edits"):
        usage["cleared_results"] = _sum(*(as_count(lookup(edit, "cleared_tool_uses")) for edit in edits))
        usage["cleared_tokens"] = _sum(*(as_count(lookup(edit, "cleared_input_tokens")) for edit in edits))
    return mended(usage, numbers.get("total_tokens", numbers.get("total_token_count")))


def _numbers(report: Any, prefix: str = "") -> Iterator[tuple[str, int]]:
    """Every count in a usage report, under its dotted name."""
    for key, value in _fields(report).items():
        if value is None or not isinstance(key, str) or key.startswith("_"):
            continue
        name = prefix + (key if key.islower() else _CAPITAL.sub("_", key).lower())
        if name == "cache_details":  # Bedrock lists its writes by lifetime
            for entry in value if isinstance(value, list) else ():
                yield f"{name}.{lookup_text(entry, 'ttl')}", as_count(lookup(entry, "inputTokens")) or 0
        elif isinstance(value, (int, float)) or (isinstance(value, str) and name in _KNOWN):
            if (count := as_count(value)) is not None:
                yield name, count
        elif name.count(".") < 2 and not isinstance(value, (str, list)):
            yield from _numbers(value, f"{name}.")


def _fields(holder: Any) -> Mapping[Any, Any]:
    if isinstance(holder, Mapping):
        return holder
    if hasattr(holder, "__dict__"):
        # pydantic keeps apart the fields that a client's version does not declare.
        return {**vars(holder), **(getattr(holder, "__pydantic_extra__", None) or {})}
    names = getattr(holder, "_fields", None) or getattr(holder, "__slots__", ())
    return {name: getattr(holder, name, None) for name in names}


def _counts(numbers: Mapping[str, int]) -> Counts:
    def number(names: tuple[str, ...]) -> int | None:
        # A gateway may write 0 under one name, and the count under another.
        return max((numbers[name] for name in names if name in numbers), default=None)

    read, write, long_write = number(_READ), number(_WRITE), number(_WRITE_1H)
    if by_lifetime := _sum(number(_WRITE_5M), long_write):
        write = max(write or 0, by_lifetime)
    if (prompt := number(_WHOLE_INPUT)) is not None:
        prompt = _sum(prompt, number(_HOSTED_TOOL_INPUT))
    elif (prompt := numbers.get("input_tokens")) is not None and "cached_input_tokens" not in numbers:
        # Anthropic and Bedrock leave the cache out of the input. Codex, known by the name above, does not.
        outside = ("cache_read_input_tokens", "cache_creation_input_tokens", "cache_write_input_tokens")
        prompt = _sum(prompt, *map(numbers.get, outside))
    output, reasoning = number(_OUTPUT), number(_REASONING)
    if thoughts := number(_THOUGHTS):
        output = _sum(output, thoughts)
    elif reasoning and numbers.get("total_tokens") == _sum(prompt, output, reasoning):
        output = _sum(output, reasoning)  # xAI leaves it out of the output, as its total shows
    return Counts(
        input_tokens=prompt or None,  # no request is empty: clients write 0 when the provider said nothing
        cache_read_tokens=read,
        cache_write_tokens=write,
        cache_write_1h_tokens=long_write or None,
        output_tokens=output,
    )


def _split(counts: Counts, iterations: list[Any]) -> tuple[Counts, tuple[BilledPass, ...]]:
    """The call's own counts, and the other passes that Anthropic bills with it.

    Its top level sums the model's passes and omits the rest. Only the last pass gives the context's size.
    """
    listed = [(entry, _counts(dict(_numbers(entry)))) for entry in iterations]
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


def _split_totals(numbers: Mapping[str, int]) -> tuple[Counts, tuple[BilledPass, ...]]:
    """pydantic-ai keeps only a total for each kind of pass, and adds compaction to the call's own counts."""
    counts: dict[str, Any] = dict(_counts(numbers))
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


def _service_tier(response: Any, report: Any, numbers: Mapping[str, int]) -> str:
    tier = lookup_text(report, "service_tier", "serviceTier", "traffic_type", "trafficType") or lookup_text(
        response,
        *("service_tier", "serviceTier.type", "provider_details.service_tier"),
        *("response_metadata.service_tier", "response_metadata.usage.service_tier"),
    )
    in_names = (name for name in ("flex", "priority") if f"input_token_details.{name}" in numbers)
    tier = tier.lower().removeprefix("on_demand_") or next(in_names, "")
    return tier if tier not in _ORDINARY_TIERS and _NAME.fullmatch(tier) else ""


def is_billed_search(item: Any) -> bool:
    """Of one of OpenAI's output items. Opening a page, or looking for text in one, has no fee."""
    return lookup(item, "type") == "web_search_call" and lookup(item, "action.type") in (None, "search")


def _searches_in(response: Any) -> int:
    stated = as_count(lookup(response, "response_metadata.usage.server_tool_use.web_search_requests"))
    return stated or sum(map(is_billed_search, lookup_list(response, "output")))


def _unread(numbers: Mapping[str, int]) -> tuple[str, ...]:
    names = (name for name, count in numbers.items() if count and name not in _KNOWN)
    unread = (name for name in names if _NAME.fullmatch(name) and not _ADDS_NOTHING.search(name))
    return tuple(sorted(unread)[:_MAX_UNREAD])


def _sum(*counts: int | None) -> int:
    return min(MAX_COUNT, sum(count or 0 for count in counts))

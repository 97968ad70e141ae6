"""Adds what a source's own total has beyond the calls that it reports, as calls that are marked as inferred."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from toolscope.analysis.cost.charges import billed_passes
from toolscope.records import BilledPass, Call, ModelCall, Record, TaskEvent

_INPUT = ("fresh", "cache_read", "cache_write_5m", "cache_write_1h")
# What a harness adds to the conversation when it asks for a summary, at most.
_SUMMARY_PROMPT_TOKENS = 2500
# A reply has its thinking and notes besides the summary that is kept.
_MOST_OUTPUT_PER_SUMMARY_TOKEN = 4
# A total may name a model with its gateway, its snapshot or its window, where a reply does not.
_AROUND_NAME = re.compile(r"^.*/|^(?:[a-z-]+\.)+(?=[a-z])|[-@]\d{8}.*|-\d{4}-\d\d-\d\d$|\[\w+\]$")

Counts = Counter[str]


class _Compaction(NamedTuple):
    """One whose summary no reported call wrote."""

    calls: list[Call]  # of its context
    before: ModelCall
    after: ModelCall
    tokens: int  # about how long the conversation was


def with_inherited_totals(records: list[Record]) -> list[Record]:
    """A fork's total goes on from the one that its parent stated after the last call that the fork copied."""
    stated = [record for record in records if isinstance(record, TaskEvent) and record.totals_after]
    parents = {
        (event.variant, event.totals_after): event.totals
        for event in sorted(stated, key=lambda event: _tokens(event.totals))
        if event.totals_after != event.forked_after
    }

    def completed(record: Record) -> Record:
        if isinstance(record, TaskEvent) and (totals := parents.get((record.variant, record.forked_after))):
            return replace(record, inherited=totals)
        return record

    return list(map(completed, records)) if parents else records


def with_inferred_calls(contexts: dict[str, list[Call]], records: Sequence[Record]) -> dict[str, list[Call]]:
    """A total only grows, so the largest is the latest. One that is below the known calls takes nothing away."""
    stated = [record for record in records if isinstance(record, TaskEvent) and record.totals]
    calls = [call for context in contexts.values() for call in context if isinstance(call, ModelCall)]
    # While no parent has taken the calls that a fork copied, all of the fork's total counts here.
    own_ids = {"", *(call.id for call in calls)} if stated else ()
    starts = [event.inherited for event in stated if event.inherited or event.forked_after in own_ids]
    if not starts:
        return contexts
    event = max(stated, key=lambda event: (_tokens(event.totals), event.id))
    # A sub-agent may outlast its caller's last row, so the total covers all up to the caller's next call.
    later = (call for call in calls if call.context == event.context and call.started_at > event.started_at)
    until = min((call.started_at for call in later), default=None)
    covered = [call for call in calls if until is None or call.started_at < until]
    # A call with no input has no price. Its output goes with its input, into what the total adds.
    unpriced = {id(call): call for call in covered if call.input_tokens is None and call.output_tokens}
    covered = [call for call in covered if id(call) not in unpriced]
    contexts = {
        name: [
            replace(unpriced[id(call)], output_tokens=None) if id(call) in unpriced else call for call in own
        ]
        for name, own in contexts.items()
    }
    compactions = [
        found
        for found in unbilled_compactions(contexts.values())
        if until is None or found.before.started_at < until
    ]

    unlogged: dict[str, list[Call]] = {}
    for model, missing in _missing(event.totals, min(starts, key=_tokens), covered).items():
        own = [found for found in compactions if _name(found.before.model) == _name(model)]
        _add_summary_calls(own, missing)
        if missing.total():
            like = next((call for call in calls if _name(call.model) == _name(model)), None)
            blank = ModelCall(id="", task_id=event.task_id, variant=event.variant, model=model)
            call = _inferred(like or blank, f"{event.id}/{model}", event.started_at, missing)
            unlogged[f"unlogged calls of {model}" if model else "unlogged calls"] = [call]
    return contexts | unlogged


def unbilled_compactions(contexts: Collection[list[Call]]) -> Iterator[_Compaction]:
    """Those of Claude Code, which logs no row for the request. Some releases log it as a sub-agent's."""
    elsewhere = 0
    for calls in contexts:
        models = [call for call in calls if isinstance(call, ModelCall)]
        if all(call.writes_summary for call in models):
            elsewhere += len(models)
    for calls in contexts:
        before: ModelCall | None = None
        returned = 0
        for call in calls:
            if not isinstance(call, ModelCall):
                size = call.delivered or call.result
                returned += (size and size.tokens) or 0
                continue
            if before and call.compaction != "none" and call.service == "claude-code":
                if elsewhere and not before.writes_summary:
                    elsewhere -= 1
                elif not before.writes_summary:
                    # The results that a compaction keeps are left out of the request for the summary.
                    tokens = (before.input_tokens or 0) + (before.output_tokens or 0)
                    yield _Compaction(calls, before, call, tokens + (0 if call.held else returned))
            before, returned = call, 0


def _missing(
    totals: Sequence[BilledPass], inherited: Sequence[BilledPass], calls: Sequence[ModelCall]
) -> dict[str, Counts]:
    """By model. Calls of a model that no total names count against the others, since a gateway may rename it."""
    stated: dict[str, Counts] = defaultdict(Counter)
    spelling = {}
    for total in totals:
        stated[_name(total.model)].update(_counts(total))
        spelling[_name(total.model)] = re.sub(r"\[\w+\]$", "", total.model)
    known: dict[str, Counts] = defaultdict(Counter)
    passes = (billed for call in calls for billed in billed_passes(call))
    accounted: list[BilledPass | ModelCall] = [*inherited, *calls, *passes]
    for billed in accounted:
        name = _name(billed.model)
        known[name if name in stated else "other models"].update(_counts(billed))
    missing, strays = {}, known["other models"]
    for name, counts in sorted(stated.items(), key=lambda entry: -entry[1].total()):
        gap = _beyond(counts, known[name])
        missing[spelling[name]], strays = _beyond(gap, strays), _beyond(strays, gap)
    return missing


def _beyond(counts: Counts, known: Counts) -> Counts:
    """What `counts` has more of. Input that the two only class differently is not missing."""
    more = counts - known
    surplus = sum((known - counts)[kind] for kind in _INPUT)
    for kind in sorted(_INPUT, key=lambda kind: not kind.startswith("cache_write")):
        taken = min(surplus, more[kind])
        more[kind] -= taken
        surplus -= taken
    return +more


def _add_summary_calls(compactions: Sequence[_Compaction], missing: Counts) -> None:
    """Take from `missing` a call for each compaction that it has room for."""
    left, chosen = _input(missing), []
    for compaction in compactions:
        if 0 < compaction.tokens / 2 <= left:
            chosen.append(compaction)
            left -= compaction.tokens
    if not chosen:
        return
    # Input that the summaries cannot account for is other calls', and so is the output beyond their own.
    all_theirs = left <= _SUMMARY_PROMPT_TOKENS * len(chosen) + 0.1 * _input(missing)
    prompt = left / len(chosen) if all_theirs else _SUMMARY_PROMPT_TOKENS / 2
    for number, compaction in enumerate(chosen):
        calls, before, after, tokens = compaction
        is_last = all_theirs and number == len(chosen) - 1
        share = 1 if is_last else min(1, max(1, tokens + prompt) / (_input(missing) or 1))
        counts = Counter({kind: round(missing[kind] * share) for kind in _INPUT})
        summary = sum(piece.tokens for piece in after.pieces if piece.part == "summaries")
        most = summary * (_MOST_OUTPUT_PER_SUMMARY_TOKEN if all_theirs else 1) or missing["output"]
        counts["output"] = min(most, missing["output"] // (len(chosen) - number))
        missing.subtract(counts)
        position = calls.index(before) + 1 if after.held else calls.index(after)
        call = _inferred(before, f"{after.id}/summary", calls[position - 1].started_at + 1, counts)
        calls.insert(position, replace(call, writes_summary=True, pieces=before.pieces))


def _inferred(like: ModelCall, name: str, started_at: int, counts: Counts) -> ModelCall:
    return ModelCall(
        id=name,
        task_id=like.task_id,
        variant=like.variant,
        started_at=started_at,
        model=like.model,
        provider=like.provider,
        service_tier=like.service_tier,
        speed=like.speed,
        inference_geo=like.inference_geo,
        input_tokens=_input(counts),
        cache_read_tokens=counts["cache_read"],
        cache_write_tokens=counts["cache_write_5m"] + counts["cache_write_1h"],
        cache_write_1h_tokens=counts["cache_write_1h"] or None,
        output_tokens=counts["output"],
        web_searches=counts["web_searches"],
        inferred=True,
    )


def _counts(usage: BilledPass | ModelCall) -> Counts:
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    for_an_hour = min(written, usage.cache_write_1h_tokens or 0)
    return Counter(
        fresh=max(0, (usage.input_tokens or 0) - read - written),
        cache_read=read,
        cache_write_5m=written - for_an_hour,
        cache_write_1h=for_an_hour,
        output=usage.output_tokens or 0,
        web_searches=usage.web_searches,
    )


def _tokens(totals: Sequence[BilledPass]) -> int:
    return sum(_counts(total).total() for total in totals)


def _input(counts: Counts) -> int:
    return sum(counts[kind] for kind in _INPUT)


def _name(model: str) -> str:
    return _AROUND_NAME.sub("", model.lower())

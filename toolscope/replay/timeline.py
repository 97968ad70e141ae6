"""Lays out a task's recorded calls for the engine. This is done once, however many policies are tried."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from statistics import linear_regression, median
from typing import Any

from toolscope.analysis.cost.cache import Miss, find_misses, states_cache, uses_cache
from toolscope.analysis.cost.rates import Rates, Tokens, rates_for
from toolscope.analysis.cost.terms import HOUR_NS, CacheTerms, cache_terms
from toolscope.analysis.detect.loops import Loop
from toolscope.analysis.tables.stacks import stack_of
from toolscope.analysis.task import Analysis
from toolscope.analysis.tokens.carried import Ledger
from toolscope.analysis.tokens.holding import FRAMING_TOKENS
from toolscope.analysis.tokens.results import Context, Result, Stay
from toolscope.analysis.tokens.split import Stretch
from toolscope.records import ModelCall
from toolscope.replay.harnesses import Harness, harness_of
from toolscope.replay.policy import Form, WhatIf
from toolscope.settings import Price

# Providers that cache by themselves round a read down to a block: 128 tokens at OpenAI, 64 at DeepSeek.
_BLOCK_TOKENS = 128
_LEAST_SIZES = 5
# A compaction at this share of a context's largest input, or more, is taken for the harness's own.
_AUTOMATIC_SHARE = 0.8
_MOST_FRAMING_TOKENS = 30


@dataclass(slots=True)
class ModelStep:
    """One model call whose usage is known. Its counts are the recorded ones."""

    call: ModelCall
    turn: int
    input: int
    read: int
    written: int
    states_cache: bool
    hour_share: float  # of the writes, at the one-hour rate
    rates: Rates | None
    terms: CacheTerms
    tiered: bool  # a call of another size may have other rates
    weight: float  # below 1 when its results add up to more than the provider's count
    results: int = 0  # how many of the timeline's results have been sent by now
    # What the agent itself took out before this call: in all, so far, and (result, tokens left of it).
    cleared: float = 0
    cleared_so_far: float = 0
    resized: list[tuple[int, float]] = field(default_factory=list)
    # What decides whether another cache would have served it.
    pause: int = 0  # nanoseconds since the previous call
    lifetime: int = 0  # of what the previous call left in the cache
    unchanged: int = 0  # the tokens at its start that the previous call sent too
    rounding: int = 0  # the end of those that it did not read only because they filled no whole block
    could_hit: bool = False  # it read less than that only because they were not cached, or had expired
    miss: Miss | None = None
    ended_by: WhatIf | None = None  # the change that would have spared it, where a loop wasted it


@dataclass(frozen=True)
class Setup:
    """What is the same in all the timelines of one context."""

    context: Context
    prices: Mapping[str, Price]
    harness: Harness
    is_main: bool  # it is no sub-agent's
    scale: float  # the provider's tokens for each of ours
    opening: int
    ledger: Ledger
    first_turn: int  # of the first call whose usage is known
    main_tools: tuple[str, ...]  # those that the task's main conversation is sent
    skills: Mapping[str, int]  # the size of each one's line in the listing
    shared: int  # what the context's first call read, which other conversations keep in the cache
    cached: bool
    reports_writes: bool
    framing: float  # the part of each result's size that is the provider's markup, which masking leaves

    @cached_property
    def opening_stretches(self) -> list[Stretch]:
        """Splitting the input into its parts is slow, and few policies need it."""
        return [stretch for stretch in self.ledger.split.stretches if stretch.opening]

    @cached_property
    def system_end(self) -> int:
        """Where the tools' definitions and the system prompt end."""
        parts, usual = {"definitions", "system"}, self.harness.compaction.cached_tokens
        front = [one for one in self.opening_stretches if one.part in parts and one.start <= self.first_turn]
        if usual is None or {one.part for one in front} == parts:
            return min(self.opening, round(sum(one.tokens for one in front)))
        # What a conversation's first call finds in the cache is the part that all conversations share.
        return self.shared if 0 < self.shared < self.opening else min(self.opening, usual)


@dataclass(slots=True)
class Timeline:
    """The calls of one context from its start, or a compaction that really happened, to the next one."""

    setup: Setup
    summary: int = 0  # what the compaction that began it left beyond the opening and new results
    # Where the harness made that compaction by itself: the input that was due, and the newest turn's part of it.
    compacted_at: int = 0
    last_turn: int = 0
    steps: list[ModelStep] = field(default_factory=list)
    # For each result, in order. `starts` is its place in the request, plus what had been cleared by then.
    stays: list[Stay] = field(default_factory=list)
    sizes: list[float] = field(default_factory=list)
    starts: list[float] = field(default_factory=list)
    shrunk: dict[Hashable, list[Any]] = field(default_factory=dict)  # kept for `shrunk_results`


def lay_out(analysis: Analysis, prices: Mapping[str, Price]) -> list[Timeline]:
    harness = harness_of(stack_of(analysis.records))
    timelines: list[Timeline] = []
    for context in analysis.contexts:
        ledger = analysis.ledgers[context]
        wasted = {turn: ending_of(loop) for loop in analysis.loops[context] for turn in loop.wasted_turns}
        steps = [
            _step(call, turn, ledger.weights[turn], prices, wasted.get(turn))
            for turn, call in enumerate(context.model_calls)
            # An inferred call that writes no summary stands for calls of which only the total is known.
            if call.input_tokens is not None and (call.writes_summary or not call.inferred)
        ]
        if steps:
            timelines += _timelines(_setup(analysis, context, steps, harness, prices), steps)
    return timelines


def ending_of(loop: Loop) -> WhatIf:
    form: Form = "no_silent_cuts" if loop.cause == "silent_truncation" else "no_loops"
    return WhatIf(loop.culprit.call.tool, form=form)


def _setup(
    analysis: Analysis,
    context: Context,
    steps: list[ModelStep],
    harness: Harness,
    prices: Mapping[str, Price],
) -> Setup:
    first, ledger = steps[0], analysis.ledgers[context]
    held = sum(ledger.tokens(stay) for stay in context.stays if stay.start <= first.turn < stay.end)
    opening = max(0, round(first.input - held))
    main = next((one.model_calls[:1] for one in analysis.contexts if one.name == "main"), [])
    listed = (entry for call in context.model_calls for entry in call.listed)
    return Setup(
        context=context,
        prices=prices,
        harness=harness,
        is_main=context.name.startswith("main"),
        scale=analysis.scale,
        opening=opening,
        ledger=ledger,
        first_turn=first.turn,
        main_tools=tuple(tool for call in main for tool, _ in call.definitions),
        skills={name: tokens for listing, name, tokens in listed if listing == "skills"},
        shared=first.read,
        cached=uses_cache(context),
        reports_writes=any(step.written for step in steps),
        framing=_framing(context, ledger),
    )


def _timelines(setup: Setup, steps: list[ModelStep]) -> Iterator[Timeline]:
    context, ledger = setup.context, setup.ledger
    timeline, places = Timeline(setup), dict[Result, int]()
    misses, largest = find_misses(context), max(step.input for step in steps)
    facts = setup.harness.compaction
    previous: ModelStep | None = None
    for step, came, left, compacted in _changes(context, steps):
        kept = {stay.result: stay for stay in came if stay.result in places}
        resized = [stay.result for stay in left if stay.result in places]
        by_harness = facts.masks or (bool(facts.key) and step.call.compaction != "none")
        restarts = compacted and not kept and (by_harness or len(resized) == len(places))
        ended, new = timeline, [stay for stay in came if stay.result not in kept]
        arrived = sum(map(ledger.tokens, new))
        if restarts and timeline.steps:
            yield timeline
            gone = set(resized)
            new[:0] = (timeline.stays[index] for result, index in places.items() if result not in gone)
            timeline, places = Timeline(setup), {}
        else:
            for result in resized:
                tokens = ledger.tokens(kept[result]) if result in kept else 0
                step.resized.append((places[result] if result in kept else places.pop(result), tokens))
        places.update((stay.result, index) for index, stay in enumerate(new, len(timeline.stays)))
        _append(timeline, step, new, [ledger.tokens(stay) for stay in new])
        if timeline is not ended:
            left_over = step.input - setup.opening - sum(timeline.sizes) - facts.added_tokens
            timeline.summary = round(left_over)
            if by_harness:
                _note_trigger(timeline, ended, arrived, largest)
        if previous is not None:
            step.miss = misses.get(step.turn)
            _compare(timeline, previous, step, restarts)
        previous = step
    yield timeline


def _note_trigger(timeline: Timeline, ended: Timeline, arrived: float, largest: int) -> None:
    """`arrived` are the tokens of the results that the first call after the compaction was the first to be sent."""
    facts, final = timeline.setup.harness.compaction, ended.steps[-1]
    last = next((step for step in reversed(ended.steps) if not step.call.writes_summary), final)
    last_turn = round((last.call.output_tokens or 0) + arrived)
    if final is not last and not facts.keeps_last_turn:
        last_turn = max(0, final.input - facts.prompt_tokens - last.input)
    if last.input + last_turn >= _AUTOMATIC_SHARE * largest:
        timeline.compacted_at, timeline.last_turn = last.input + last_turn, last_turn


def _framing(context: Context, ledger: Ledger) -> float:
    """Sizes are fitted to the input's growth. What they gain whatever their length is markup, not text."""
    sizes = [(stay.tokens, ledger.tokens(stay)) for stay in context.stays if stay.tokens]
    gains = [(counted, fitted - counted) for counted, fitted in sizes if fitted > counted]
    if len({counted for counted, _ in gains}) < _LEAST_SIZES:
        return 0.0
    intercept = linear_regression(*zip(*gains, strict=True)).intercept
    return max(0.0, min(intercept, median(gain for _, gain in gains), _MOST_FRAMING_TOKENS))


def _step(
    call: ModelCall, turn: int, weight: float, prices: Mapping[str, Price], ended_by: WhatIf | None
) -> ModelStep:
    tokens, rates, terms = Tokens.of(call), rates_for(call, prices), cache_terms(call.model)
    return ModelStep(
        call=call,
        turn=turn,
        input=call.input_tokens or 0,
        read=round(tokens.cache_read),
        written=round(tokens.cache_write),
        states_cache=states_cache(call),
        hour_share=tokens.cache_write_1h / tokens.cache_write if tokens.cache_write else 0.0,
        rates=rates,
        terms=terms,
        tiered=rates != rates_for(call, prices, 1),
        weight=weight,
        lifetime=terms.lifetime_ns,
        ended_by=ended_by,
    )


def _changes(
    context: Context, steps: list[ModelStep]
) -> Iterator[tuple[ModelStep, list[Stay], list[Stay], bool]]:
    """Each step with the results that came and left since the last one, and whether the history was cut."""
    starting, ending = defaultdict(list), defaultdict(list)
    for stay in context.stays:
        starting[stay.start].append(stay)
        ending[stay.end].append(stay)
    last = -1
    for step in steps:
        turns = range(last + 1, step.turn + 1)
        came = [stay for turn in turns for stay in starting.get(turn, ()) if stay.end > step.turn]
        left = [stay for turn in turns for stay in ending.get(turn, ()) if stay.start <= last]
        yield step, came, left, not context.compactions.isdisjoint(turns)
        last = step.turn


def _append(timeline: Timeline, step: ModelStep, new: list[Stay], sizes: list[float]) -> None:
    """New results stand at the end of the request, before any new text from the user."""
    added = sum(sizes) + FRAMING_TOKENS * len(new) + (step.call.user_tokens or 0)
    if timeline.steps:
        last = timeline.steps[-1]
        if step.resized:
            step.cleared = max(0, last.input + (last.call.output_tokens or 0) + added - step.input)
        step.cleared_so_far = last.cleared_so_far + step.cleared
    place = max(0, step.input - added) + step.cleared_so_far
    for size in sizes:
        timeline.starts.append(max(place, timeline.starts[-1]) if timeline.starts else place)
        place += size + FRAMING_TOKENS
    timeline.stays += new
    timeline.sizes += sizes
    step.results = len(timeline.stays)
    timeline.steps.append(step)


def _compare(timeline: Timeline, previous: ModelStep, step: ModelStep, restarts: bool) -> None:
    before, now = previous.call, step.call
    step.pause = now.started_at - before.started_at if before.started_at else 0
    step.lifetime = previous.lifetime
    if previous.written:
        step.lifetime = HOUR_NS if previous.hour_share else previous.terms.lifetime_ns
    step.unchanged = min(previous.input, step.input)
    if restarts:
        step.unchanged = min(step.unchanged, timeline.setup.opening)
    elif step.resized:
        oldest = timeline.starts[min(index for index, _ in step.resized)] - previous.cleared_so_far
        step.unchanged = min(step.unchanged, max(timeline.setup.opening, round(oldest)))
    if _opens_differently(before, now) or step.unchanged < step.terms.least_tokens:
        step.unchanged = 0
    if step.read and not timeline.setup.reports_writes and 0 < step.unchanged - step.read < _BLOCK_TOKENS:
        step.rounding = step.unchanged - step.read
    was_cached = timeline.setup.cached and previous.states_cache and is_wholly_cached(timeline, previous)
    miss = step.miss.cause if step.miss else None
    expired = miss in ("idle", "compaction") and step.pause > step.lifetime
    step.could_hit = expired or (not was_cached and miss is None)


def is_wholly_cached(timeline: Timeline, step: ModelStep) -> bool:
    """Whether the call left all its input in the cache. A provider that reports no writes caches by itself."""
    if timeline.setup.reports_writes:
        return (
            step.input - step.read - step.written < step.terms.least_tokens and step.read + step.written > 0
        )
    return timeline.setup.cached


def _opens_differently(before: ModelCall, now: ModelCall) -> bool:
    pairs: list[tuple[object, object]] = [(before.model, now.model), (before.definitions, now.definitions)]
    if before.request and now.request:
        pairs += [
            (before.request.opening, now.request.opening),
            (before.request.definitions, now.request.definitions),
        ]
    return any(old and new and old != new for old, new in pairs)

"""Names what each model call's input held besides tool results.

Text that a source shows is counted. What it does not show, such as thinking, is taken from the growth of the
input, and so only as far as the provider's own counts bear it out.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from toolscope.analysis.tokens.compactions import all_summarised, kept_turns, summarised_turns
from toolscope.analysis.tokens.outputs import Output, read_outputs
from toolscope.analysis.tokens.results import NEVER, Context, Stay
from toolscope.analysis.tokens.scale import has_other_tokenizer
from toolscope.records import ModelCall, ToolCall

# An opening that is more than this many times its logged text holds something besides that text.
_MOST_OPENING_SCALE = 1.6
# A reminder whose wording is not logged may be this much larger than what the log has of it.
_WORDING_FACTOR, _WORDING_TOKENS = 1.5, 300
# Growth below this share of a call's thinking is noise, and the thinking was dropped.
_LEAST_KEPT_SHARE = 0.25


class Parts(NamedTuple):
    """One model call's input, in sums of its named parts. They add up to the provider's count."""

    opening: int
    definitions: int
    turns: int
    results: int
    unexplained: int


class Stretch(Struct):
    """Text that the model calls from `start` up to `end` held, by the provider's count."""

    part: str
    name: str
    tokens: float
    start: int
    end: int = NEVER
    opening: bool = False
    estimated: bool = False
    new: bool = True  # the call at `start` is the first that was sent it
    call: ToolCall | None = None  # whose arguments it is


class _Key(Struct, frozen=True, cache_hash=True, gc=False):
    part: str
    name: str = ""
    # "text" was counted, "named" is a piece whose text the source lacks, and "usage" has no piece at all.
    known_by: Literal["text", "named", "usage"] = "text"


_THINKING = _Key("thinking", known_by="usage")
_UNSEEN_REPLIES = _Key("replies", known_by="usage")
_UNSEEN_SUMMARY = _Key("summaries", known_by="usage")
_USER = _Key("user")


class Split:
    """One context's stretches. Where they exceed a call's input, its weights bring them within it."""

    def __init__(self, context: Context, results: Sequence[float], scale: float) -> None:
        """`results` are the tokens of the results in each call, and `scale` the provider's for each of ours."""
        self._context, self._scale, self._opening_scale = context, scale, scale
        self.stretches: list[Stretch] = []
        self.parts: list[Parts | None] = []  # None where usage is missing
        self.opening_weights: list[float] = []
        self.turn_weights: list[float] = []
        self.argument_tokens: list[float] = []
        self.largest: dict[tuple[str, str], float] = defaultdict(float)  # in one request, by part and name

        self._turn = 0
        self._open: dict[_Key, list[Stretch]] = defaultdict(list)
        self._sizes: dict[_Key, float] = defaultdict(float)
        self._counted: dict[_Key, int] = {}  # by our own count, as the last request showed them
        self._opening = self._definitions = self._turns = self._arguments = 0.0
        self._unexplained = self._unchecked_thinking = 0.0
        self._unlogged = _Key("unlogged", known_by="usage")
        self._outputs = read_outputs(context, scale)
        self._summarised = summarised_turns(context)
        self._kept_turns = kept_turns(context)
        self._walk(results)

    def _walk(self, results: Sequence[float]) -> None:
        calls = self._context.model_calls
        arguments = self._argument_changes()
        begun = False
        for turn, call in enumerate(calls):
            self._turn = turn
            self._arguments += arguments[turn]
            in_results = min(call.input_tokens or 0, math.ceil(results[turn]))
            room = None if call.input_tokens is None else call.input_tokens - in_results
            if begun:
                self._continue(call, room)
            elif room is not None:
                self._begin(call, room, has_history=bool(in_results))
                begun = True
            self._close_call(room, in_results)

    def _argument_changes(self) -> list[float]:
        """Arguments are taken to stay in the context as long as their result does."""
        calls = len(self._context.model_calls)
        change = [0.0] * (calls + 1)
        own = set(self._context.results)
        for stay in self._context.stays:
            result = stay.result
            if result.call.arguments and (tokens := result.call.arguments.tokens):
                scale = self._output(result.turn).scale if result in own else self._scale
                self.stretches.append(_arguments_of(stay, tokens * scale))
                change[stay.start] += tokens * scale
                change[min(stay.end, calls)] -= tokens * scale
        return change

    def _begin(self, call: ModelCall, room: float, *, has_history: bool) -> None:
        """The first call with usage. All that it holds besides an earlier conversation is the opening."""
        self._counted = self._shown(call)
        has_history = has_history or any(key.part in ("replies", "summaries") for key in self._counted)
        opening = {}
        for key, tokens in self._counted.items():
            if has_history and key.part in ("user", "replies", "summaries"):
                self._add(key, tokens * self._scale)
            else:
                opening[key] = tokens
        room, logged = max(0, room - self._turns - self._arguments), sum(opening.values())
        is_whole = call.held is not None or {"system", "definitions"} <= {key.part for key in opening}
        fits = is_whole and room <= logged * _MOST_OPENING_SCALE and has_other_tokenizer(self._context)
        if logged and (fits or room < logged * self._scale):
            self._opening_scale = room / logged
        for key, tokens in opening.items():
            self._add(key, tokens * self._opening_scale, opening=True)
        if call.inferred:
            self._unlogged = _Key("unlogged", "calls", "usage")
        self._add(self._unlogged, room - self._opening, opening=True)

    def _continue(self, call: ModelCall, room: float | None) -> None:
        summarised, output = self._turn in self._summarised, self._output(self._turn - 1)
        if summarised:
            output = self._forget_history(call)
        opening_before = self._opening
        grown = self._follow(call, output, summarised)
        self._add(_UNSEEN_REPLIES, output.unseen)
        self._unchecked_thinking += output.thinking
        if room is None:
            return
        # Definitions that a source shows only now were in the opening all along.
        if self._free(room) < 0:
            self._remove(self._unlogged, min(self._opening - opening_before, -self._free(room)))
            for key in (_THINKING, _UNSEEN_REPLIES):
                self._remove(key, -self._free(room))
        named = {key: tokens * self._scale for key, tokens in grown.items() if key.known_by == "named"}
        if named or self._unchecked_thinking:
            self._share_growth(max(0, self._free(room) - self._unexplained), named)
        if call.writes_summary or (summarised and not any(key.part == "summaries" for key in grown)):
            self._add(_UNSEEN_SUMMARY, self._free(room) - self._unexplained)

    def _follow(self, call: ModelCall, output: Output, summarised: bool) -> dict[_Key, int]:
        """Take in how the request's text differs from the last one's. Returns what grew, by our own count."""
        before, self._counted = self._counted, self._shown(call)
        grown = {}
        for key in {**before, **self._counted}:
            change = self._counted.get(key, 0) - before.get(key, 0)
            if change < 0:
                self._remove(key, self._sizes[key] * -change / before[key])
            elif change:
                grown[key] = change
                restated = summarised and key.part in ("instructions", "listings")
                if key.known_by == "named":
                    continue
                if restated or key.part in ("system", "definitions"):
                    self._add(key, change * self._opening_scale, opening=True)
                else:
                    self._add(key, change * (output.scale if key.part == "replies" else self._scale))
        return grown

    def _shown(self, call: ModelCall) -> dict[_Key, int]:
        """The text of a request, by our own count. What a source does not show is taken to have stayed."""
        shown: dict[_Key, int] = defaultdict(int)
        if call.previous_response_id or not call.pieces:
            shown.update({key: tokens for key, tokens in self._counted.items() if key.part != "definitions"})
            if not call.pieces and self._turn:
                shown[_USER] += call.user_tokens or 0
        if call.previous_response_id and any(piece.part == "system" for piece in call.pieces):
            shown[_Key("system")] = 0  # such a request states its system prompt anew
        for piece in call.pieces:
            shown[_Key(piece.part, piece.name, "named" if piece.estimated else "text")] += piece.tokens
        if not call.definitions and call.request is None:
            for key, tokens in self._counted.items():
                if key.part == "definitions" and key.known_by == "text":
                    shown[key] = tokens
        for tool, tokens in call.definitions:
            shown[_Key("definitions", tool)] += tokens
        return dict(shown)

    def _share_growth(self, growth: float, named: dict[_Key, float]) -> None:
        """Give the growth that no counted text explains to pieces that are only named, and to thinking."""
        expected = sum(named.values())
        for_named = min(growth, expected)
        thinking = min(growth - for_named, self._unchecked_thinking)
        if thinking < _LEAST_KEPT_SHARE * self._unchecked_thinking < math.inf:
            thinking = 0
        self._add(_THINKING, thinking)
        self._unchecked_thinking = 0
        most = {key: tokens * _WORDING_FACTOR + _WORDING_TOKENS for key, tokens in named.items()}
        beyond = min(1, (growth - for_named - thinking) / (sum(most.values()) - expected)) if named else 0
        for key, tokens in named.items():
            share = (tokens * for_named / expected if expected else 0) + beyond * (most[key] - tokens)
            self._add(key, share, opening=key.part == "definitions")

    def _forget_history(self, call: ModelCall) -> Output:
        """Returns what is left of the model's output: that of the turns whose results were kept."""
        # A log's pieces follow a compaction that it states. A client goes on sending what the provider replaced.
        pieces_follow = call.pieces and call.compaction != "none" and not (call.held and all_summarised(call))
        for key, stretches in list(self._open.items()):
            if key.known_by == "usage" or not pieces_follow:
                self._remove(key, sum(stretch.tokens for stretch in stretches if not stretch.opening))
        self._unexplained = self._unchecked_thinking = 0
        kept = self._kept_turns.get(self._turn, ())
        return Output(self._scale if pieces_follow else 0, sum(self._output(turn).thinking for turn in kept))

    def _close_call(self, room: int | None, results: int) -> None:
        turns = self._turns + self._arguments
        in_opening = min(room or 0, round(self._opening))
        in_turns = min((room or 0) - in_opening, round(turns))
        self.opening_weights.append(_weight(in_opening, self._opening))
        self.turn_weights.append(_weight(in_turns, turns))
        self.argument_tokens.append(min(in_turns, self._arguments * self.turn_weights[-1]))
        if room is None:
            self.parts.append(None)
            return
        definitions = min(in_opening, round(self._definitions * self.opening_weights[-1]))
        self._unexplained = unexplained = room - in_opening - in_turns
        self.parts.append(Parts(in_opening - definitions, definitions, in_turns, results, unexplained))

    def _free(self, room: float) -> float:
        return room - self._opening - self._turns - self._arguments

    def _output(self, turn: int) -> Output:
        return self._outputs[turn] if 0 <= turn < len(self._outputs) else Output(self._scale)

    def _add(self, key: _Key, tokens: float, *, opening: bool = False, new: bool = True) -> None:
        if tokens < 1e-6:
            return
        stretch = Stretch(key.part, key.name, tokens, self._turn, NEVER, opening, key.known_by != "text", new)
        self.stretches.append(stretch)
        self._open[key].append(stretch)
        self._resize(key, tokens, opening)
        self.largest[key.part, key.name] = max(self.largest[key.part, key.name], self._sizes[key])

    def _remove(self, key: _Key, tokens: float) -> None:
        """The latest text goes first, and so the opening last."""
        stretches = self._open[key]
        while tokens > 1e-6 and stretches:
            last = stretches.pop()
            last.end = self._turn
            self._resize(key, -last.tokens, last.opening)
            tokens -= last.tokens
            self._add(key, -tokens, opening=last.opening, new=last.new and last.start == self._turn)

    def _resize(self, key: _Key, change: float, opening: bool) -> None:
        self._sizes[key] += change
        if opening:
            self._opening += change
            self._definitions += change if key.part == "definitions" else 0
        else:
            self._turns += change


def _weight(fits: int, tokens: float) -> float:
    return 1.0 if fits == round(tokens) else fits / tokens


def _arguments_of(stay: Stay, tokens: float) -> Stretch:
    call, first = stay.result.call, stay is stay.result.stays[0]
    return Stretch("arguments", call.tool, tokens, stay.start, stay.end, new=first, call=call)

"""What a model call's output was made of: the reply and arguments that a source shows, and thinking."""

from __future__ import annotations

import math
from collections import defaultdict
from itertools import pairwise
from statistics import median

from msgspec import Struct

from toolscope.analysis.tokens.results import Context
from toolscope.records import ModelCall

# What a provider's markup adds to one tool call, where the run itself does not show it, and at most.
_USUAL_FRAMING, _MOST_FRAMING = 30, 100
# Where no source says which calls thought, only an output this far beyond what is visible is thinking.
_PLAIN_FACTOR, _PLAIN_TOKENS = 1.5, 100
# An output below this share of its own visible text was logged while the reply was still streaming.
_LEAST_WHOLE_SHARE = 0.7


class Output(Struct, frozen=True, gc=False):
    """By the provider's count."""

    scale: float  # its tokens for each of ours in the reply and the arguments, their markup included
    thinking: float = 0  # at most; infinite when the call thought, and its usage does not say how much
    unseen: float = 0  # a reply whose text the source does not have


class _Visible(Struct, frozen=True, gc=False):
    tokens: int
    blocks: int


def read_outputs(context: Context, scale: float) -> list[Output]:
    """One for each model call that another follows."""
    calls = context.model_calls
    arguments: dict[int, int] = defaultdict(int)
    blocks: dict[int, int] = defaultdict(int)
    unmeasured = set()
    for result in context.results:
        blocks[result.turn] += 1
        if result.call.arguments and result.call.arguments.tokens is not None:
            arguments[result.turn] += result.call.arguments.tokens
        else:
            unmeasured.add(result.turn)
    replies = pairwise(map(_replies, calls))
    shown = [arguments[turn] + max(0, after - before) for turn, (before, after) in enumerate(replies)]
    visible = {
        turn: _Visible(shown[turn], blocks[turn] or 1)
        for turn, (call, after) in enumerate(pairwise(calls))
        if after.pieces
        and not call.writes_summary
        and turn not in unmeasured
        and len(call.issued) <= blocks[turn]
    }
    thinking_is_shown = any(map(_thought, calls))
    plain = [
        (output - seen.tokens * scale) / seen.blocks
        for turn, seen in visible.items()
        if (output := calls[turn].output_tokens or 0) >= seen.tokens > 0 and not _thought(calls[turn])
    ]
    framing = min(_MOST_FRAMING, max(0, median(plain))) if thinking_is_shown and plain else _USUAL_FRAMING

    outputs = []
    for turn, call in enumerate(calls[:-1]):
        if turn in visible:
            expected = visible[turn].tokens * scale + visible[turn].blocks * framing
            outputs.append(_of_visible(call, visible[turn].tokens, expected, scale, thinking_is_shown))
        else:
            thinking = min(call.thinking_tokens or 0, call.output_tokens or 0)
            outputs.append(
                Output(scale, thinking, max(0, (call.output_tokens or 0) - thinking - shown[turn] * scale))
            )
    return outputs


def _of_visible(call: ModelCall, seen: int, expected: float, scale: float, thinking_is_shown: bool) -> Output:
    output = call.output_tokens or 0
    if output < _LEAST_WHOLE_SHARE * seen or not output:
        return Output(scale, math.inf if call.thought else 0)
    thinking: float = min(output, call.thinking_tokens or 0)
    far_beyond = output > _PLAIN_FACTOR * expected + _PLAIN_TOKENS
    if not thinking and (call.thought or (far_beyond and not thinking_is_shown)):
        thinking = max(0, output - expected)
    shown = min(output - thinking, _PLAIN_FACTOR * expected + _PLAIN_TOKENS) if seen else 0
    return Output(shown / seen if seen else scale, thinking, output - thinking - shown)


def _thought(call: ModelCall) -> bool:
    return call.thought or bool(call.thinking_tokens)


def _replies(call: ModelCall) -> int:
    return sum(piece.tokens for piece in call.pieces if piece.part == "replies")

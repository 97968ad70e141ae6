"""What the analysis works on: contexts, the results in them, and the model calls that held each result."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from typing import NamedTuple

from toolscope.records import Basis, ModelCall, Size, ToolCall

NEVER = sys.maxsize


@dataclass(slots=True, eq=False)
class Result:
    """One tool call's result, and what became of it."""

    call: ToolCall
    size: Size | None  # as delivered, where that is known
    turn: int = -1  # the model call that asked for it
    tokens: int | None = None
    basis: Basis = "counted"
    sent_tokens: int | None = None  # set when it was counted, but is too large to have been sent whole
    observed: bool = False
    scale: float = 1.0  # the provider's tokens for each of ours
    stays: list[Stay] = field(default_factory=list)

    @property
    def gone_at(self) -> int:
        """The first model call that no longer held it whole."""
        return self.stays[0].end if self.stays else NEVER

    def take_size(self, size: Size | None) -> None:
        if size is not None and (size.tokens is not None or self.size is None):
            self.size = size
        if self.size is not None:
            self.tokens, self.basis = self.size.tokens, self.size.basis


@dataclass(slots=True, eq=False)
class Stay:
    """A run of model calls, from `start` up to `end`, that held a result at one size."""

    result: Result
    context: Context
    start: int
    tokens: int | None
    end: int = NEVER
    key: str | int = 0  # by which the next request names it


class Growth(NamedTuple):
    """A step in which nothing but text results seems to have been added to the input."""

    tokens: int  # by the provider's count
    counted: int  # by tiktoken's
    results: tuple[Result, ...]

    @property
    def ratio(self) -> float:
        return self.tokens / self.counted


@dataclass(slots=True, eq=False)
class Context:
    name: str
    model_calls: list[ModelCall] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    stays: list[Stay] = field(default_factory=list)
    compactions: set[int] = field(default_factory=set)
    growths: list[Growth] = field(default_factory=list)

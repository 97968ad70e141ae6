"""The rows of sums that findings are made from."""

from __future__ import annotations

from typing import TypedDict


class Priced(TypedDict):
    billed_tokens: int  # in model calls whose usage is known
    missed_tokens: int
    cost_usd: float | None


class CacheLoss(Priced):
    cause: str
    stack: str
    calls: int
    tokens: int
    example: int


class SavingSums(Priced):
    """What one fix would have removed from one operation of a tool."""

    tool: str
    kind: str
    operation: str
    calls: int
    tokens: int
    removed_tokens: int
    saving_tokens: int
    example: int  # a task's key


class FileSums(TypedDict):
    tool: str
    name: str  # empty without previews
    calls: int
    carried_tokens: int
    rereads: int
    reread_tokens: int


class Rereads(TypedDict):
    tool: str
    calls: int
    carried_tokens: int
    example: int


class Ceiling(TypedDict):
    tool: str
    chars: int
    calls: int
    example: int


class FieldSums(TypedDict):
    tool: str
    field: str
    rows: int
    tokens: int
    carried_tokens: int
    empty: bool
    constant: bool
    example: int

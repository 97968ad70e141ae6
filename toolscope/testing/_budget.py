"""`assert_within_budget`, and the words in which a budget fails."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from toolscope.instrument.tools import describe
from toolscope.measure import Measurer, snapshot
from toolscope.measure.fields import outermost
from toolscope.measure.names import OTHER, PLACEHOLDER, candidate
from toolscope.records import Size
from toolscope.settings import load_settings

_NAMED_FIELDS = 5


def assert_within_budget(
    result: Any,
    *,
    tokens: int | None = None,
    chars: int | None = None,
    tool: Callable[..., Any] | str | None = None,
) -> None:
    """Fail if the model would get more than `tokens` or `chars` from this result.

    With neither, the budget is the one declared for `tool` (a wrapped function or a name), else the default.
    """
    __tracebackhide__ = True
    settings, name, declared = load_settings(), tool or "", None
    if callable(name):
        described = describe(name)
        name, declared = described.name, described.budget
    if tokens is None and chars is None:
        tokens = settings.budget_for(name, declared)
    measurer = Measurer(settings)
    measurer.wait_for_vocabulary()
    if (content := snapshot(result)) is None or (size := measurer.result(content)) is None:
        raise TypeError(f"A {type(result).__name__} has no size yet. Await it, or make a list of it.")
    if over := [overrun.words for overrun in overruns(size, tokens, chars)]:
        subject = f"The result of {name}" if name else "The result"
        rows = f" It has {size.shape.rows:,} rows." if size.shape and size.shape.rows else ""
        fields = heaviest_fields(size)
        raise AssertionError(f"{subject} is {', and '.join(over)}.{rows}{fields}")


class Overrun(NamedTuple):
    unit: str
    found: int
    words: str


def overruns(size: Size, tokens: int | None, chars: int | None) -> Iterator[Overrun]:
    """One for each budget that a result is over."""
    for unit, found, budget in (("tokens", size.tokens or 0, tokens), ("characters", size.chars or 0, chars)):
        if budget is not None and found > budget:
            hedge = "an estimated " if unit == "tokens" and size.basis != "counted" else ""
            yield Overrun(unit, found, f"{hedge}{found:,} {unit}, over its budget of {budget:,}")


def heaviest_fields(size: Size) -> str:
    """The outer fields, spelt out: this is the user's own test, and nothing is stored."""
    fields = size.shape.fields if size.shape else ()
    outer = outermost(field.name for field in fields)
    heaviest = sorted((field for field in fields if field.name in outer), key=lambda field: -field.tokens)
    named = ", ".join(f"{_spelt(field.name)[:64]!r} {field.tokens:,}" for field in heaviest[:_NAMED_FIELDS])
    return named and f" Heaviest fields, in estimated tokens: {named}."


def _spelt(name: str) -> str:
    return PLACEHOLDER.sub(lambda label: found.spelling if (found := candidate(label[0])) else OTHER, name)

"""A limit on size, and the search for the most that fits it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from toolscope.errors import ToolscopeError
from toolscope.instrument.calls import current_call
from toolscope.instrument.runtime import active, default_settings
from toolscope.measure import Measurer
from toolscope.settings import Settings

# Room for the shortest marker, `{"truncated": true}`, even at a token for each byte.
SMALLEST = 20
_LONGEST_TOKEN = 128
_MOST_TOKENS_A_CHAR = 4
_START_CHARS_A_TOKEN = 6

# A text, or each of the ways in which the same data may be written.
Written = str | tuple[str, ...]


class GuardError(ToolscopeError, ValueError):
    """A guard was set up wrongly."""


def check_count(name: str, value: int | None, least: int = 1) -> None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, int) or value < least):
        raise GuardError(f"{name} is a whole number of at least {least}, not {value!r}.")


def current_settings() -> Settings:
    """Guards work with recording off, too."""
    return runtime.settings if (runtime := active()) is not None else _settings_alone()


@functools.cache
def _settings_alone() -> Settings:
    try:
        return default_settings()
    except (ToolscopeError, OSError):
        return Settings()


@dataclass(frozen=True)
class Limit:
    chars: int | None = None
    tokens: int | None = None
    frame: Callable[[str], str] | None = None  # gives the whole result, when a text is only a part of it

    @classmethod
    def checked(cls, max_chars: int | None, max_tokens: int | None, least: int = SMALLEST) -> Limit:
        check_count("max_chars", max_chars, least)
        check_count("max_tokens", max_tokens, least)
        return cls(max_chars, max_tokens)

    def or_budget(self, tool: str) -> Limit:
        """With no limit set, the tool's budget is the limit."""
        if self.chars or self.tokens:
            return self
        call = current_call.get()
        return Limit(tokens=max(SMALLEST, current_settings().budget_for(tool, call.budget if call else None)))

    def within(self, other: Limit) -> Limit:
        """The stricter of the two, in each unit."""
        chars = min(filter(None, (self.chars, other.chars)), default=None)
        return Limit(chars, min(filter(None, (self.tokens, other.tokens)), default=None))

    def fits(self, text: Written) -> bool:
        if not isinstance(text, str):
            return all(map(self.fits, dict.fromkeys(text)))
        if self.frame is not None:
            text = self.frame(text)
        if self.chars is not None and len(text) > self.chars:
            return False
        # A short text fits by any count, and spares loading the vocabulary.
        if self.tokens is None or len(text) * _MOST_TOKENS_A_CHAR <= self.tokens:
            return True
        if len(text) > self.tokens * _LONGEST_TOKEN:
            return False
        count = Measurer(current_settings()).tokenizer.count
        # The start of a long text is usually over the limit by itself.
        start = text[: self.tokens * _START_CHARS_A_TOKEN]
        if len(text) > 2 * len(start) and count(start)[0] > self.tokens + SMALLEST:
            return False
        tokens, exact = count(text)
        # An estimate may be low, but no token is shorter than a byte.
        return tokens <= self.tokens and (exact or len(text.encode("utf-8", "surrogatepass")) <= self.tokens)

    def most(self, render: Callable[[int], Written], low: int, high: int) -> int | None:
        """A large number in `low..high` whose rendering fits. Doubling up from `low` keeps the work small."""
        if low > high or not self.fits(render(low)):
            return None
        step = 1
        while low + step <= high and self.fits(render(low + step)):
            low, step = low + step, step * 4
        high = min(high, low + step - 1)
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if self.fits(render(middle)) else (low, middle - 1)
        return low

    def fullest(self, render: Callable[[int], str], low: int, high: int) -> str | None:
        """The rendering of `most`."""
        return None if (number := self.most(render, low, high)) is None else render(number)


NO_LIMIT = Limit()
# While a tool runs, the limit of the trims around it.
outer_limit: ContextVar[Limit] = ContextVar("toolscope_outer_limit", default=NO_LIMIT)

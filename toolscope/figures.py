"""Numbers as people read them. Unknown is a dash, never a zero."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

UNKNOWN = "–"
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")

_SIZES = ((10**12, "T"), (10**9, "B"), (10**6, "M"))
UNNAMED = "(none)"
_STAND_INS = (UNNAMED, "(empty)", "(not set)")

SYMPTOMS = {
    "noisy_repeat": "same arguments, noisy results",
    "repeated_error": "one error under varied arguments",
    "step_limit": "ended on the step limit",
}


def number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def rounded(value: float | None) -> str:
    """For a headline: from a million on, as in 1.0B or 155M."""
    if value is None or value < 10**6:
        return number(value)
    size, letter = next((size, letter) for size, letter in _SIZES if value >= 0.9995 * size)
    return f"{value / size:,.{1 if value < 99.95 * size else 0}f}{letter}"


def percent(share: float | None, *, signed: bool = False) -> str:
    if share is None:
        return UNKNOWN
    if not share:
        return "0%"
    if abs(share) <= 0.005:
        return f"{'-' if share < 0 else '+' if signed else ''}<1%"
    return f"{share:{'+' if signed else ''},.0%}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    if 0 < amount < 0.01:
        return f"${amount:.4f}" if amount >= 0.0001 else "<$0.0001"
    return f"${amount:,.2f}"


def signed_dollars(usd: float | None) -> str:
    return UNKNOWN if usd is None else ("-" if usd < 0 else "+" if usd else "") + dollars(abs(usd))


def shortened(text: str, chars: int) -> str:
    """Cut in the middle, since long names mostly differ at their end."""
    head = (chars - 1) // 3
    return text if len(text) <= chars else f"{text[:head]}…{text[head + 1 - chars :]}"


def variant_name(variant: str) -> str:
    return _own_name(variant) or UNNAMED


def label_value(value: str | None) -> str:
    return "(not set)" if value is None else _own_name(value) or "(empty)"


def _own_name(text: str) -> str:
    """In quotes if it could be taken for what stands in for a missing name."""
    return f'"{text}"' if text.strip('"') in _STAND_INS else text


def from_variant_name(shown: str) -> str:
    """The reverse of `variant_name`."""
    if shown == UNNAMED:
        return ""
    is_quoted = shown.startswith('"') and shown.endswith('"') and shown.strip('"') in _STAND_INS
    return shown[1:-1] if is_quoted else shown


def flags(tool: Mapping[str, Any]) -> list[str]:
    raised = {
        "bloated": tool["bloated"],
        "truncated": tool["truncated_calls"],
        "looping": tool["looping_calls"],
    }
    return [name for name, up in raised.items() if up]


def interval(change: Mapping[str, Any], unit: str = "%") -> str:
    """A change with its 95% interval, or the reason why it has no end."""

    def point(value: float) -> str:
        whole = round(value * 100)
        return f"{whole:+,}{unit}" if whole else f"0{unit}"

    value, low, high = change["value"], change["low"], change["high"]
    if change["verdict"] not in ("lower", "higher", "no_clear_difference"):
        return UNKNOWN if value is None else point(value)
    if value is None:
        return "no figure, as one side resolved no task"
    if low is not None and high is not None:
        return f"{point(value)} (95% interval {point(low)} to {point(high)})"
    if low is not None:
        return f"{point(value)} (95% interval from {point(low)} up, as few tasks were resolved)"
    return f"{point(value)} (too few tasks were resolved for an interval)"


def plain(text: object) -> str:
    """Users' text, with anything that a terminal would obey, or XML refuse, spelt out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))

"""JSON that is written again as it was read. A float would turn 12345678901234567.89 into another number."""

from __future__ import annotations

import json
import re
from typing import Any

import msgspec

from toolscope.measure.json_text import is_safe_to_parse

SURROGATE = re.compile("[\ud800-\udfff]")


class SpeltNumber(float):
    """A number that a float would spell in another way, such as 1.50, 1e-07 or NaN."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


def read_exactly(text: str) -> Any:
    """None unless `text` is JSON that can be written again with nothing lost."""
    try:
        return _decode(text) if is_safe_to_parse(text) else None
    except (ValueError, RecursionError):
        return None


def write_exactly(value: Any) -> str:
    """Compact JSON, for a value that `read_exactly` gave or that is made of its parts."""
    try:
        return _encode(value).decode()
    except UnicodeEncodeError:
        pass  # half a surrogate pair, which can be sent only as an escape
    if isinstance(value, dict):
        entries = (f"{write_exactly(key)}:{write_exactly(item)}" for key, item in value.items())
        return "{" + ",".join(entries) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(write_exactly, value)) + "]"
    return SURROGATE.sub(lambda half: f"\\u{ord(half[0]):04x}", json.dumps(value, ensure_ascii=False))


def _number(text: str) -> float:
    number = float(text)
    return number if "e" not in text and repr(number) == text else SpeltNumber(text)


def _object(entries: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(entries)) < len(entries):
        raise ValueError("a key is repeated, and one of its values would be lost")
    return fields


_decode = json.JSONDecoder(parse_float=_number, parse_constant=SpeltNumber, object_pairs_hook=_object).decode
_encode = msgspec.json.Encoder(enc_hook=lambda number: msgspec.Raw(number.text)).encode

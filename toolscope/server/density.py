"""Counts a request's values before it is decoded, since each takes far more memory than it does on the wire."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

MAX_VALUES = 1_000_000

_LENGTH_DELIMITED = 2
_FIXED_BYTES = {1: 8, 5: 4}
# Protobuf's own parser refuses anything deeper.
_MAX_DEPTH = 100
_SHORT_BYTES = 512


def json_is_too_dense(data: bytes) -> bool:
    if _separators(data) <= MAX_VALUES:
        return False
    # Results that are JSON themselves stand in strings, whose brackets and commas make no values.
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') > 4 * MAX_VALUES:
        return True
    return _separators(b"".join(unescaped.split(b'"')[::2])) > MAX_VALUES


def _separators(data: bytes) -> int:
    return data.count(b"{") + data.count(b"[") + data.count(b",")


def protobuf_is_too_dense(data: bytes, descriptor: Any) -> bool:
    """Walks the wire format, without decoding any value. What is malformed is left for the parser to refuse."""
    if len(data) <= 2 * MAX_VALUES:  # a field takes at least two bytes
        return False
    # Most messages are short attributes, and it is mostly enough to take each of their bytes for a field.
    return all(_count_fields(data, descriptor, short) > 2 * MAX_VALUES for short in (_SHORT_BYTES, 0))


def _count_fields(data: bytes, descriptor: Any, short: int) -> int:
    """A message counts as two fields. One of up to `short` bytes is not opened, and counts as the most it could."""
    position, fields, end, messages = 0, 0, len(data), _messages_in(descriptor)
    enclosing: list[tuple[int, dict[int, Any]]] = []
    with contextlib.suppress(IndexError):
        while fields <= 2 * MAX_VALUES and len(enclosing) < _MAX_DEPTH:
            if position >= end:
                end, messages = enclosing.pop()
                continue
            tag, position = _varint(data, position)
            fields += 1
            if tag & 7 == _LENGTH_DELIMITED:
                length, position = _varint(data, position)
                if (inner := messages.get(tag >> 3)) is None:
                    position += length
                elif length <= short:
                    position, fields = position + length, fields + 1 + length
                else:
                    enclosing.append((end, messages))
                    end, messages, fields = position + length, _messages_in(inner), fields + 1
            elif tag & 7 == 0:
                position = _varint(data, position)[1]
            else:
                position += _FIXED_BYTES.get(tag & 7, 0)
    return fields


@functools.cache
def _messages_in(descriptor: Any) -> dict[int, Any]:
    return {field.number: field.message_type for field in descriptor.fields}


def _varint(data: bytes, position: int) -> tuple[int, int]:
    if (value := data[position]) < 0x80:
        return value, position + 1
    value &= 0x7F
    for shift in range(7, 70, 7):
        position += 1
        value |= (data[position] & 0x7F) << shift
        if data[position] < 0x80:
            break
    return value, position + 1

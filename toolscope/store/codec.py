"""Records as bytes: JSON lines for the spool, and one packed value for each task in the database."""

from __future__ import annotations

import json
import zlib
from collections.abc import Sequence

import msgspec
import zstandard
from msgspec.structs import replace

from toolscope.records import Held, ModelCall, Record

UNREADABLE = (msgspec.DecodeError, zlib.error, zstandard.ZstdError)  # what `unpack` raises

_encoder = msgspec.json.Encoder()
_decoder: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)


class _Packed(msgspec.Struct, array_like=True):
    """Each request repeats the results before it. Naming them by runs keeps a task's storage linear."""

    records: list[Record]
    held: list[Held]
    runs: dict[int, list[tuple[int, int]]]  # for a record's position: slices of `held`


_unpacker = msgspec.msgpack.Decoder(_Packed)


def to_lines(records: Sequence[Record]) -> bytes:
    try:
        return _encoder.encode_lines(records)
    except UnicodeEncodeError:  # a lone surrogate in a name
        lines = (json.dumps(msgspec.to_builtins(record), ensure_ascii=False) + "\n" for record in records)
        return "".join(lines).encode("utf-8", "replace")


def from_lines(data: bytes) -> tuple[list[Record], list[bytes]]:
    """The records, and the lines that are none."""
    try:
        return _decoder.decode_lines(data), []
    except (msgspec.DecodeError, ValueError, RecursionError):
        records, damaged = [], []
        for line in filter(None, data.split(b"\n")):
            try:
                records.append(_decoder.decode(line))
            except (msgspec.DecodeError, ValueError, RecursionError):
                damaged.append(line)
        return records, damaged


def pack(records: Sequence[Record]) -> bytes:
    packed = _Packed([], [], {})
    positions: dict[Held, int] = {}
    last: tuple[Held, ...] = ()
    runs: list[tuple[int, int]] = []
    for record in records:
        if isinstance(record, ModelCall) and record.held:
            extends = record.held[: len(last)] == last
            runs = list(runs) if extends else []
            for held in record.held[len(last) :] if extends else record.held:
                position = positions.setdefault(held, len(positions))
                if runs and runs[-1][1] == position:
                    runs[-1] = (runs[-1][0], position + 1)
                else:
                    runs.append((position, position + 1))
            last, packed.runs[len(packed.records)] = record.held, runs
            record = replace(record, held=())
        packed.records.append(record)
    packed.held = list(positions)
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(msgspec.msgpack.encode(packed))


def unpack(data: bytes, shared: dict[Held, Held] | None = None) -> list[Record]:
    """Many parcels of one task repeat the same results. With `shared`, each of those takes memory once."""
    # Store formats 1 and 2 used zlib.
    decompress = zstandard.decompress if data.startswith(zstandard.FRAME_HEADER) else zlib.decompress
    packed = _unpacker.decode(decompress(data))
    if shared is not None:
        packed.held = [shared.setdefault(result, result) for result in packed.held]
    for position, runs in packed.runs.items():
        held: list[Held] = []
        for start, end in runs:
            held += packed.held[start:end]
        packed.records[position] = replace(packed.records[position], held=tuple(held))
    return packed.records

"""Hashes by which calls are compared without keeping their content."""

from __future__ import annotations

import functools
import hashlib
import re

import xxhash

from toolscope.measure.secret import hash_key

_VARYING = re.compile(r"""'[^'\n]*'|`[^`\n]*`|\b[^\W\d]*\d[\w.-]*""")


def digest(data: str | bytes) -> int:
    """The hash of content. Only holders of the key can check a guess against it."""
    keyed = _keyed_hash(hash_key()).copy()
    keyed.update(xxhash.xxh3_128_digest(_utf8(data)))  # many times faster than BLAKE2 over a long text
    return int.from_bytes(keyed.digest(), "big") >> 1 or 1


def key_id() -> int:
    """Equal for records whose hashes can be compared. It does not give the key away."""
    return _id_of(hash_key())


def identity_hash(data: str | bytes) -> int:
    """The hash of a name that stored rows are found by, so it never depends on the key.

    Like `digest`, it fits a signed 64-bit column and is never 0, which stands for unknown.
    """
    return xxhash.xxh3_64_intdigest(_utf8(data)) >> 1 or 1


def digest_texts(so_far: int, text: str) -> int:
    """The hash of a turn's texts, taken one at a time from 0. Blank ones change nothing."""
    return digest(f"{so_far}\0{text}") if text and not text.isspace() else so_far


def outline(text: str) -> int:
    """Equal for messages that differ only in the ids and values they quote."""
    return digest(_VARYING.sub("", text)) >> 31 or 1


def _utf8(data: str | bytes) -> bytes:
    return data.encode("utf-8", "surrogatepass") if isinstance(data, str) else data


@functools.lru_cache(maxsize=1)
def _id_of(key: str) -> int:
    return int.from_bytes(_keyed_hash(key).digest()[:4], "big") or 1


@functools.lru_cache(maxsize=1)
def _keyed_hash(key: str) -> hashlib.blake2b:
    return hashlib.blake2b(key=hashlib.blake2b(_utf8(key)).digest(), digest_size=8)

"""tiktoken's exact count, sooner: a text is cut where no token can span, and each piece is counted only once."""

from __future__ import annotations

import re
from itertools import filterfalse

import tiktoken

# Every run of one to three digits is one token, so all digits may stand as 0. Ids and amounts then repeat.
_SAME_DIGITS = bytes.maketrans(b"123456789", b"000000000")
# A token ends with an ASCII letter or digit, unless another follows, or an apostrophe, or anything but ASCII.
_WORD, _JOINS = rb"[^A-Za-z0]*[A-Za-z0]*", rb"['\x80-\xff]"
# This is WORD(JOINS WORD)*, written so that `re` enters its slow loop only after a second join.
_PIECE = re.compile(rb"%b(?:%b%b(?:%b%b)*|)" % (_WORD, _JOINS, _WORD, _JOINS, _WORD))
# New pieces go to tiktoken in one call, with this between them. It is a digit, so no piece holds it.
_SEPARATOR = "1"
_KEPT_BYTES = 8_000_000
_ENTRY_BYTES = 80


class PieceCounter:
    """May be shared between threads."""

    def __init__(self, name: str, pattern: str, ranks: dict[bytes, int]) -> None:
        self._separator = max(ranks.values()) + 1
        self._encoding = tiktoken.Encoding(
            name, pat_str=pattern, mergeable_ranks=ranks, special_tokens={_SEPARATOR: self._separator}
        )
        self._known: dict[bytes, int] = {}
        self._kept_bytes = 0

    def __call__(self, raw: bytes) -> int:
        pieces, known = _PIECE.findall(raw.translate(_SAME_DIGITS)), self._known
        try:
            return sum(map(known.__getitem__, pieces))
        except KeyError:
            self._learn(list(set(filterfalse(known.__contains__, pieces))), known)
            return sum(map(known.__getitem__, pieces))

    def _learn(self, pieces: list[bytes], known: dict[bytes, int]) -> None:
        if not pieces:  # another thread has just counted them
            return
        joined = _SEPARATOR.encode().join(pieces)
        tokens = self._encoding.encode(joined.decode(), allowed_special={_SEPARATOR}, disallowed_special=())
        between_separators = bytes(map(self._separator.__eq__, tokens)).split(b"\1")
        known.update(zip(pieces, map(len, between_separators), strict=True))
        self._kept_bytes += len(joined) + _ENTRY_BYTES * len(pieces)
        if self._kept_bytes > _KEPT_BYTES:
            # A new dictionary, since other threads may be reading this one.
            self._known, self._kept_bytes = {}, 0

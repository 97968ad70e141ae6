"""Tells names from content.

A word in the place of a program or a field may be a password or a person. Unless it is known to be a name, it
is measured as a placeholder, and its spelling stays in this process's memory until `sealing` finds it proven.
"""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from toolscope.measure.fingerprint import digest
from toolscope.measure.known import WORDS

# Stands for what is not known to be a name, and for operations beyond the limit on their number.
OTHER = "(other)"
MARK = "‹"
PLACEHOLDER = re.compile(f"{MARK}[0-9a-f]+›")

_MAX_NAME_CHARS = 64
_MAX_CANDIDATES = 20_000
# An id, an address or a date is data, however often it recurs.
_NAME_LIKE = re.compile(r"(?!.*\d{3})[$@#%]?[\w .:#()\[\]%$€£¥°/&?-]+")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+s?(?![a-z])|[^\W\d_]")
_ENDINGS = (
    ("s", ""),
    ("es", ""),
    ("ies", "y"),
    ("ed", ""),
    ("ed", "e"),
    ("ied", "y"),
    ("ing", ""),
    ("ing", "e"),
)


class Candidate(NamedTuple):
    spelling: str
    counts: bool  # it stood where only a name could, so its recurring there is proof


_candidates: dict[str, Candidate] = {}


def field_name(key: str) -> str:
    """What may be kept of a key in a result: itself, a placeholder, or `OTHER`."""
    if len(key) > _MAX_NAME_CHARS or not _is_name_like(key):
        return OTHER
    return key if is_known(key) else placeholder(key)


@functools.lru_cache(maxsize=4096)
def is_known(name: str) -> bool:
    """Whether it is made of common words alone, as `createdAt` and `Price ($)` are."""
    words = words_in(name)
    # An id or a postcode is single letters between digits.
    odd_parts = sum(len(word) == 1 for word in words) + len(re.findall(r"\d+", name))
    return odd_parts <= 2 and all(map(_is_common, words))


def words_in(name: str) -> list[str]:
    """`listOrders` and `list_orders` both give `list` and `orders`."""
    return [word.lower() for word in _WORD.findall(name)]


def has_known_word(name: str) -> bool:
    return any(map(_is_common, words_in(name)))


def placeholder(spelling: str, counts: bool = True) -> str:
    label = _label(spelling, counts)
    if label not in _candidates:
        if len(_candidates) >= _MAX_CANDIDATES:
            _candidates.clear()
        _candidates[label] = Candidate(spelling, counts)
    return label


def candidate(label: str) -> Candidate | None:
    return _candidates.get(label)


@functools.lru_cache(maxsize=4096)
def _label(spelling: str, counts: bool) -> str:
    return f"{MARK}{digest(f'{counts} {spelling}'):x}›"


@functools.lru_cache(maxsize=4096)
def _is_name_like(key: str) -> bool:
    return bool(_NAME_LIKE.fullmatch(key) and _WORD.search(key))


def _is_common(word: str) -> bool:
    if word in WORDS or (len(word) == 1 and word.isascii()):
        return True
    return any(
        word.endswith(ending) and len(stem := word.removesuffix(ending) + instead) > 2 and stem in WORDS
        for ending, instead in _ENDINGS
    )

"""One quick pass over a result, which tells the text detectors which of their patterns are worth running."""

from __future__ import annotations

import string
from typing import NamedTuple

from toolscope.measure.known import word_set

# Every phrase of `notice_phrases` holds one of these words. The pattern after it, for folded text, spares most
# of the word's everyday uses a closer look.
NOTICE_KEYWORDS = {
    **dict.fromkeys(("truncated", "truncating", "omitted", "omitting", "elided", "clipped", "offloaded"), ""),
    **dict.fromkeys(("shortened", "abridged", "snipped", "snip", "capped", "showing", "displaying"), r"\b"),
    **dict.fromkeys(
        ("istruncated", "hasmore", "hasnextpage", "nextpagetoken", "nexttoken", "nextcursor"), ""
    ),
    **dict.fromkeys(("shown", "masked", "suppressed", "trimmed"), r"(?![\w(=]| [:=]?=)"),
    **dict.fromkeys(("hidden", "skipped", "removed", "dropped"), r"(?:(?<=[se] WORD)|:? 0|\]| \.| to )"),
    **dict.fromkeys(("cleared", "continues", "summarized", "summarised"), r"(?:[\])]| \.| to | because)"),
    **dict.fromkeys(("chunk", "part"), r" 0+(?:/| of )0"),
    **dict.fromkeys(("skipping", "returning", "returned", "listing"), r":? (?:0|only|the|first|last|top)"),
    **dict.fromkeys(("exceeds", "exceeded", "remaining", "additional"), r"[ .\])]"),
    **dict.fromkeys(("saved", "stored", "written"), r" (?:to|in|at|as)\b"),
    **dict.fromkeys(("displayed", "listed", "included"), r"(?:(?<=not WORD)|(?<=are WORD)|(?<=0 WORD))"),
    "cut": r"(?: (?:off|short|at|to|after)|\])",
    "too": r" (?:long|large|big|many)",
    "limited": " to",
    "reached": "",
    "limit": " (?:hit|of 0)",
    "more": r"(?:(?<=see more)|(?<=read more)|(?<=get more)|(?<=re more)|(?<=for more)"
    r"|(?<=0 more)|(?<=s more)|(?<=[_-]more)| [a-z]+ (?:are|is|available|exist|remain))",
    "partial": r" (?:view|output|result|content)",
    "page": r"(?:(?<=next page)|(?<=next_page)|:? 0)",
    "of": r"(?<=[0a-z] of) 0",
    **dict.fromkeys(("full", "raw"), " output"),
    "continue": "(?<=to continue)",
    "rel": '=.?"next',
    "next": r"[ _](?:cursor|token|offset)",
    "offset": r"(?:=| of )0",
    "lines": r"(?<=0 lines)(?:[\])]| \()",
    "chars": r"(?<=0 chars)[\])]",
}
TABLE_WORDS = word_set("shape columns dtype array tensor")
# The markers of our own guards, and of compressing proxies.
MARKER_WORDS = word_set("toolscope ccr compressed hash")
# What ids name a process or an exchange. Those of orders, users and other records are progress.
ID_OWNERS = word_set(
    "request req trace span chunk message msg correlation process invocation query execution run"
)
ID_WORDS = frozenset({"pid", "ppid", "pgid", "pids", *(f"{owner}id" for owner in ID_OWNERS)})
_VOLATILE_WORDS = (*ID_WORDS, *ID_OWNERS, "id", "traceparent", "ago", "in", "after", "x")
_TIMED = ("", "wall", "run", "cpu", "total", "query", "response", "execution", "processing", "build", "load")
_DURATIONS = ("time", "duration", "elapsed", "latency", "uptime", "took")

# Names in camel case fold to one word, and an escaped newline joins the next word as an `n`.
_SPELLINGS = {
    **{
        timed + word + unit: word
        for word in _DURATIONS
        for timed in _TIMED
        for unit in ("", "ms", "ns", "s", "sec", "secs", "seconds", "millis", "time", "timems", "taken")
    },
    **{word: word for word in (*NOTICE_KEYWORDS, *TABLE_WORDS, *MARKER_WORDS, *_VOLATILE_WORDS)},
}
_CUES = {(escape + spelling).encode(): word for escape in ("n", "") for spelling, word in _SPELLINGS.items()}
_CUE_SET = frozenset(_CUES)
_FOLD = bytes.maketrans(
    (string.ascii_uppercase + string.digits).encode(), (string.ascii_lowercase + "0" * 10).encode()
)
_ONLY_LETTERS = bytes(code if chr(code) in string.ascii_lowercase else 32 for code in range(256))
_PIECE_BYTES = 32_768
_LONGEST_WORD = 32


class Scan(NamedTuple):
    text: str
    folded: bytes
    words: frozenset[str]  # the cue words in it


def fold(text: str) -> bytes:
    """Lower case, with `0` for every digit and `?` for all but ASCII. Offsets are those of `text`."""
    return text.encode("ascii", "replace").translate(_FOLD)


def scan(text: str, earlier: Scan | None = None) -> Scan:
    """`earlier` is given back if it is of this very text."""
    if earlier is not None and earlier.text is text:
        return earlier
    folded = fold(text)
    found: set[bytes] = set()
    for start in range(0, len(folded), _PIECE_BYTES):
        piece = folded[start : start + _PIECE_BYTES + _LONGEST_WORD]
        found |= _CUE_SET.intersection(piece.translate(_ONLY_LETTERS).split())
    return Scan(text, folded, frozenset(map(_CUES.__getitem__, found)))

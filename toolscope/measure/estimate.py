"""A token estimate that needs no vocabulary. `benchmarks/estimate.py` measures its error."""

from __future__ import annotations

import re

_SAMPLE_CHARS = 2000
_SAMPLES = 16
# Tokens for each match, fitted to o200k_base on tool results, prose and source code.
_WEIGHTS = (
    (re.compile(r"[A-Z]?[a-z]{1,8}"), 0.95),
    (re.compile(r"[A-Z]{1,3}(?![a-z])"), 1.0),
    (re.compile(r"[0-9]{1,3}"), 1.0),
    (re.compile(r" [0-9]"), 1.0),
    (re.compile(r"[!-/:-@\[-`{-~]{1,4}"), 0.85),
    (re.compile(r"\n+|\s{2,64}"), 0.9),
    (re.compile("[\u0080-\u2e7f]"), 0.35),
    (re.compile("[\u2e80-\uffff]"), 0.75),
    (re.compile("[\U00010000-\U0010ffff]"), 1.7),
)


def estimate_tokens(text: str) -> int:
    if not text:
        return 0
    sample = text
    if len(text) > _SAMPLE_CHARS * _SAMPLES:
        sample = "".join(text[at : at + _SAMPLE_CHARS] for at in range(0, len(text), len(text) // _SAMPLES))
    tokens = sum(weight * len(pattern.findall(sample)) for pattern, weight in _WEIGHTS)
    return max(1, round(tokens * len(text) / len(sample)))

"""A token estimate that needs no vocabulary. `benchmarks/estimate.py` fits it and measures its error."""

from __future__ import annotations

import re

_SAMPLE_CHARS = 2000
_SAMPLES = 16
_MARK = r"[!-/:-@\[-`{-~]"
# Tokens for each match, fitted to o200k_base. The patterns overlap, and their weights add up.
WEIGHTS = (
    (r"[A-Z]?[a-z]+", 0.79),
    (r"[a-z]{8}", 0.62),
    (r"[A-Z]{1,3}(?![a-z])", 1.17),
    (r"[a-z][A-Z]{2}|[0-9][A-Za-z]", 0.81),  # rare in words, common in base64 and hashes
    (r"[0-9]{1,3}", 0.74),
    (r" [0-9]", 1.68),
    (rf"{_MARK}+(?![A-Za-z])|{_MARK}{{2,}}", 1.28),
    (rf"{_MARK}[A-Za-z]", 0.56),
    (rf"{_MARK}{{4}}(?<![-=_*#.]{{4}})|[-=_*#.]{{32}}", 0.9),
    (rf"(?<!{_MARK})\n{{1,16}}", 1.48),
    (r" {2,128}|\t{1,16}", 0.79),
    (r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]", 1.18),
    (r"[\x80-\u036f]", 0.89),  # accented Latin
    (r"[\u0370-\u1fff]", 0.28),  # other alphabets
    (r"[\u2000-\u24ff\u2580-\u2e7f]|[\u2500-\u257f]{1,8}", 1.39),  # symbols and box drawing
    (r"[\u3040-\u30ff\uac00-\ud7af]", 0.66),  # kana and hangul
    (r"[\u2e80-\u303f\u3100-\uabff\ud7b0-\uffff]", 0.68),
    (r"[\U00010000-\U0010ffff]", 1.87),
)


def estimate_tokens(text: str, sample_chars: int = _SAMPLE_CHARS) -> int:
    if not text:
        return 0
    sample = text
    if len(text) > sample_chars * _SAMPLES:
        sample = "".join(
            text[start : start + sample_chars] for start in range(0, len(text), len(text) // _SAMPLES)
        )
    tokens = sum(weight * len(re.findall(pattern, sample)) for pattern, weight in WEIGHTS)
    return max(1, round(tokens * len(text) / len(sample)))

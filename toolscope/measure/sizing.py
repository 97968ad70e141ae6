"""Runs every detector over one text."""

from __future__ import annotations

import contextlib
import re
import string

from toolscope.measure import state
from toolscope.measure.fingerprint import digest, outline
from toolscope.measure.json_text import JSON_START, parse_json
from toolscope.measure.keywords import scan
from toolscope.measure.layouts import Layouts
from toolscope.measure.literals import parse_rows
from toolscope.measure.minify import minified_tokens
from toolscope.measure.sampling import Count
from toolscope.measure.shape import find_rows, shape_of, weigh
from toolscope.measure.tokens import MAX_COUNTED_CHARS
from toolscope.measure.truncation import find_cut
from toolscope.measure.volatile import without_volatile
from toolscope.records import Size
from toolscope.settings import Settings

# Smaller JSON is not worth reshaping.
_MIN_SHAPE_TOKENS = 100
# Minifying costs nothing to apply, and small results that stay long add up.
_MIN_MINIFY_TOKENS = 20
_LAYOUTS = Layouts()
_NOT_LETTERS = (string.whitespace + string.punctuation).encode()
_HEAD_LETTERS = 16
_ENDINGS = "\n.!?)]}>。"
# Padding and repeated filler use fewer.
_FILLER_SYMBOLS = 12
_MIN_BASE64_CHARS = 400
_BASE64_LINE = b"b" * 64
# Further lines, at the widths of MIME and PEM. In a JSON string their breaks are escaped.
_BASE64_WRAPPED = re.compile(
    b"|".join(rb"(?:(?:\r?\n|(?:\\r)?\\n)[A-Za-z0-9+/]{%d})+" % width for width in (76, 64))
)
_BASE64_MASK = bytes(
    ord("b") if chr(code) in string.ascii_letters + string.digits + "+/" else ord(" ") for code in range(256)
)


def size_of(
    text: str, raw: bytes, key: int, tokens: int, exact: bool, count: Count, settings: Settings, sampled: bool
) -> Size:
    """`raw` is the text as UTF-8, and `key` its digest. For `sampled`, see `layouts`."""
    within_limit = len(text) <= MAX_COUNTED_CHARS
    document = data = None
    if within_limit and JSON_START.match(text):
        document = parse_json(raw)
        data = parse_rows(text) if document is None else document
    scanned = scan(text)
    cut = find_cut(text, document, settings.notices, scanned)
    is_error = state.is_error(text, document)
    letters = raw.translate(None, _NOT_LETTERS)
    stable = without_volatile(text, is_error, scanned) if within_limit else text
    short = len(text) <= state.SHORT_CHARS
    shape = minified = None
    with contextlib.suppress(RecursionError):  # nested too deep to be rows
        if data is not None and tokens >= _MIN_SHAPE_TOKENS:
            rows, enclosing = find_rows(data)
            rows = rows if len(rows) > 1 else []
            weights = (
                _LAYOUTS.weigh(data, rows, tokens, count, key)
                if sampled
                else weigh(data, rows, tokens, count)
            )
            shape = shape_of(rows, enclosing, tokens, weights)
            if document is not None:
                minified = min(tokens, weights.scaled(weights.minified_tokens, tokens))
        elif document is not None and tokens >= _MIN_MINIFY_TOKENS:
            minified = min(tokens, minified_tokens(document, count))
    return Size(
        chars=len(text),
        bytes=len(raw),
        tokens=tokens,
        basis="counted" if exact else "estimated",
        lines=raw.count(b"\n") + (not raw.endswith(b"\n")) if raw else 0,
        letters=len(letters),
        digest=key,
        stable_digest=0 if stable == text else digest(stable),
        outline=outline(text) if short else 0,
        head_digest=digest(letters[:_HEAD_LETTERS]) >> 32 or 1,
        truncation=cut.kind,
        evidence=cut.evidence,
        original_size=cut.original_size,
        original_unit=cut.unit,
        unfinished=not short and text[-1] not in _ENDINGS and len(set(text[-200:])) > _FILLER_SYMBOLS,
        whole_json=data is not None,
        empty=short and state.is_empty(text, document),
        pending=short and state.is_pending(text, document),
        reads_as_error=is_error,
        only_exit_code=is_error and state.is_only_exit_code(text),
        base64_tokens=0 if short else min(tokens, _base64_tokens(raw, count)),
        minified_tokens=minified,
        shape=shape,
        preview=text[: settings.preview_chars].encode("utf-8", "replace").decode(),
    )


def _base64_tokens(raw: bytes, count: Count) -> int:
    mask = raw.translate(_BASE64_MASK) + b" "
    length, sample, end = 0, b"", 0
    while (start := mask.find(_BASE64_LINE, end)) >= 0:
        end = mask.index(b" ", start)
        if wrapped := _BASE64_WRAPPED.match(raw, end):
            end = wrapped.end()
        if end - start < _MIN_BASE64_CHARS:
            continue
        head = raw[start : min(end, start + 2000)]
        # Hex, DNA and padding are long runs too, but use few of the 64 symbols.
        if len(set(head)) > 30:
            length, sample = length + end - start, sample or head
    return count(sample.decode()) * length // len(sample) if sample else 0

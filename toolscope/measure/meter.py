"""The one place where text becomes a `Size`."""

from __future__ import annotations

import re
import string
from typing import Any

from msgspec.structs import replace

from toolscope.measure import fast, state
from toolscope.measure.content import Content, encode, snapshot
from toolscope.measure.estimate import estimate_tokens
from toolscope.measure.fingerprint import digest, fingerprint_arguments, outline, parse_json
from toolscope.measure.literals import parse_rows
from toolscope.measure.shape import compact_tokens, shape_of
from toolscope.measure.tokens import MAX_COUNTED_CHARS, shared_tokenizer
from toolscope.measure.truncation import find_cut
from toolscope.measure.volatile import without_volatile
from toolscope.records import Arguments, Size
from toolscope.settings import Settings

# Every request repeats the results before it, so sizes are remembered by hash.
_REMEMBERED = 4096
# Smaller JSON is not worth reshaping.
_MIN_SHAPE_TOKENS = 100
_NOT_LETTERS = (string.whitespace + string.punctuation).encode()
_ENDINGS = "\n.!?)]}>。"
# Padding and repeated filler use fewer.
_FILLER_SYMBOLS = 12
_JSON_START = re.compile(r"\s*[\[{]")
_MIN_BASE64_CHARS = 400
_BASE64_LINE = b"b" * 64
# Further lines, at the widths of MIME and PEM. In a JSON string their breaks are escaped.
_BASE64_WRAPPED = re.compile(
    b"|".join(rb"(?:(?:\r?\n|(?:\\r)?\\n)[A-Za-z0-9+/]{%d})+" % width for width in (76, 64))
)
_BASE64_MASK = bytes(
    ord("b") if chr(code) in string.ascii_letters + string.digits + "+/" else ord(" ") for code in range(256)
)


class Meter:
    """Measures results and arguments.

    With `rough`, it estimates and never loads the vocabulary. `bulk` is for commands that count much text:
    they use the `fast` extra if it is there, which takes more memory than an agent should have to give.
    """

    def __init__(self, settings: Settings | None = None, *, rough: bool = False, bulk: bool = False) -> None:
        self.settings = settings = settings or Settings()
        use_fast = bulk and settings.fast and fast.available()
        self.tokenizer = shared_tokenizer(settings.encoding, settings.vocabulary, settings.download, use_fast)
        self._rough = rough
        self._sizes: dict[int, Size] = {}
        self._counts: dict[int, int] = {}

    def count(self, text: str) -> int:
        return self._count(text)[0]

    def result(self, value: Any) -> Size | None:
        """Measure text, a `Content`, or any value that a tool may return."""
        content = snapshot(value)
        if content is None:
            return None
        size = self.text(content.text())
        if not any(content[1:]):
            return size
        # Results with the same text and other media are different results.
        salt = content.media_bytes
        return replace(
            size,
            digest=size.digest ^ salt,
            stable_digest=size.stable_digest and size.stable_digest ^ salt,
            empty=size.empty and not content.media_count,
            reads_as_error=size.reads_as_error or content.error,
            media_count=content.media_count,
            media_bytes=content.media_bytes,
            structured_chars=content.structured_chars,
            media_duplicated=content.media_duplicated,
        )

    def text(self, text: str) -> Size:
        raw = text.encode("utf-8", "surrogatepass")
        key = digest(raw)
        if (size := self._sizes.get(key)) is None:
            size = self._measure(text, raw, key)
            if size.basis == "counted":
                _remember(self._sizes, key, size)
        return size

    def excerpt(self, head: str, chars: int | None) -> Size:
        """A result of which telemetry kept only `head`. That cut is not the tool's, so nothing is flagged."""
        if chars is None or not head:
            return Size(chars=chars, basis="estimated")
        tokens = round(self.count(head) * chars / len(head))
        return Size(chars=chars, tokens=tokens, basis="estimated", digest=digest(f"{chars}:{head}"))

    def arguments(self, arguments: Any) -> Arguments:
        """Fingerprint arguments given as a value or as JSON text."""
        return fingerprint_arguments(arguments, self.settings.preview_chars)

    def definition(self, schema: Any) -> int:
        """The tokens of a tool's definition as JSON. Providers render it their own way, so this is near."""
        text = Content(encode(schema)).text()
        key = digest(text)
        if (tokens := self._counts.get(key)) is None:
            tokens = self.count(text)
            _remember(self._counts, key, tokens)
        return tokens

    def _count(self, text: str) -> tuple[int, bool]:
        return (estimate_tokens(text), False) if self._rough else self.tokenizer.count(text)

    def _measure(self, text: str, raw: bytes, key: int) -> Size:
        tokens, exact = self._count(text)
        within_limit = len(text) <= MAX_COUNTED_CHARS
        document = data = None
        if within_limit and _JSON_START.match(text):
            document = parse_json(raw)
            data = parse_rows(text) if document is None else document
        cut = find_cut(text, document, self.settings.notices)
        stable = without_volatile(text) if within_limit else text
        short = len(text) <= state.SHORT_CHARS
        shape = compact = None
        if data is not None and tokens >= _MIN_SHAPE_TOKENS:
            try:
                shape = shape_of(data, tokens, self.count)
                compact = None if document is None else compact_tokens(text, tokens, self.count)
            except RecursionError:
                pass  # nested too deep to be rows
        return Size(
            chars=len(text),
            bytes=len(raw),
            tokens=tokens,
            basis="counted" if exact else "estimated",
            lines=raw.count(b"\n") + (not raw.endswith(b"\n")) if raw else 0,
            letters=len(raw.translate(None, _NOT_LETTERS)),
            digest=key,
            stable_digest=0 if stable == text else digest(stable),
            outline=outline(text) if short else 0,
            truncation=cut.kind,
            evidence=cut.evidence,
            original_size=cut.original_size,
            original_unit=cut.unit,
            unfinished=not short and text[-1] not in _ENDINGS and len(set(text[-200:])) > _FILLER_SYMBOLS,
            whole_json=data is not None,
            empty=short and state.is_empty(text, document),
            pending=short and state.is_pending(text, document),
            reads_as_error=state.is_error(text, document),
            base64_tokens=0 if short else min(tokens, self._base64_tokens(raw)),
            compact_tokens=compact,
            shape=shape,
            preview=text[: self.settings.preview_chars].encode("utf-8", "replace").decode(),
        )

    def _base64_tokens(self, raw: bytes) -> int:
        mask = raw.translate(_BASE64_MASK)
        length, sample, end = 0, b"", 0
        while (start := mask.find(_BASE64_LINE, end)) >= 0:
            end = mask.find(b" ", start) % (len(mask) + 1)
            if wrapped := _BASE64_WRAPPED.match(raw, end):
                end = wrapped.end()
            if end - start < _MIN_BASE64_CHARS:
                continue
            head = raw[start : start + 2000 if end - start > 2000 else end]
            # Hex, DNA and padding are long runs too, but use few of the 64 symbols.
            if len(set(head)) > 30:
                length, sample = length + end - start, sample or head
        return self.count(sample.decode()) * length // len(sample) if sample else 0


def _remember(memory: dict[int, Any], key: int, value: Any) -> None:
    if len(memory) >= _REMEMBERED:
        memory.clear()
    memory[key] = value

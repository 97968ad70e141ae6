"""The one place where text becomes a `Size`."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any

from cachetools import LRUCache
from msgspec.structs import replace

from toolscope.measure.arguments import Declared, measure_arguments
from toolscope.measure.content import Content, encode, snapshot
from toolscope.measure.estimate import estimate_tokens
from toolscope.measure.fingerprint import digest
from toolscope.measure.green import in_real_thread
from toolscope.measure.json_text import parse_json
from toolscope.measure.loading import importing
from toolscope.measure.tokens import shared_tokenizer
from toolscope.records import Arguments, Size
from toolscope.settings import Settings

# Every request repeats the results before it, so sizes are remembered by hash.
_REMEMBERED = 8192
_HURRIED_CHARS = 20_000
_HURRIED_SAMPLE_CHARS = 125


class Measurer:
    """Measures results and arguments.

    With `rough`, it estimates and never loads the vocabulary. `bulk` is for commands that count much text:
    they use the `fast` extra if it is there, which takes more memory than an agent should have to give.
    `remembered` is how many sizes it keeps, so as not to measure the same text again.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        rough: bool = False,
        bulk: bool = False,
        remembered: int = _REMEMBERED,
    ) -> None:
        self.settings = settings = settings or Settings()
        use_fast = bulk and settings.fast
        self.tokenizer = shared_tokenizer(settings.encoding, settings.vocabulary, settings.download, use_fast)
        self._rough = rough
        self._memory: LRUCache[Hashable, Any] = LRUCache(remembered)
        self._lock = threading.Lock()

    def count(self, text: str) -> int:
        return self._count(text)[0]

    def result(self, value: Any) -> Size | None:
        """Measure text, a `Content`, or any value that a tool may return."""
        content = snapshot(value)
        if content is None:
            return None
        size = self.text(content.text())
        if content.wraps_text and (wrapper := parse_json(content.body)):
            # The size is that of the JSON, but only the text in it shows a cut, an error or rows.
            extent = {name: getattr(size, name) for name in ("chars", "bytes", "tokens", "basis")}
            size = replace(self.text(*wrapper.values()), **extent)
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
        size: Size | None = self._recall(key)
        if size is None:
            size, lasting = self._measure(text, raw, key)
            self._remember(key, size, lasting)
        return size

    def excerpt(self, head: str, chars: int | None) -> Size:
        """A result of which telemetry kept only `head`. That cut is not the tool's, so nothing is flagged."""
        if chars is None or not head:
            return Size(chars=chars, basis="estimated")
        tokens = round(self.count(head) * chars / len(head))
        return Size(chars=chars, tokens=tokens, basis="estimated", digest=digest(f"{chars}:{head}"))

    def arguments(self, arguments: Any, tool: str = "", declared: Declared | None = None) -> Arguments:
        """Measure a tool's arguments, given as a value or as JSON text."""
        key = (
            digest(arguments if isinstance(arguments, (str, bytes)) else encode(arguments)),
            tool,
            id(declared),
        )
        if (known := self._recall(key)) is None:
            lasting = self._counts_last()
            # Holding `declared` keeps its id from being reused.
            known = measure_arguments(arguments, tool, declared, self.settings, self.count), declared
            self._remember(key, known, lasting)
        measured: Arguments = known[0]
        return measured

    def definition(self, schema: Any) -> int:
        """The tokens of a tool's definition as JSON. Providers render it their own way, so this is near."""
        encoded = encode(schema)
        tokens: int | None = self._recall(key := ("definition", digest(encoded)))
        if tokens is None:
            tokens, exact = self._count(Content(encoded).text())
            self._remember(key, tokens, exact or self._rough)
        return tokens

    def is_ready(self) -> bool:
        """Whether the next result can be measured without loading anything."""
        return self.tokenizer.searched and bool(_size_of.cache_info().currsize)

    def prepare(self) -> None:
        in_real_thread(_size_of)
        self.tokenizer.load()

    def _measure(self, text: str, raw: bytes, key: int) -> tuple[Size, bool]:
        """The size, and whether measuring the text again would give the same."""
        lasting = self._counts_last()
        return _size_of()(text, raw, key, *self._count(text), self.count, self.settings), lasting

    def _counts_last(self) -> bool:
        """False while counts are estimates that a vocabulary may yet replace."""
        return self._rough or self.tokenizer.load()

    def _recall(self, key: Hashable) -> Any:
        with self._lock:
            try:
                return self._memory[key]
            except KeyError:
                return None

    def _remember(self, key: Hashable, value: Any, lasting: bool) -> None:
        if lasting:
            with self._lock:
                self._memory[key] = value

    def _count(self, text: str) -> tuple[int, bool]:
        return (estimate_tokens(text), False) if self._rough else self.tokenizer.count(text)


class EstimatingMeasurer(Measurer):
    """Estimates at once. It loads nothing, and runs the detectors only on short texts, once they are loaded."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, rough=True)

    def _count(self, text: str) -> tuple[int, bool]:
        return estimate_tokens(text, _HURRIED_SAMPLE_CHARS), False

    def _measure(self, text: str, raw: bytes, key: int) -> tuple[Size, bool]:
        short = len(text) <= _HURRIED_CHARS
        if short and _size_of.cache_info().currsize:
            return super()._measure(text, raw, key)
        size = Size(chars=len(text), bytes=len(raw), tokens=self.count(text), basis="estimated")
        # A short text may be empty, an error or "still running". With a hash and no such flag, its repeats
        # would raise an alert with the wrong cause, or a false one, before the measured records arrive.
        return size if short else replace(size, digest=key), False


@functools.cache
def _size_of() -> Callable[..., Size]:
    # Compiling the detectors' patterns takes as long as importing OpenTelemetry, so it waits for the first result.
    with importing():
        from toolscope.measure.sizing import size_of
    return size_of

"""The one place where text becomes a `Size`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from toolscope.measure.arguments import Declared, measure_arguments
from toolscope.measure.content import Content, encode, snapshot
from toolscope.measure.estimate import estimate_tokens
from toolscope.measure.fingerprint import digest, identity_hash
from toolscope.measure.green import in_real_thread
from toolscope.measure.json_text import parse_json
from toolscope.measure.loading import importing
from toolscope.measure.memory import LocalMemory, Memory, V
from toolscope.measure.secret import hash_key
from toolscope.measure.tokens import shared_tokenizer
from toolscope.records import Arguments, Size
from toolscope.settings import Settings

_REMEMBERED = 8192
_DOWNLOAD_SECONDS = 30
_HURRIED_CHARS = 20_000
_HURRIED_SAMPLE_CHARS = 125


class Measurer:
    """Measures results and arguments.

    With `rough`, it estimates and never loads the vocabulary. `bulk` is for commands that count much text:
    they use the `fast` extra if it is there, which takes more memory than an agent should have to give.
    `memory` is where it keeps sizes, so as not to measure the same text again. With `sampled`, it weighs
    the fields of only some of the results that are alike, so a text's weights depend on what came before it.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        rough: bool = False,
        bulk: bool = False,
        memory: Memory | None = None,
        sampled: bool = False,
    ) -> None:
        hash_key.cache_clear()
        self.settings = settings = settings or Settings()
        use_fast = bulk and settings.fast
        self.tokenizer = shared_tokenizer(settings.encoding, settings.vocabulary, settings.download, use_fast)
        self._rough, self._sampled = rough, sampled
        self._memory = memory or LocalMemory(_REMEMBERED)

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
        return self._remembered(key, Size, self._measure, text, raw, key)

    def excerpt(self, head: str, chars: int | None) -> Size:
        """A result of which telemetry kept only `head`. That cut is not the tool's, so nothing is flagged."""
        if chars is None or not head:
            return Size(chars=chars, basis="estimated")
        tokens = round(self.count(head) * chars / len(head))
        return Size(chars=chars, tokens=tokens, basis="estimated", digest=digest(f"{chars}:{head}"))

    def arguments(self, arguments: Any, tool: str = "", declared: Declared | None = None) -> Arguments:
        """Arguments, as a value or as JSON text, compare equal whatever their key order and spacing."""
        if isinstance(arguments, (str, bytes)):
            arguments = parse_json(arguments or "{}", default=arguments)
        canonical = encode(arguments, sort_keys=True)
        given = (arguments, canonical, tool, declared, self.settings, self.count)
        if declared is not None:  # only the wrapper knows it, and the wrapper sees each call once
            return measure_arguments(*given)
        key = digest(canonical) ^ identity_hash(f"arguments of {tool}")
        return self._remembered(key, Arguments, measure_arguments, *given)

    def definition(self, schema: Any) -> int:
        """The tokens of a tool's definition as JSON. Providers render it their own way, so this is near."""
        return self.repeated(encode(schema))

    def repeated(self, text: str | bytes) -> int:
        """The tokens of a text that every request may send again."""
        key = identity_hash(text) ^ identity_hash("repeated")
        return self._remembered(key, int, lambda: self.count(Content(text).text()))

    def is_ready(self) -> bool:
        """Whether the next result can be measured without loading anything."""
        return self.tokenizer.searched and bool(_size_of.cache_info().currsize)

    def wait_for_vocabulary(self) -> None:
        """A command, unlike an agent, can wait for the vocabulary to download."""
        self.tokenizer.load(wait_seconds=_DOWNLOAD_SECONDS)

    def prepare(self) -> None:
        in_real_thread(_size_of)
        self.tokenizer.load()

    def _remembered(self, key: int, kind: type[V], measure: Callable[..., V], *given: Any) -> V:
        if (value := self._memory.get(key, kind)) is None:
            # An estimate is not kept while a vocabulary may yet replace it.
            lasting = self._rough or self.tokenizer.load()
            value = measure(*given)
            if lasting:
                self._memory.put(key, value)
        return value

    def _measure(self, text: str, raw: bytes, key: int) -> Size:
        return _size_of()(text, raw, key, *self._count(text), self.count, self.settings, self._sampled)

    def _count(self, text: str) -> tuple[int, bool]:
        return (estimate_tokens(text), False) if self._rough else self.tokenizer.count(text)


class EstimatingMeasurer(Measurer):
    """Estimates at once. It loads nothing, and runs the detectors only on short texts, once they are loaded."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, rough=True)

    def _count(self, text: str) -> tuple[int, bool]:
        return estimate_tokens(text, _HURRIED_SAMPLE_CHARS), False

    def text(self, text: str) -> Size:
        short = len(text) <= _HURRIED_CHARS
        if short and _size_of.cache_info().currsize:
            return super().text(text)
        raw = text.encode("utf-8", "surrogatepass")
        size = Size(chars=len(text), bytes=len(raw), tokens=self.count(text), basis="estimated")
        # A short text may be empty, an error or "still running". With a hash and no such flag, its repeats
        # would raise an alert with the wrong cause, or a false one, before the measured records arrive.
        return size if short else replace(size, digest=digest(raw))


@functools.cache
def _size_of() -> Callable[..., Size]:
    # Compiling the detectors' patterns takes as long as importing OpenTelemetry, so it waits for the first result.
    with importing():
        from toolscope.measure.sizing import size_of
    return size_of

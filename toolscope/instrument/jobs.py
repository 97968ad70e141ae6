"""What the agent's thread leaves for the background thread to measure."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from opentelemetry.trace import Span

from toolscope.errors import shield
from toolscope.instrument.arguments import Binder
from toolscope.measure import Content, Measurer, digest, snapshot
from toolscope.records import ModelCall, Record, Size, TaskEvent, ToolCall

_EXCERPT_CHARS = 2000
_OBJECT_BYTES, _UNKNOWN_BYTES = 40, 1000
_GUESSED_KEYS = 12


class Job:
    """`common` has the fields that every record shares. `span`, if any, is ended once the job has run."""

    weight = 0
    needs_measurer = True
    queued_at = 0.0
    saved = False  # its records are written, if only as estimates
    delivered = False  # its measured records are
    on_measured: Callable[[list[Record]], None] | None = None  # called in the measuring thread

    def __init__(self, common: dict[str, Any], span: Span | None = None) -> None:
        self.common, self.span = common, span

    def records(self, measurer: Measurer) -> Iterable[Record]:
        """May be called more than once, and by two threads at a time, each with a measurer of its own."""
        raise NotImplementedError

    def unmeasured(self) -> Iterable[Record]:
        """What can still be recorded when measuring fails."""
        return ()

    def lighten(self) -> None:
        """Let go of most of the content, at the price of an estimated size."""


class Measured(Job):
    """A record that needs no measuring."""

    needs_measurer = False

    def __init__(self, kind: type[ModelCall | TaskEvent], fields: dict[str, Any], span: Span) -> None:
        super().__init__(fields, span)
        self._record = kind(**fields)

    def records(self, measurer: Measurer) -> Iterable[Record]:
        return (self._record,)


class KeptResult(Struct):
    """A result's content; or, when `chars` is set, only the start of it."""

    content: Content
    chars: int | None = None
    digest: int = 0  # of the whole text, so that it still equals results that were measured whole

    @property
    def weight(self) -> int:
        return self.content.body.__sizeof__()

    def lighten(self) -> None:
        body = self.content.body
        if len(body) > _EXCERPT_CHARS:
            head = body[:_EXCERPT_CHARS]
            self.digest = digest(body) if isinstance(body, str) and self.chars is None else 0
            text = head if isinstance(head, str) else head.decode("utf-8", "ignore")
            self.content, self.chars = self.content._replace(body=text), self.chars or len(body)

    def measure(self, measurer: Measurer) -> Size | None:
        if self.chars is None:
            return measurer.result(self.content)
        size = measurer.excerpt(self.content.text()[:_EXCERPT_CHARS], self.chars)
        media = self.content.media_count, self.content.media_bytes
        return replace(size, digest=self.digest or size.digest, media_count=media[0], media_bytes=media[1])


def keep(value: Any) -> KeptResult | None:
    """A copy of what the model would get. None when that is unknown."""
    with shield:
        return KeptResult(content) if (content := snapshot(value)) else None
    return None


class Uncopied:
    """A result that its tool has promised not to change, so that reading it can wait for the background."""

    def __init__(self, value: Any) -> None:
        self.value, self.weight = value, _guess_bytes(value)


def _guess_bytes(value: Any, depth: int = 4) -> int:
    """The memory that a value holds, judged by the first items of each container."""
    kind = type(value)
    if kind is str or kind is bytes:
        return len(value) + _OBJECT_BYTES
    if kind not in (list, tuple, dict):
        return _OBJECT_BYTES if kind.__module__ == "builtins" else _UNKNOWN_BYTES
    if not depth or not value:
        return _OBJECT_BYTES * (1 + len(value))
    if kind is not dict:
        return len(value) * _guess_bytes(value[0], depth - 1)
    total = _OBJECT_BYTES * len(value)
    for item in islice(value.values(), _GUESSED_KEYS):
        if type(item) is str:
            total += len(item)
        elif type(item) in (list, dict):
            total += _guess_bytes(item, depth - 1)
    return total


class ToolJob(Job):
    """One tool call. `arguments` is their JSON; `fields` are further fields of the `ToolCall`."""

    def __init__(
        self,
        common: dict[str, Any],
        span: Span | None,
        fields: dict[str, Any],
        arguments: str | bytes | None,
        result: KeptResult | Uncopied | None,
        unguarded: KeptResult | None = None,
        binder: Binder | None = None,
    ) -> None:
        super().__init__(common, span)
        self._fields, self._binder = fields, binder
        self._arguments, self._result, self._unguarded = arguments, result, unguarded
        self._weigh()

    def records(self, measurer: Measurer) -> Iterable[Record]:
        fields, result, arguments = self._fields, self._kept(), None
        before = self._unguarded.measure(measurer) if self._unguarded else None
        if self._arguments is not None:
            declared = self._binder.declared() if self._binder else None
            arguments = measurer.arguments(self._arguments, fields["tool"], declared)
        if result and result.content.error:
            fields = {"error": "tool_error", **fields}
        yield ToolCall(
            **self.common,
            **fields,
            arguments=arguments,
            result=result.measure(measurer) if result else None,
            unguarded_chars=before.chars if before else None,
            unguarded_tokens=before.tokens if before else None,
        )

    def unmeasured(self) -> Iterable[Record]:
        yield ToolCall(**self.common, **self._fields)

    def lighten(self) -> None:
        for kept in filter(None, (self._kept(), self._unguarded)):
            kept.lighten()
        if self._arguments and len(self._arguments) > _EXCERPT_CHARS:
            self._arguments = None
        self._weigh()

    def _kept(self) -> KeptResult | None:
        if isinstance(result := self._result, Uncopied):
            self._result = result = keep(result.value)
        return result

    def _weigh(self) -> None:
        self.weight = len(self._arguments or "")
        for kept in (self._result, self._unguarded):
            if kept is not None:
                self.weight += kept.weight

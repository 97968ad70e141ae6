"""The part of a result that the model reads, and how to put something else in its place."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

from toolscope.errors import warn_once
from toolscope.guard._limit import NO_LIMIT, Limit, Written
from toolscope.measure import Content, snapshot
from toolscope.measure.content import content_of, encode, is_blocks
from toolscope.measure.exact_json import read_exactly, write_exactly
from toolscope.measure.json_text import JSON_START, parse_json

SHORTEST = "[truncated]"

_BYTES = (bytes, bytearray, memoryview)
# A longer tuple is a list of rows.
_LONGEST_RECORD = 5


class Payload:
    """A result's `text`, as the measurer sees it. Text comes back as text, and data as data."""

    def __init__(self, value: Any, content: Content, rebuild: Callable[[Any], Any]) -> None:
        self.content, self._value, self._rebuild = content, value, rebuild
        self._blocks = is_blocks(value)
        self._is_data = not self._blocks and (
            isinstance(content.body, bytes) or isinstance(value, (dict, list, tuple))
        )

    @cached_property
    def text(self) -> str:
        if self._is_data and isinstance(body := self.content.body, bytes) and b"null" in body:
            return Content(encode(self._value, exact=True)).text()  # a null may stand for inf or NaN
        return self.content.text()

    @cached_property
    def _has_non_finite(self) -> bool:
        return "NaN" in self.text or "Infinity" in self.text

    @cached_property
    def document(self) -> dict[str, Any] | list[Any] | None:
        """A copy as plain data, when it is a JSON object or array."""
        if (document := _parse(self.text)) is None and self._blocks and isinstance(self._value, list):
            # MCP servers send a list as one block for each row.
            rows = [_parse(content.text()) for block in self._value if (content := _text_in(block))]
            return rows if rows and None not in rows else None
        return document

    @property
    def can_become_text(self) -> bool:
        """Whether `with_text` loses nothing but the form. A link to a resource is more than its text."""
        blocks = (self._value if isinstance(self._value, list) else [self._value]) if self._blocks else []
        return all(_is_text_block(block) or not _text_in(block) for block in blocks)

    def render(self, document: Any) -> str:
        """The text that the model would get for `with_document(document)`."""
        if self._is_data:
            return Content(encode(document, exact=self._has_non_finite)).text()
        return write_exactly(document)

    def written(self, document: Any) -> Written:
        """`render`, and for data also what `json.dumps` makes of it: the two spell some floats differently."""
        text = self.render(document)
        return (text, _dumps(text)) if self._is_data else text

    def fits(self, limit: Limit) -> bool:
        """Whether the result is within the limit as it stands, however it is written."""
        if limit == NO_LIMIT:
            return True
        return limit.fits(self.text) and (not self._is_data or limit.fits(_dumps(self.text)))

    def limit_on_text(self, limit: Limit) -> Limit:
        """What a text must fit, for `with_text(text)` to fit `limit`."""
        return limit

    def with_document(self, document: Any) -> Any:
        text = write_exactly(document)
        return self._rebuild(json.loads(text)) if self._is_data else self.with_text(text)

    def emptied(self) -> Payload:
        """A payload that writes as this one does, and does not keep the data alive."""
        return Payload(
            self._value if self._blocks else [] if self._is_data else "", Content(""), self._rebuild
        )

    def with_text(self, text: str) -> Any:
        if not self._blocks:
            return self._rebuild(text)
        blocks = self._value if isinstance(self._value, list) else [self._value]
        media = [block for block in blocks if not _text_in(block)]
        model = next((block for block in blocks if _is_text_block(block)), None)
        if model is None:
            model = {"type": "text"} if all(isinstance(block, dict) for block in blocks) else ""
        block = text if isinstance(model, str) else _replaced(model, "text", text)
        return self._rebuild([block, *media] if media or blocks is self._value else block)


class _TuplePayload(Payload):
    """A short tuple, such as `(stdout, stderr)`. Its items are fields and not rows, and it stays a tuple.

    In `document` the items have their positions as keys. What a guard adds goes with the heaviest item.
    """

    def __init__(self, value: tuple[Any, ...], content: Content, rebuild: Callable[[Any], Any]) -> None:
        super().__init__(value, content, rebuild)
        self._keys = [str(index) for index in range(len(value))]
        self._make = getattr(value, "_make", tuple)

    @cached_property
    def document(self) -> dict[str, Any] | None:
        return None if (items := _parse(self.text)) is None else dict(zip(self._keys, items, strict=True))

    @property
    def can_become_text(self) -> bool:
        return False

    @cached_property
    def _heaviest(self) -> int:
        sizes = [len(encode(item)) for item in self._value]
        return sizes.index(max(sizes))

    def render(self, document: Any) -> str:
        return super().render(self._items(document))

    def limit_on_text(self, limit: Limit) -> Limit:
        return replace(limit, frame=lambda text: Content(encode(self._around(text))).text())

    def with_document(self, document: Any) -> Any:
        items = json.loads(write_exactly(self._items(document)))
        if not isinstance(items, list):
            return self._rebuild(items)
        for index, key in enumerate(self._keys):
            if self.document and index != self._heaviest and document[key] == self.document[key]:
                items[index] = self._value[index]
        return self._rebuild(self._make(items))

    def with_text(self, text: str) -> Any:
        return self._rebuild(text if text == SHORTEST else self._make(self._around(text)))

    def emptied(self) -> Payload:
        emptied = _TuplePayload(self._make(self._around("")), Content(""), self._rebuild)
        emptied._heaviest = self._heaviest
        return emptied

    def _around(self, text: str) -> list[str | None]:
        return [text, *(None for _ in self._keys[1:])]

    def _items(self, document: dict[str, Any]) -> Any:
        """The document itself when a limit has left no room for some item."""
        if not all(key in document for key in self._keys):
            return document
        items = [document[key] for key in self._keys]
        added = {key: value for key, value in document.items() if key not in self._keys}
        if isinstance(items[self._heaviest], str) and added.get("truncated"):
            items[self._heaviest] += "\n" + added.get("notice", SHORTEST)
        elif added:
            items[self._heaviest] = annotated(items[self._heaviest], added)
        return items


def open_payload(result: Any, rebuild: Callable[[Any], Any] = lambda value: value) -> Payload | None:
    """None for what a guard has to leave alone: an iterator, or an instruction to the framework."""
    if (field := content_of(result)) is not None:
        inner = result[field] if isinstance(result, dict) else getattr(result, field)
        return open_payload(inner, lambda value: rebuild(_replaced(result, field, value)))
    first = result[0] if isinstance(result, list) and result else result
    if any(kind.__name__ == "ToolOutputMixin" for kind in type(first).__mro__):  # LangGraph's Command
        return None
    if (content := snapshot(result)) is None:
        warn_once("guard iterator", "a guarded tool returned an iterator, which guards leave alone.")
        return None
    if isinstance(result, _BYTES) and not content.media_count:  # text, which goes back as bytes
        return open_payload(content.text(), lambda text: rebuild(text.encode("utf-8", "replace")))
    if isinstance(result, tuple) and 2 <= len(result) <= _LONGEST_RECORD:
        return _open_tuple(result, content, rebuild)
    return Payload(result, content, rebuild)


def _open_tuple(items: tuple[Any, ...], content: Content, rebuild: Callable[[Any], Any]) -> Payload | None:
    """Bytes of text, as from `Popen.communicate`, are cut as text and go back as bytes."""
    texts = {
        index: text.text()
        for index, item in enumerate(items)
        if type(item) is bytes and (text := _text_in(item))
    }
    if not texts:
        return _TuplePayload(items, content, rebuild)
    positions = set(texts)

    def as_bytes(value: Any) -> Any:
        if not isinstance(value, tuple):
            return rebuild(value)
        return rebuild(
            tuple(
                item.encode("utf-8", "replace") if index in positions and isinstance(item, str) else item
                for index, item in enumerate(value)
            )
        )

    return open_payload(tuple(texts.get(index, item) for index, item in enumerate(items)), as_bytes)


def annotated(document: Any, fields: dict[str, Any]) -> dict[str, Any]:
    """The document with these fields beside its own, none of which is overwritten."""
    if isinstance(document, dict) and fields.keys().isdisjoint(document):
        return {**document, **fields}
    return {"rows" if isinstance(document, list) else "result": document, **fields}


def _parse(text: str) -> dict[str, Any] | list[Any] | None:
    return read_exactly(text) if JSON_START.match(text) else None


def _dumps(text: str) -> str:
    """JSON text as Python's own encoder writes the same data."""
    data = parse_json(text, lenient=True)
    return text if data is None else json.dumps(data, ensure_ascii=False)


def _text_in(block: Any) -> Content | None:
    content = snapshot(block)
    return None if content is None or content.media_count else content


def _is_text_block(block: Any) -> bool:
    text = block.get("text") if isinstance(block, dict) else getattr(block, "text", block)
    return isinstance(text, str) and _text_in(block) is not None


def _replaced(holder: Any, field: str, value: Any) -> Any:
    if isinstance(holder, dict):
        return {**holder, field: value}
    holder = copy.copy(holder)
    object.__setattr__(holder, field, value)
    return holder

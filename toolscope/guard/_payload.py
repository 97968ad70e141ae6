"""The part of a result that the model reads, and how to put something else in its place."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

from toolscope.errors import warn_once
from toolscope.guard._limit import Limit, Written
from toolscope.measure import Content, snapshot
from toolscope.measure.content import content_of, encode, is_blocks
from toolscope.measure.json_text import parse_json

Path = tuple[str, ...]

SURROGATE = re.compile("[\ud800-\udfff]")
_JSON_START = re.compile(r"\s*[\[{]")
_ROWS_DEPTH = 3
_BYTES = (bytes, bytearray, memoryview)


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

    def render(self, document: Any) -> str:
        """The text that the model would get for `with_document(document)`."""
        if self._is_data:
            return Content(encode(document, exact=self._has_non_finite)).text()
        text = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
        return SURROGATE.sub(lambda half: f"\\u{ord(half[0]):04x}", text)

    def written(self, document: Any) -> Written:
        """`render`, and for data also what `json.dumps` makes of it: the two spell some floats differently."""
        text = self.render(document)
        return (text, _dumps(document) or text) if self._is_data else text

    def fits(self, limit: Limit) -> bool:
        """Whether the result is within the limit as it stands, however it is written."""
        if not limit.fits(self.text):
            return False
        if not self._is_data:
            return True
        dumped = _dumps(self.document) or self.text
        return dumped == self.text or limit.fits(dumped)

    def with_document(self, document: Any) -> Any:
        return self._rebuild(document) if self._is_data else self.with_text(self.render(document))

    def writer(self) -> Callable[[Any], Any]:
        """`with_document`, for later use: it does not keep the data alive."""
        blank = self._value if self._blocks else [] if self._is_data else ""
        return Payload(blank, Content(""), self._rebuild).with_document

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


def open_payload(result: Any, rebuild: Callable[[Any], Any] = lambda value: value) -> Payload | None:
    """None for what a guard has to leave alone: an iterator, or an instruction to the framework."""
    if has_artifact(result):
        artifact = result[1]
        return open_payload(result[0], lambda value: rebuild((value, artifact)))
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
    return Payload(result, content, rebuild)


def locate_rows(document: Any, depth: int = _ROWS_DEPTH) -> tuple[Path, list[Any]]:
    """The heaviest list in a document, of objects or of anything else, and the keys that lead to it."""
    if isinstance(document, list):
        return (), document
    found: list[tuple[Path, list[Any]]] = []
    if isinstance(document, dict) and depth:
        for key, value in document.items():
            path, rows = locate_rows(value, depth - 1)
            if rows:
                found.append(((key, *path), rows))
    return found[0] if len(found) == 1 else max(found, key=lambda at: len(encode(at[1])), default=((), []))


def with_rows(document: Any, path: Path, rows: Any) -> Any:
    return {**document, path[0]: with_rows(document[path[0]], path[1:], rows)} if path else rows


def annotated(document: Any, fields: dict[str, Any]) -> dict[str, Any]:
    """The document with these fields beside its own, none of which is overwritten."""
    if isinstance(document, dict) and fields.keys().isdisjoint(document):
        return {**document, **fields}
    return {"rows" if isinstance(document, list) else "result": document, **fields}


def has_artifact(value: Any) -> bool:
    """Wider than the measurer's rule, since LangChain raises when a pair with rows in it loses its shape."""
    if type(value) is not tuple or len(value) != 2:
        return False
    content, artifact = value
    if isinstance(content, dict):
        return not (isinstance(artifact, dict) and artifact.keys() == content.keys())
    return isinstance(content, (str, list, *_BYTES)) or is_blocks(content)


def _parse(text: str) -> dict[str, Any] | list[Any] | None:
    document: dict[str, Any] | list[Any] | None = None
    if _JSON_START.match(text):
        document = parse_json(text, lenient=True)
    return document


def _dumps(value: Any) -> str | None:
    try:
        return json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        return None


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

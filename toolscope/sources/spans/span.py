"""A finished span, the same whether it came from the SDK, OTLP/JSON or protobuf."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import Struct

from toolscope.measure.usage import as_count


class Event(NamedTuple):
    name: str
    attributes: Mapping[str, Any]


class Span(Struct, frozen=True, kw_only=True):
    """Ids are lower-case hex, and times are nanoseconds since the epoch."""

    trace_id: str
    id: str
    parent_id: str = ""
    name: str = ""
    scope: str = ""  # the instrumentation that made it
    started_at: int = 0
    ended_at: int = 0
    attributes: Mapping[str, Any] = {}
    resource: Mapping[str, Any] = {}
    events: tuple[Event, ...] = ()
    failed: bool = False
    serves: bool = False  # its kind is SERVER
    dropped_attributes: int = 0
    dropped_events: int = 0
    attribute_limit: int | None = None  # the length at which the SDK cuts a value; OTLP does not say

    def get(self, *keys: str) -> Any:
        """The value of the first of these attributes that it has."""
        attributes = self.attributes
        for key in keys:
            if key in attributes and (value := attributes[key]) is not None:
                return value
        return None

    def text(self, *keys: str) -> str:
        """The same for a name or an id; empty when there is none."""
        attributes = self.attributes
        for key in keys:  # this is asked a dozen times of each span, so it does without a call of `get`
            if key in attributes and (value := attributes[key]) is not None:
                return str(value) if isinstance(value, (str, int)) else ""
        return ""

    def event(self, name: str) -> Mapping[str, Any]:
        """The attributes of its first event of this name."""
        return next((event.attributes for event in self.events if event.name == name), {})

    def count(self, *keys: str) -> int | None:
        return as_count(self.get(*keys))

"""toolscope's own spans. Each carries its whole record, so a store can be rebuilt from spans alone."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from typing import Any

import msgspec

from toolscope.labels import as_labels
from toolscope.measure.json_text import parse_json
from toolscope.records import Labels, ModelCall, Record, Size, TaskEvent, ToolCall

SCOPE = "toolscope"
# Put on every span that starts inside a task, whoever made the span.
TASK_ID = "toolscope.task.id"
VARIANT = "toolscope.variant"
LABELS = "toolscope.labels"  # a JSON object

_KIND = "toolscope.record"
_RESULT = "toolscope.result."
_PREFIXES = {"tool": "toolscope.call.", "model": "toolscope.model.", "task": "toolscope.task."}
_IN_SPAN = frozenset({"type", "id", "trace_id", "parent_id", "started_at", "ended_at", "service", "variant"})
# How the names of hashes and times end. JavaScript backends would round them, since they pass 53 bits.
_WIDE_NUMBERS = ("digest", "_at", "measured_with", "run", "run_so_far", "run_sizes")
_TYPES: dict[str, type[Record]] = {"tool": ToolCall, "model": ModelCall, "task": TaskEvent}


def to_attributes(record: Record, repeat_count: int = 0) -> dict[str, Any]:
    """Usage goes under our own names: under the conventions', a backend would bill it a second time."""
    fields = msgspec.to_builtins(record)
    attributes = {_KIND: fields["type"], VARIANT: record.variant}
    result = fields.pop("result", None)
    task_id = fields.pop("task_id")
    if fields.pop("labels", None):
        attributes[LABELS] = labels_attribute(record.labels)
    if record.named_by == "task":
        attributes[TASK_ID] = task_id
    if repeat_count:
        attributes["toolscope.call.repeat_count"] = repeat_count
    if result is not None:
        attributes.update(_flat(_RESULT, {"truncation": "none", "basis": "counted", **result}))
    attributes.update(_flat(_PREFIXES[fields["type"]], fields))
    return attributes


def from_attributes(attributes: Mapping[str, Any], **common: Any) -> Record | None:
    """The record in one of our spans. `common` has the fields that every span gives: ids, times and task."""
    kind = attributes.get(_KIND)
    if kind not in _TYPES:
        return None
    fields = _nested(_PREFIXES[kind], attributes)
    if result := _nested(_RESULT, attributes):
        fields["result"] = result
    own: dict[str, Any] = {"origin": fields["origin"]} if "origin" in fields else {}
    own["labels"] = as_labels(dict((*common.get("labels", ()), *labels_in(attributes))))
    return msgspec.convert({**fields, **common, **own}, _TYPES[kind], strict=False)


@functools.lru_cache(maxsize=256)
def labels_attribute(labels: Labels) -> str:
    return json.dumps(dict(labels), separators=(",", ":"))


def labels_in(attributes: Mapping[str, Any]) -> Labels:
    """The labels that `task` and `init` put on a span."""
    given = parse_json(text) if isinstance(text := attributes.get(LABELS), str) else None
    return as_labels(given) if isinstance(given, dict) else ()


@functools.cache
def _json_fields() -> frozenset[str]:
    """The fields that go as JSON text: wide numbers, and nested values, since span attributes are flat."""
    kinds = msgspec.inspect

    def is_nested(kind: kinds.Type) -> bool:
        if isinstance(kind, kinds.UnionType):
            return any(map(is_nested, kind.types))
        return isinstance(kind, (kinds.StructType, kinds.CollectionType, kinds.TupleType, kinds.DictType))

    return frozenset(
        field.name
        for struct in kinds.multi_type_info([*_TYPES.values(), Size])
        if isinstance(struct, kinds.StructType)
        for field in struct.fields
        if field.name.endswith(_WIDE_NUMBERS) or is_nested(field.type)
    )


def _flat(prefix: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    as_json = _json_fields()
    return {
        prefix + name: json.dumps(value, separators=(",", ":")) if name in as_json else value
        for name, value in fields.items()
        if name not in _IN_SPAN
    }


def _nested(prefix: str, attributes: Mapping[str, Any]) -> dict[str, Any]:
    fields = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            name = key.removeprefix(prefix)
            if isinstance(value, str) and name in _json_fields():
                value = parse_json(value)  # None, and so unknown, if a length limit cut it short
            if value is not None:
                fields[name] = value
    return fields

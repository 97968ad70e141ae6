"""A record comes back whole from the span that carries it."""

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import inspect as kinds
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from toolscope.instrument.export import as_span
from toolscope.labels import as_labels
from toolscope.records import ModelCall, TaskEvent, ToolCall
from toolscope.sources.spans import SpanReader
from toolscope.sources.spans.otlp import spans_from_protobuf

TEXT = st.text(max_size=6)


def values(kind, name=""):
    """Made from the types, so that a field that is added later is covered too."""
    if isinstance(kind, kinds.UnionType):
        return st.one_of([values(member) for member in kind.types])
    if isinstance(kind, kinds.StructType):
        return st.builds(kind.cls, **{field.name: values(field.type, field.name) for field in kind.fields})
    if isinstance(kind, kinds.VarTupleType):
        return st.lists(values(kind.item_type), max_size=2).map(tuple)
    if isinstance(kind, kinds.TupleType):
        return st.tuples(*map(values, kind.item_types))
    if isinstance(kind, kinds.LiteralType):
        return st.sampled_from(kind.values)
    if isinstance(kind, kinds.IntType):
        most = 2**32 if name == "outline" else kind.le  # the one hash of 32 bits
        return st.integers(0, most) | st.just(most)
    simple = {kinds.FloatType: st.floats(0, 1e6), kinds.BoolType: st.booleans(), kinds.NoneType: st.none()}
    return {**simple, kinds.StrType: TEXT}[type(kind)]


RECORDS = st.one_of([values(kind) for kind in kinds.multi_type_info([ToolCall, ModelCall, TaskEvent])])


@settings(max_examples=60)
@given(record=RECORDS)
def test_every_field_survives_otlp(measurer, record):
    record = msgspec.structs.replace(
        record,
        id="ab" * 8,
        trace_id="cd" * 16,
        parent_id="ef" * 8,
        task_id="t",
        named_by="task",
        service="shop",
        origin="toolscope",
        started_at=5,
        ended_at=2**62 + 1,
        labels=as_labels({f"key {key}": value for key, value in record.labels}),
    )
    span = as_span(record)
    # A backend in JavaScript would round anything wider.
    assert all(abs(value) < 2**53 for value in span.attributes.values() if isinstance(value, int))
    (arrived,) = spans_from_protobuf(encode_spans([span]))
    assert SpanReader(measurer).read(arrived) == [record]

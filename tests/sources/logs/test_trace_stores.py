"""Real spans give the same figures after what a trace store does to them.

`benchmarks/phoenix_export.py` does this with the real Phoenix, which is too heavy for a test.
"""

import json

import pytest

from toolscope.sources.spans import spans_from_json

FILES = [
    *(f"captures/{name}/spans.json" for name in ("genai-auto-openinference", "genai-auto-otel", "vercel")),
    *(f"captures/{name}/spans.json" for name in ("litellm-otel", "llamaindex-nostream", "mcp-http-otel")),
    *(
        f"spans/{name}/spans.otlp.jsonl"
        for name in ("smolagents", "pydantic-ai-mcp", "langchain-openllmetry")
    ),
    "spans/langchain-openinference-long/spans.otlp.jsonl",
    "captures/vercel-legacy/spans.json",
]
FIGURES = """SELECT tool, count(*) AS calls, sum(carried_tokens) AS carried_tokens,
    (SELECT count(*) FROM definitions WHERE variant = '{0}') AS definitions,
    (SELECT (count(*), sum(model_calls), sum(input_tokens), sum(loops))::TEXT FROM tasks WHERE variant = '{0}')
    FROM tool_calls WHERE variant = '{0}' GROUP BY tool ORDER BY tool"""


def in_phoenix(span):
    """Without its scope, kind, resource and count of dropped attributes, and with a translation of `gen_ai.*`."""
    attributes = dict(span.attributes)
    kind = attributes.pop("openinference.span.kind", "UNKNOWN")
    if operation := attributes.get("gen_ai.operation.name"):
        kind = {"execute_tool": "TOOL", "invoke_agent": "AGENT"}.get(operation, "LLM")
        attributes |= {"llm.model_name": "translated", "llm.input_messages.1.message.role": "tool"}
    return {
        "name": span.name,
        "context": {"trace_id": span.trace_id, "span_id": span.id},
        "parent_id": span.parent_id or None,
        "span_kind": kind,
        "start_time": span.started_at,
        "end_time": span.ended_at,
        "attributes": attributes,
        "status_code": "ERROR" if span.failed else "OK",
    }


def in_jaeger(span):
    """With its arrays as JSON, and without its count of dropped attributes."""
    tags = {**span.attributes, "otel.scope.name": span.scope, "span.kind": "server" * span.serves}
    fields = {
        "traceID": span.trace_id,
        "spanID": span.id,
        "operationName": span.name,
        "references": [{"refType": "CHILD_OF", "spanID": span.parent_id}],
        "startTime": span.started_at // 1000,
        "duration": (span.ended_at - span.started_at) // 1000,
        "tags": [{"key": k, "value": json.dumps(v) if isinstance(v, list) else v} for k, v in tags.items()],
        "process": {"serviceName": "agent"},
    }
    return {"traceID": span.trace_id, "spans": [fields]}


@pytest.mark.parametrize(
    ("exported", "name"),
    [*((in_phoenix, name) for name in FILES), *((in_jaeger, name) for name in FILES[-2:])],
)
def test_an_export_gives_the_figures_of_its_spans(shared, cli, sql, tmp_path, exported, name):
    requests = map(json.loads, (shared / name).read_text().splitlines())
    rows = [exported(span) for request in requests for span in spans_from_json(request)]
    (tmp_path / "export.json").write_text(json.dumps(rows[::-1] if exported is in_phoenix else rows))
    cli("import", shared / name, "--variant", "sent")
    cli("import", tmp_path / "export.json", "--variant", "exported")
    sent, found = ([list(row.values()) for row in sql(FIGURES.format(it))] for it in ("sent", "exported"))
    assert sent
    assert found == sent


def test_the_route_that_lists_spans_as_otlp(cli, sql, tmp_path):
    stated = {"openinference.span.kind": "TOOL", "tool.name": "search", "output.value": "No such page."}
    span = {
        "attributes": [
            {"key": key, "value": {"int_value": None, "string_value": value}} for key, value in stated.items()
        ],
        "events": None,
        "name": "search",
        "parent_span_id": None,
        "span_id": "0c52f81f7f12e6a1",
        "trace_id": "0a5d22f20626b2e6d29143bd3a6a27dd",
        "start_time_unix_nano": 1798213624898999808,
        "end_time_unix_nano": 1798213625643019008,
        "status": {"code": 2, "message": None},
    }
    (tmp_path / "page.json").write_text(json.dumps({"data": [span], "next_cursor": None}))
    cli("import", tmp_path / "page.json")
    assert sql("SELECT tool, chars, error FROM tool_calls") == [
        {"tool": "search", "chars": 13, "error": "tool_error"}
    ]

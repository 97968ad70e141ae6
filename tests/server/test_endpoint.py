"""The agent's side: where its records go, and what it does when they cannot."""

import sys
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider, sampling
from peers import PRIVATE, hook, until

import toolscope
from toolscope.instrument import export, runtime
from toolscope.sources.spans import spans_from_protobuf

search = toolscope.tool(lambda who: PRIVATE, name="search")


@pytest.fixture
def backend(monkeypatch):
    monkeypatch.delenv("TOOLSCOPE_STORE")
    with hook() as listening:
        yield listening
        listening.open.set()
        runtime.shutdown()


def spans(backend):
    bodies = [request.body for request in backend.requests if request.status == 200]
    return [
        span for body in bodies for span in spans_from_protobuf(ExportTraceServiceRequest.FromString(body))
    ]


def test_an_endpoint_replaces_the_store_gets_no_content_and_no_other_backends_keys(
    backend, monkeypatch, measurer
):
    measurer.prepare()  # or estimates are sent ahead of the measured spans
    alerts = []
    with hook() as other:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", other.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20theirs,x-api-key=theirs")
        toolscope.init(endpoint=backend.url, alerts=[alerts.append])
        with toolscope.task("t"):
            for _ in range(3):
                search(PRIVATE)
        assert toolscope.flush()
    assert [span.get("toolscope.call.repeat_count") for span in spans(backend)] == [1, 2, 3, None]
    assert not any(secret in repr(backend.requests) for secret in ("Larch", "theirs"))
    assert (other.requests, alerts[0].count, Path(".toolscope").exists()) == ([], 3, False)


def test_the_standard_variables_are_ours_until_the_application_has_a_provider(
    backend, monkeypatch, python, sql
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"{backend.url}/otel")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=k")
    python("""
        import os, toolscope
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider

        toolscope.tool(lambda: "x", name="before")()
        assert toolscope.flush() and not os.path.exists(".toolscope")
        trace.set_tracer_provider(TracerProvider())
        toolscope.tool(lambda: "x", name="after")()
    """)
    assert [span.name for span in spans(backend)] == ["execute_tool before"]
    assert (backend.requests[0].path, backend.requests[0].headers["x-api-key"]) == ("/otel/v1/traces", "k")
    assert sql("SELECT tool FROM tool_calls") == [{"tool": "after"}]


@pytest.mark.parametrize("obstacle", ["provider", "grpc", "no extra", "exporter off"])
def test_variables_that_are_not_ours_to_use_leave_the_store_on(backend, monkeypatch, sql, caplog, obstacle):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc" if obstacle == "grpc" else "http/protobuf")
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none" if obstacle == "exporter off" else "otlp")
    if obstacle == "no extra":
        monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http.trace_exporter", None)
    toolscope.init(tracer_provider=TracerProvider(shutdown_on_exit=False) if obstacle == "provider" else None)
    search("x")
    assert (sql("SELECT tool FROM tool_calls"), backend.requests) == ([{"tool": "search"}], [])
    assert ("stay in the store" in caplog.text) == (obstacle in ("grpc", "no extra"))


def test_a_disabled_sdk_sends_and_alerts_nothing(backend, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    toolscope.init(endpoint=backend.url, alerts=[backend.url])
    with toolscope.task("t"):
        assert [search("x") for _ in range(4)] == [PRIVATE] * 4
    assert toolscope.flush()
    assert backend.requests == []


def test_what_a_stalled_endpoint_missed_is_counted_when_it_returns(backend, monkeypatch):
    monkeypatch.setattr(export, "QUEUE_RECORDS", 10)
    backend.open.clear()
    toolscope.init(endpoint=backend.url)
    with toolscope.task("t"):
        for number in range(49):
            search(number)
    assert runtime.active().recorder._worker.flush(60)
    backend.open.set()
    assert not toolscope.flush()
    dropped = [span.count("toolscope.task.dropped") for span in spans(backend)]
    assert dropped.count(None) <= 20
    assert sum(count or 1 for count in dropped) == 50


def test_a_refused_batch_is_sent_again(backend):
    backend.statuses = [500]
    toolscope.init(endpoint=backend.url)
    search("x")
    assert len(until(lambda: spans(backend))) == 1


def test_exit_does_not_wait_for_a_stalled_endpoint(backend, python):
    backend.open.clear()
    done = python(f"""
        import toolscope
        from toolscope.instrument import runtime
        runtime.EXIT_SECONDS = 0.5
        toolscope.init(endpoint="{backend.url.replace("//", "//me:SECRET@")}")
        toolscope.model_call(model="m", input_tokens=1)
    """)
    assert (done.stdout, backend.requests) == ("", [])
    assert "1 records were dropped" in done.stderr
    assert "SECRET" not in done.stderr


def test_a_bad_endpoint_is_refused_at_set_up():
    with pytest.raises(toolscope.ToolscopeError, match="http://localhost:4318"):
        toolscope.init(endpoint="localhost:4318")


@pytest.mark.parametrize(
    ("sampler", "warns"),
    [
        (sampling.DEFAULT_ON, False),
        (sampling.ParentBasedTraceIdRatio(1.0), False),
        (sampling.ParentBasedTraceIdRatio(0.1), True),
        (sampling.ALWAYS_OFF, True),
    ],
)
def test_sampling_is_warned_of_and_costs_none_of_our_own_calls(backend, caplog, sampler, warns):
    toolscope.init(endpoint=backend.url, tracer_provider=TracerProvider(sampler, shutdown_on_exit=False))
    for number in range(10):
        search(number)
    assert toolscope.flush()
    assert ("sampling is on" in caplog.text, len(spans(backend))) == (warns, 10)

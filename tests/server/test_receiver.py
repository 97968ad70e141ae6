"""The receiver, as a process, against real exporters. These tests share one server, and each has its own tasks."""

import gzip
import json
import random
import re
import subprocess
import time
import zlib
from pathlib import Path

import grpc
import pytest
from google.protobuf.json_format import ParseDict
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcSpanExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from peers import PRIVATE, attributes, need, program, request, root, rounds, serving, span, until

import toolscope
from toolscope.server.otlp_codec import JSON, MAX_BODY_BYTES, MAX_ITEMS, PROTOBUF
from toolscope.server.totals import MAX_TOOLS
from toolscope.settings import Settings
from toolscope.store import open_store

HERE = Path(__file__).parent
START = time.time_ns()


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return open_store(Settings(store=str(tmp_path_factory.mktemp("served"))))


@pytest.fixture(scope="module")
def server(store):
    with serving(
        "--store", store.location, "--grpc-port", 0, environment={"TOOLSCOPE_DOWNLOAD": "false"}
    ) as running:
        yield running


@pytest.fixture
def rows(store):
    return lambda query: store.user_query(query)[1]


def kept(store):
    """Everything in the store as text, the packed records too."""
    with store.reading() as reader:
        tasks = reader.query("SELECT variant, task_id FROM tasks")
        records = [reader.records((task["variant"], task["task_id"])) for task in tasks]
        return repr(records) + store.database.read_bytes().decode("latin-1")


def post(server, body, path="/v1/traces", kind=JSON, encoding="identity"):
    return server.client.post(
        path, content=body, headers={"Content-Type": kind, "Content-Encoding": encoding}
    )


def foreign_call(tracer, **more):
    values = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "lookup", **more}
    tracer.start_span("execute_tool lookup", attributes={**values, "gen_ai.tool.call.result": PRIVATE}).end()


@pytest.mark.parametrize("compression", Compression)
def test_the_python_exporter(server, rows, store, compression):
    provider = TracerProvider(shutdown_on_exit=False)
    exporter = OTLPSpanExporter(f"{server.url}/v1/traces", compression=compression)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    foreign_call(provider.get_tracer("agent"), **{"gen_ai.conversation.id": compression.value})
    provider.shutdown()
    assert rows(f"SELECT tool, chars FROM tool_calls WHERE task_id = '{compression.value}'") == [
        ("lookup", 35)
    ]
    assert "Larch" not in kept(store)


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_the_python_exporter_over_grpc(server, rows, compression):
    provider = TracerProvider(shutdown_on_exit=False)
    exporter = GrpcSpanExporter(server.grpc, insecure=True, compression=compression)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    # Over gRPC's default limit of 4 MiB.
    named = {"gen_ai.conversation.id": compression.name, "padding": "x" * 5 * 2**20}
    foreign_call(provider.get_tracer("agent"), **named)
    provider.shutdown()
    assert rows(f"SELECT chars FROM tool_calls WHERE task_id = '{compression.name}'") == [(35,)]


def test_replies_over_grpc(server):
    with grpc.insecure_channel(server.grpc) as channel:
        for service in ("trace.v1.TraceService", "logs.v1.LogsService"):
            export = channel.unary_unary(f"/opentelemetry.proto.collector.{service}/Export")
            assert export(b"") == b""
            for body, code in (
                (b"\xff\xff", "INVALID_ARGUMENT"),
                (bytes(MAX_BODY_BYTES + 1), "RESOURCE_EXHAUSTED"),
            ):
                with pytest.raises(grpc.RpcError) as refused:
                    export(body, compression=grpc.Compression.Gzip)
                assert refused.value.code().name == code


@pytest.mark.outside
@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_the_javascript_exporter(server, rows, protocol):
    need((HERE / "node_modules").is_dir(), "tests/server/package.json")
    url = f"{server.url}/v1/traces" if protocol == "http" else f"http://{server.grpc}"
    subprocess.run([program("node"), HERE / "agent.js", protocol, url], check=True, timeout=60)
    assert rows(f"SELECT input_tokens, tool_calls, loops FROM tasks WHERE task_id = 'js-{protocol}'") == [
        (700, 4, 1)
    ]


def test_retries_and_disorder_change_nothing(server, rows):
    def run(trace):
        plain_root = span(trace, 1, START, {"gen_ai.conversation.id": f"task-{trace}"}, parent=0, lasts=10**8)
        return [*rounds(trace, range(5), START, tool=f"tool{trace}", task=False), plain_root]

    server.send(run(1))
    *calls, plain_root = run(2)
    for one in [plain_root, *random.Random(1).sample(calls * 2, 2 * len(calls))]:
        assert server.send([one]).json() == {}
    columns = "input_tokens, tool_calls, carried_tokens, wasted_tokens, finished"
    ordered, shuffled = rows(f"SELECT {columns} FROM tasks WHERE task_id IN ('task-1', 'task-2')")
    assert ordered == shuffled
    assert ordered[:2] == (6000, 5)
    until(lambda: server.metrics().get('toolscope_tool_calls_total{tool="tool2"}') == 5)


def test_a_bad_span_does_not_sink_its_batch(server, rows):
    model, tool = rounds(3, [0], START)
    reply = server.send([{**model, "traceId": "not hex"}, None, {**tool, "unknownField": 1}, root(3, START)])
    assert (reply.status_code, reply.json()["partialSuccess"]["rejectedSpans"]) == (200, "2")
    assert rows("SELECT model_calls, tool_calls FROM tasks WHERE task_id = 'task-3'") == [(0, 1)]


def test_other_traffic_makes_no_task(server, rows):
    assert server.send([span(4, 1, START, {"url.full": PRIVATE}, parent=0)]).status_code == 200
    assert rows(f"SELECT * FROM tasks WHERE task_id = '{4:032x}'") == []


def test_replies(server):
    assert (post(server, b"", kind=PROTOBUF).content, post(server, b"{}").json()) == (b"", {})
    for body in (b"{", b"[1]", b'{"resourceSpans": 3, "resourceLogs": 3}', b"[" * 100_000, b"\xff\xfe"):
        for path in ("/v1/traces", "/v1/logs"):
            reply = post(server, body, path)
            assert (reply.status_code, reply.json()["code"]) == (400, 3)
    reply = post(server, b"\xff\xff\xff", kind=PROTOBUF)
    assert (reply.status_code, reply.headers["content-type"]) == (400, PROTOBUF)
    assert "cannot be decoded" in Status.FromString(reply.content).message
    for encoding, body in (("gzip", gzip.compress(b"{}")), ("deflate", zlib.compress(b"{}"))):
        assert post(server, body[:-5], encoding=encoding).status_code == 400
    assert post(server, b"{}", kind="text/plain").status_code == 415
    assert post(server, b"{}", encoding="br").status_code == 415
    assert "/v1/traces" in post(server, b"{}", "/v1/metrics").json()["message"]
    assert server.client.get("/healthz").json() == {"ingest": True, "watcher": True}


def test_the_limit_holds_as_sent_and_as_decompressed(server):
    megabyte, count = b" " * 2**20, MAX_BODY_BYTES // 2**20 + 1
    assert post(server, gzip.compress(megabyte) * count, encoding="gzip").status_code == 413
    assert post(server, iter([megabyte] * count)).status_code == 413
    assert post(server, megabyte * count).status_code == 413
    crowd = ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": [{}] * (MAX_ITEMS + 1)}]}])
    assert post(server, crowd.SerializeToString(), kind=PROTOBUF).status_code == 413
    assert post(server, b"{}").status_code == 200


@pytest.mark.parametrize("kind", [JSON, PROTOBUF])
def test_claude_code_events(server, rows, store, kind):
    def event(name, second, **values):
        personal = {"user.email": "ada@larch.example", "user.account_uuid": "Larch", "session.id": kind}
        return {
            "timeUnixNano": str(START + second * 10**9),
            "body": {"stringValue": f"claude_code.{name}"},
            "attributes": attributes({"event.name": name, "duration_ms": "200", **personal, **values}),
        }

    usage = {"model": "claude", "input_tokens": 10, "output_tokens": "50", "cache_creation_tokens": 990}
    mcp = json.dumps({"mcp_server_name": "crm", "mcp_tool_name": "find"})
    tool = {"tool_name": "mcp_tool", "tool_parameters": mcp, "tool_input": json.dumps({"who": PRIVATE})}
    events = [
        event("user_prompt", 0, prompt=PRIVATE),
        event("api_request", 1, **usage),
        event("tool_result", 2, **tool, tool_use_id="toolu_1", success="true", tool_result_size_bytes="3000"),
        event("api_request", 3, **usage, cache_read_tokens=1000),
        event("tool_result", 4, tool_name="Bash", success="false", error=PRIVATE),
        {**event("tool_result", 5), "timeUnixNano": "0"},
    ]
    document = {"resourceLogs": [{"scopeLogs": [{"logRecords": events}]}]}
    body = (
        json.dumps(document)
        if kind == JSON
        else ParseDict(document, ExportLogsServiceRequest()).SerializeToString()
    )
    for _ in range(2):
        assert b"no usable time" in post(server, body, "/v1/logs", kind).content
    assert rows(f"SELECT input_tokens, model_calls FROM tasks WHERE task_id = '{kind}'") == [(3000, 2)]
    found, failed = rows(
        f"SELECT tool, bytes, tokens_basis, error, tokens FROM tool_calls WHERE task_id = '{kind}' ORDER BY turn"
    )
    assert found[:4] == ("mcp__crm__find", 3000, "usage", None)
    assert 900 < found[4] <= 950
    assert failed == ("Bash", None, None, "tool_error", None)
    assert "larch" not in kept(store).lower()


def test_an_endpoint_gets_the_records_that_a_store_gets(server, store, tmp_path):
    provider = TracerProvider(shutdown_on_exit=False)
    toolscope.init(endpoint=server.url, store=tmp_path / "local", tracer_provider=provider, variant="v2")
    with toolscope.task("sent") as task:
        for number in range(3):
            toolscope.model_call(model="m", input_tokens=100 * (number + 1))
            toolscope.tool(lambda who: PRIVATE, name="search", budget=9)(PRIVATE)
        foreign_call(provider.get_tracer("other"))
        task.resolve()
    foreign_call(provider.get_tracer("other"), **{"gen_ai.conversation.id": "talk"})
    assert toolscope.flush()
    with store.reading() as remote, open_store(Settings(store=str(tmp_path / "local"))).reading() as local:
        for name, count in (("sent", 8), ("talk", 1)):
            assert remote.records(("v2", name)) == local.records(("v2", name))
            assert len(remote.records(("v2", name))) == count


@pytest.mark.outside
def test_metrics_are_bounded_and_pass_promtool(server):
    cut = json.dumps([{"id": number} for number in range(400)])[:2000]
    # Only a recent loop is a live incident, and START is as old as the test run.
    server.send(rounds(5, range(3), time.time_ns(), tool='odd "name"\n', result=cut))
    series = 'toolscope_truncations_total{tool="odd \\"name\\"\\n",truncation="silent"}'
    until(lambda: server.metrics().get(series) == 3)
    many = [rounds(6, [number], START, tool=f"many{number}")[1] for number in range(3 * MAX_TOOLS)]
    post(server, json.dumps(request(many)))
    until(lambda: 'toolscope_result_tokens_total{tool="(other)"}' in server.metrics())
    metrics = server.metrics()
    assert sum(name.startswith("toolscope_result_tokens_total") for name in metrics) <= MAX_TOOLS + 1
    assert metrics['toolscope_incidents{kind="loop"}'] == 1
    text = server.client.get("/metrics").content
    subprocess.run([program("promtool"), "check", "metrics"], input=text, check=True)
    rules = HERE.parents[1] / "examples" / "prometheus-rules.yml"
    subprocess.run(["promtool", "check", "rules", rules], check=True)
    for name in set(re.findall(r"(?<!:)\btoolscope_\w+", rules.read_text())):
        assert f"# TYPE {name} ".encode() in text

"""What one sender may hold of the server: memory, a place in the queue, and time."""

import asyncio
import json
import socket
import threading

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from peers import request, rounds

from toolscope.server import admission, density, otlp_codec
from toolscope.server import http as over_http
from toolscope.server.ingest import Receipt
from toolscope.server.metrics import Metrics, shared_counts
from toolscope.server.status import Status


class Counting:
    """Stands in for measuring, which waits while `free` is clear."""

    def __init__(self):
        self.free = threading.Event()
        self.free.set()

    def receive(self, signal, body, media_type, encoding):
        self.free.wait(60)
        return Receipt(len(body), [])


async def send(taking, size, *, stalls=False):
    async def chunks():
        yield bytes(size)
        if stalls:
            await asyncio.Event().wait()

    try:
        return (await taking.receive("traces", chunks(), otlp_codec.JSON, "identity")).accepted
    except otlp_codec.Refusal as refusal:
        return f"refused with {refusal.status}"


def test_a_stalled_upload_gives_way_or_times_out_with_a_status_that_is_retried(monkeypatch):
    monkeypatch.setattr(admission, "MAX_HELD_BYTES", 100)
    monkeypatch.setattr(admission, "UPLOAD_SECONDS", 0.2)

    async def scene():
        taking = admission.Intake(Counting(), "")
        stalled = [asyncio.ensure_future(send(taking, size, stalls=True)) for size in (70, 30)]
        assert await asyncio.ensure_future(send(taking, 20)) == 20
        assert await asyncio.gather(*stalled) == ["refused with 503"] * 2
        assert await send(taking, 100) == 100  # nothing is left held

    asyncio.run(scene())


def test_a_full_queue_tells_senders_to_retry():
    async def scene():
        taking = admission.Intake(measuring := Counting(), "")
        measuring.free.clear()
        waiting = [asyncio.ensure_future(send(taking, 1)) for _ in range(admission.MAX_REQUESTS + 1)]
        assert await waiting.pop() == "refused with 503"
        measuring.free.set()
        assert set(await asyncio.gather(*waiting)) == {1}

    asyncio.run(scene())


@pytest.mark.parametrize("before", [b"", b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"])
def test_half_sent_headers_time_out(monkeypatch, before):
    monkeypatch.setattr(over_http, "HEADER_SECONDS", 0.3)

    async def scene(listener):
        server = over_http.http_server(
            admission.Intake(Counting(), ""), Metrics(Status, shared_counts(1), 0), 1
        )
        serving = asyncio.ensure_future(server.serve([listener]))
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        if before:
            writer.write(before)
            await reader.readuntil(b"}")
        writer.write(b"POST /v1/traces HTTP/1.1\r\nHo")
        assert await asyncio.wait_for(reader.read(), 30) == b""
        writer.close()
        server.should_exit = True
        await serving

    with socket.create_server(("127.0.0.1", 0)) as listener:
        asyncio.run(scene(listener))


def test_a_body_of_very_many_values_is_refused_before_it_is_decoded(monkeypatch):
    monkeypatch.setattr(density, "MAX_VALUES", 1000)
    crowds = [
        {"spans": [{}] * 1001},
        {"spans": [{"attributes": [{"value": {"array_value": {"values": [{}] * 1001}}}]}]},
    ]
    bodies = [
        *(
            (b'{"x":[' + value * 1001 + b"0]}", otlp_codec.JSON)
            for value in (b"{},", b"[],", b"1,", b'"\\\\",')
        ),
        *(
            (
                ExportTraceServiceRequest(resource_spans=[{"scope_spans": [it]}]).SerializeToString(),
                otlp_codec.PROTOBUF,
            )
            for it in crowds
        ),
    ]
    for body, kind in bodies:
        with pytest.raises(otlp_codec.Refusal, match="over 1,000 values"):
            otlp_codec.decode_spans(body, kind, [])


def test_values_inside_a_result_s_text_do_not_count(monkeypatch):
    monkeypatch.setattr(density, "MAX_VALUES", 1000)
    rows = json.dumps([{"path": 'C:\\"a"\\', "n": n} for n in range(2000)])
    assert (
        len(
            otlp_codec.decode_spans(
                json.dumps(request(rounds(1, [0], 0, result=rows))).encode(), otlp_codec.JSON, []
            )
        )
        == 2
    )
    span = {"trace_id": b"1" * 16, "span_id": b"1" * 8, "start_time_unix_nano": 1, "kind": 1, "name": rows}
    body = ExportTraceServiceRequest(
        resource_spans=[{"scope_spans": [{"spans": [span] * 3}]}]
    ).SerializeToString()
    assert len(otlp_codec.decode_spans(body, otlp_codec.PROTOBUF, [])) == 3


def test_short_messages_are_opened_before_a_body_is_refused(monkeypatch):
    monkeypatch.setattr(density, "MAX_VALUES", 1000)
    span = {"trace_id": b"1" * 16, "span_id": b"1" * 8, "name": "x" * 100}
    request = ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": [span] * 300}]}])
    assert len(otlp_codec.decode_spans(request.SerializeToString(), otlp_codec.PROTOBUF, [])) == 300

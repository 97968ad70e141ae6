"""OTLP over gRPC. It takes the same token and limits as HTTP, and goes through the same queue."""

from __future__ import annotations

import asyncio
import functools
import time
from collections.abc import AsyncGenerator, AsyncIterator

import grpc

from toolscope.errors import ToolscopeError
from toolscope.server import otlp_codec
from toolscope.server.admission import Intake, overloaded
from toolscope.server.metrics import Metrics

_SERVICES = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
}
_CODES = {code.value[0]: code for code in grpc.StatusCode}
# gRPC hands a message over whole and decompressed, so only a few are asked for at once.
_READ_AT_ONCE = 2
_TURN_SECONDS = 2


class _Exports:
    def __init__(self, intake: Intake, metrics: Metrics) -> None:
        self._intake, self._metrics = intake, metrics
        self._reading: dict[asyncio.Future[bytes], float] = {}  # with when each began

    async def export(
        self, signal: str, messages: AsyncIterator[bytes], context: grpc.aio.ServicerContext[bytes, bytes]
    ) -> bytes:
        headers = {name: value for name, value in context.invocation_metadata() or ()}  # noqa: C416
        try:
            self._intake.authorise(str(headers.get("authorization", "")))
            receipt = await self._intake.receive(
                signal, self._message(context), otlp_codec.PROTOBUF, "identity"
            )
        except otlp_codec.Refusal as refusal:
            self._metrics.count_refusal(signal, refusal.status)
            await context.abort(_CODES[otlp_codec.GRPC_CODES[refusal.status]], str(refusal))
        self._metrics.count(signal, receipt)
        return otlp_codec.success(signal, receipt.rejected, otlp_codec.PROTOBUF)

    async def _message(self, context: grpc.aio.ServicerContext[bytes, bytes]) -> AsyncGenerator[bytes, None]:
        await self._wait_for_turn()
        reading = asyncio.ensure_future(context.read())
        self._reading[reading] = time.monotonic()
        try:
            await asyncio.wait([reading])
        finally:
            reading.cancel()
            self._reading.pop(reading, None)
        if reading.cancelled():
            raise overloaded()
        if not isinstance(message := reading.result(), bytes):
            raise otlp_codec.too_large()  # gRPC has refused it already, and gives no reason here
        yield message

    async def _wait_for_turn(self) -> None:
        """A message that has been on its way for long gives up its turn, and its sender retries."""
        arrived = time.monotonic()
        while len(self._reading) >= _READ_AT_ONCE:
            oldest, since = next(iter(self._reading.items()))
            if since < arrived and time.monotonic() - since > _TURN_SECONDS:
                del self._reading[oldest]
                oldest.cancel()
            elif time.monotonic() - arrived > 2 * _TURN_SECONDS:
                raise overloaded()
            else:
                await asyncio.sleep(0.005)


async def start_grpc(address: str, intake: Intake, metrics: Metrics, *, shared: bool) -> grpc.aio.Server:
    """`shared` lets other workers listen on the same port."""
    options = {"grpc.max_receive_message_length": otlp_codec.MAX_BODY_BYTES, "grpc.so_reuseport": int(shared)}
    exports = _Exports(intake, metrics)
    # Declared as a stream, a call is ours before its message is read, so the token is checked first.
    handlers = [
        grpc.method_handlers_generic_handler(
            service,
            {"Export": grpc.stream_unary_rpc_method_handler(functools.partial(exports.export, signal))},
        )
        for signal, service in _SERVICES.items()
    ]
    server = grpc.aio.server(handlers=handlers, options=list(options.items()))
    try:
        server.add_insecure_port(address)
    except RuntimeError:
        raise ToolscopeError(f"Cannot listen on {address}. Choose another port with --grpc-port.") from None
    await server.start()
    return server

"""OTLP over HTTP, with `/healthz` and `/metrics`."""

from __future__ import annotations

import asyncio

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from uvicorn.protocols.http.h11_impl import H11Protocol

from toolscope.server import otlp_codec
from toolscope.server.admission import Intake
from toolscope.server.ingest import Receipt
from toolscope.server.metrics import Metrics
from toolscope.server.otlp_codec import Refusal

HEADER_SECONDS = 10
# Longer than clients keep an idle connection, so that they never send on one that we are closing.
_KEEP_ALIVE_SECONDS = 120


def http_server(intake: Intake, metrics: Metrics, drain_seconds: int) -> uvicorn.Server:
    config = uvicorn.Config(
        _create_app(intake, metrics),
        http=_HeadersInTime,
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=drain_seconds,
    )
    return uvicorn.Server(config)


class _HeadersInTime(H11Protocol):
    """uvicorn itself waits for ever for a request's headers."""

    _closing: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._time_headers()

    def handle_events(self) -> None:
        super().handle_events()
        if self.cycle is not None and not self.cycle.response_complete:
            self._stop_timing()

    def data_received(self, data: bytes) -> None:
        self._time_headers()
        super().data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timing()
        super().connection_lost(exc)

    def _time_headers(self) -> None:
        self._closing = self._closing or self.loop.call_later(HEADER_SECONDS, self.transport.close)

    def _stop_timing(self) -> None:
        if self._closing is not None:
            self._closing.cancel()
            self._closing = None


class _Receiver:
    def __init__(self, intake: Intake, metrics: Metrics) -> None:
        self._intake, self._metrics = intake, metrics

    async def export(self, request: Request) -> Response:
        signal = request.url.path.rpartition("/")[2]
        media_type = _media_type(request)
        try:
            receipt = await self._receive(request, signal, media_type)
        except Refusal as refusal:
            self._metrics.count_refusal(signal, refusal.status)
            return _refuse(request, refusal)
        self._metrics.count(signal, receipt)
        return Response(otlp_codec.success(signal, receipt.rejected, media_type), media_type=media_type)

    async def health(self, request: Request) -> Response:
        working = {"ingest": not self._intake.store_fails, "watcher": self._metrics.status().working}
        return JSONResponse(working, 200 if all(working.values()) else 503)

    async def metrics(self, request: Request) -> Response:
        try:
            self._intake.authorise(request.headers.get("authorization", ""))
        except Refusal as refusal:
            return _refuse(request, refusal)
        return Response(self._metrics.render(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _receive(self, request: Request, signal: str, media_type: str) -> Receipt:
        self._intake.authorise(request.headers.get("authorization", ""))
        encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
        if media_type not in (otlp_codec.JSON, otlp_codec.PROTOBUF):
            raise Refusal(415, f"Content-Type must be {otlp_codec.PROTOBUF} or {otlp_codec.JSON}.")
        if encoding not in otlp_codec.ENCODINGS:
            raise Refusal(415, "Content-Encoding must be gzip, deflate or absent.")
        if int(request.headers.get("content-length", 0)) > otlp_codec.MAX_BODY_BYTES:
            raise otlp_codec.too_large()
        try:
            return await self._intake.receive(signal, request.stream(), media_type, encoding)
        except ClientDisconnect:
            raise Refusal(400, "The connection closed before the body was whole.") from None


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _refuse(request: Request, refusal: Refusal) -> Response:
    media_type = otlp_codec.PROTOBUF if _media_type(request) == otlp_codec.PROTOBUF else otlp_codec.JSON
    headers = {503: {"Retry-After": "1"}, 401: {"WWW-Authenticate": "Bearer"}}.get(refusal.status)
    return Response(otlp_codec.failure(refusal, media_type), refusal.status, headers, media_type)


def _no_such_route(request: Request, error: Exception) -> Response:
    status = getattr(error, "status_code", 404)
    return _refuse(request, Refusal(status, "toolscope takes POST at /v1/traces and /v1/logs."))


def _create_app(intake: Intake, metrics: Metrics) -> Starlette:
    receiver = _Receiver(intake, metrics)
    routes = [
        Route("/v1/traces", receiver.export, methods=["POST"]),
        Route("/v1/logs", receiver.export, methods=["POST"]),
        Route("/healthz", receiver.health),
        Route("/metrics", receiver.metrics),
    ]
    return Starlette(routes=routes, exception_handlers={404: _no_such_route, 405: _no_such_route})

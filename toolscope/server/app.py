"""The HTTP side: who may send, how much at once, and what they are told."""

from __future__ import annotations

import asyncio
import hmac
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from toolscope.errors import warn_once
from toolscope.server import wire
from toolscope.server.ingest import Ingest, Receipt
from toolscope.server.metrics import Metrics
from toolscope.server.supervisor import Supervisor
from toolscope.server.wire import Refusal

# What may be on its way in at once, as sent.
MAX_REQUESTS = 128
MAX_HELD_BYTES = 96 * 2**20
# Exporters give up after 10 seconds. One that has queued this long is better told to retry.
_QUEUE_SECONDS = 5
_UPLOAD_SECONDS = 30
_THREADS = 2


def _overloaded() -> Refusal:
    return Refusal(503, "The server is busy. Retry shortly.")


class _Receiver:
    def __init__(self, ingest: Ingest, watcher: Supervisor, token: str) -> None:
        self._ingest, self._watcher, self._token = ingest, watcher, token
        self._metrics = Metrics(lambda: watcher.status)
        self._threads = ThreadPoolExecutor(_THREADS, "toolscope-ingest")
        self._requests = self._held_bytes = 0
        self._store_fails = False

    async def export(self, request: Request) -> Response:
        signal = request.url.path.rpartition("/")[2]
        media_type = _media_type(request)
        try:
            self._authorise(request)
            receipt = await self._receive(request, signal, media_type)
        except Refusal as refusal:
            self._metrics.requests.labels(signal, refusal.status).inc()
            return _refuse(request, refusal)
        self._metrics.count(signal, receipt)
        return Response(wire.success(signal, receipt.rejected, media_type), media_type=media_type)

    async def health(self, request: Request) -> Response:
        working = {"ingest": not self._store_fails, "watcher": self._watcher.status.working}
        return JSONResponse(working, 200 if all(working.values()) else 503)

    async def metrics(self, request: Request) -> Response:
        try:
            self._authorise(request)
        except Refusal as refusal:
            return _refuse(request, refusal)
        return Response(self._metrics.render(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    def _authorise(self, request: Request) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.strip().encode("latin-1"), self._token.encode())
        if self._token and not (matches and scheme.lower() == "bearer"):
            raise Refusal(401, "Send the server's token as `Authorization: Bearer TOKEN`.")

    async def _receive(self, request: Request, signal: str, media_type: str) -> Receipt:
        encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
        if media_type not in (wire.JSON, wire.PROTOBUF):
            raise Refusal(415, f"Content-Type must be {wire.PROTOBUF} or {wire.JSON}.")
        if encoding not in wire.ENCODINGS:
            raise Refusal(415, "Content-Encoding must be gzip, deflate or absent.")
        if int(request.headers.get("content-length", 0)) > wire.MAX_BODY_BYTES:
            raise wire.too_large()
        with self._admitted() as body:
            try:
                await asyncio.wait_for(self._upload(request, body), _UPLOAD_SECONDS)
            except (asyncio.TimeoutError, ClientDisconnect):
                raise Refusal(408, f"The body did not arrive within {_UPLOAD_SECONDS} seconds.") from None
            arguments = (time.monotonic(), signal, body, media_type, encoding)
            return await asyncio.get_running_loop().run_in_executor(self._threads, self._work, *arguments)

    @contextmanager
    def _admitted(self) -> Iterator[bytearray]:
        if self._requests >= MAX_REQUESTS:
            raise _overloaded()
        self._requests += 1
        body = bytearray()
        try:
            yield body
        finally:
            self._requests -= 1
            self._held_bytes -= len(body)

    async def _upload(self, request: Request, body: bytearray) -> None:
        async for chunk in request.stream():
            if len(body) + len(chunk) > wire.MAX_BODY_BYTES:
                raise wire.too_large()
            if self._held_bytes + len(chunk) > MAX_HELD_BYTES:
                raise _overloaded()
            body += chunk
            self._held_bytes += len(chunk)

    def _work(
        self, queued_at: float, signal: str, body: bytearray, media_type: str, encoding: str
    ) -> Receipt:
        if time.monotonic() - queued_at > _QUEUE_SECONDS:
            raise _overloaded()
        try:
            receipt = self._ingest.receive(signal, bytes(body), media_type, encoding)
        except Refusal as refusal:
            self._store_fails = self._store_fails or refusal.status == 503
            raise
        except Exception as error:
            # A 500 is never retried, and a traceback could quote content.
            warn_once(f"ingest {type(error).__name__}", f"a request failed with {type(error).__name__}.")
            raise _overloaded() from None
        self._store_fails = False
        return receipt


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _refuse(request: Request, refusal: Refusal) -> Response:
    media_type = wire.PROTOBUF if _media_type(request) == wire.PROTOBUF else wire.JSON
    headers = {503: {"Retry-After": "1"}, 401: {"WWW-Authenticate": "Bearer"}}.get(refusal.status)
    return Response(wire.failure(refusal, media_type), refusal.status, headers, media_type)


def _no_such_route(request: Request, error: Exception) -> Response:
    status = getattr(error, "status_code", 404)
    return _refuse(request, Refusal(status, "toolscope takes POST at /v1/traces and /v1/logs."))


def create_app(ingest: Ingest, watcher: Supervisor, token: str) -> Starlette:
    receiver = _Receiver(ingest, watcher, token)
    routes = [
        Route("/v1/traces", receiver.export, methods=["POST"]),
        Route("/v1/logs", receiver.export, methods=["POST"]),
        Route("/healthz", receiver.health),
        Route("/metrics", receiver.metrics),
    ]
    return Starlette(routes=routes, exception_handlers={404: _no_such_route, 405: _no_such_route})

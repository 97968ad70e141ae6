"""What HTTP and gRPC share: who may send, how much may wait at once, and the queue for measuring."""

from __future__ import annotations

import asyncio
import hmac
import time
import traceback
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from dataclasses import dataclass, field

from toolscope.errors import warn_once
from toolscope.server import otlp_codec
from toolscope.server.ingest import Ingest, Receipt
from toolscope.server.otlp_codec import Refusal

# Whole requests that may wait to be measured.
MAX_REQUESTS = 128
# Of those, and of the ones still on their way, as sent.
MAX_HELD_BYTES = 96 * 2**20
UPLOAD_SECONDS = 30
# Exporters give up after 10 seconds. One that has queued this long is better told to retry.
_QUEUE_SECONDS = 5
_STALLED_SECONDS = 1
_THREADS = 2


def overloaded() -> Refusal:
    return Refusal(503, "The server is busy. Retry shortly.")


@dataclass(eq=False)
class _Upload:
    body: bytearray = field(default_factory=bytearray)
    moved_at: float = field(default_factory=time.monotonic)


class Intake:
    """Used from one event loop. Each method raises `Refusal`."""

    def __init__(self, ingest: Ingest, token: str) -> None:
        self.store_fails = False
        self._ingest, self._token = ingest, token
        self._threads = ThreadPoolExecutor(_THREADS, "toolscope-ingest")
        self._uploads: dict[_Upload, asyncio.Task[None]] = {}
        self._requests = self._held_bytes = 0

    def authorise(self, header: str) -> None:
        scheme, _, given = header.partition(" ")
        matches = hmac.compare_digest(given.strip().encode("latin-1", "replace"), self._token.encode())
        if self._token and not (matches and scheme.lower() == "bearer"):
            raise Refusal(401, "Send the server's token as `Authorization: Bearer TOKEN`.")

    async def receive(
        self, signal: str, chunks: AsyncGenerator[bytes, None], media_type: str, encoding: str
    ) -> Receipt:
        """Returns once the request's records are on disk."""
        upload = _Upload()
        try:
            await self._wait_for(upload, chunks)
            if self._requests >= MAX_REQUESTS:
                raise overloaded()
            self._requests += 1
            try:
                arguments = (time.monotonic(), signal, upload, media_type, encoding)
                return await asyncio.get_running_loop().run_in_executor(self._threads, self._work, *arguments)
            finally:
                self._requests -= 1
        except Refusal as refusal:
            # Its frames hold the body, and stand in a cycle that only the garbage collector would end.
            traceback.clear_frames(refusal.__traceback__)
            raise
        finally:
            self._release(upload)

    async def _wait_for(self, upload: _Upload, chunks: AsyncGenerator[bytes, None]) -> None:
        reading = self._uploads[upload] = asyncio.ensure_future(self._read(upload, chunks))
        try:
            await asyncio.wait([reading], timeout=UPLOAD_SECONDS)
            if upload not in self._uploads:
                raise overloaded()
            if not reading.done():
                # OTLP clients retry a 503, and never a 408.
                raise Refusal(503, f"The body did not arrive within {UPLOAD_SECONDS} seconds. Retry.")
            reading.result()
        finally:
            reading.cancel()
            self._uploads.pop(upload, None)

    async def _read(self, upload: _Upload, chunks: AsyncGenerator[bytes, None]) -> None:
        async with aclosing(chunks):
            async for chunk in chunks:
                if len(upload.body) + len(chunk) > otlp_codec.MAX_BODY_BYTES:
                    raise otlp_codec.too_large()
                upload.moved_at = now = time.monotonic()
                while self._held_bytes + len(chunk) > MAX_HELD_BYTES:
                    self._make_room(upload, len(chunk), now)
                upload.body += chunk
                self._held_bytes += len(chunk)

    def _make_room(self, asking: _Upload, wanted: int, now: float) -> None:
        """An upload that has stalled gives way first, and then the largest, so neither locks others out."""

        def claim(upload: _Upload) -> tuple[bool, int]:
            size = len(upload.body) + (wanted if upload is asking else 0)
            return now - upload.moved_at > _STALLED_SECONDS, size

        chosen = max((upload for upload in self._uploads if upload.body or upload is asking), key=claim)
        if chosen is asking:
            raise overloaded()
        self._uploads.pop(chosen).cancel()
        self._release(chosen)

    def _release(self, upload: _Upload) -> None:
        self._held_bytes -= len(upload.body)
        upload.body = bytearray()

    def _work(
        self, queued_at: float, signal: str, upload: _Upload, media_type: str, encoding: str
    ) -> Receipt:
        if time.monotonic() - queued_at > _QUEUE_SECONDS:
            raise overloaded()
        try:
            receipt = self._ingest.receive(signal, upload.body, media_type, encoding)
        except Refusal as refusal:
            self.store_fails = self.store_fails or refusal.status == 503
            raise
        except Exception as error:
            # A 500 is never retried, and a traceback could quote content.
            warn_once(f"ingest {type(error).__name__}", f"a request failed with {type(error).__name__}.")
            raise overloaded() from None
        self.store_fails = False
        return receipt
